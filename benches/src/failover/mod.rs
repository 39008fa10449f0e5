//! Measures what stock clients see when a node or a worker is hurt.

pub mod chart;
mod scene;
mod trial;

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::stock::Tally;
use clap::ValueEnum;
use strum::Display;

use crate::client::StockClient;
use crate::system::System;

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// SIGKILL
    Kill,
    /// SIGTERM
    Stop,
    /// SIGSTOP
    Freeze,
    /// Bailee only: SIGSTOP, with every client on that node and behind cluster/haproxy.cfg
    BalancedFreeze,
    /// SIGKILL for the workers that hold jobs
    WorkerDeath,
}

pub struct Plan {
    /// Each hurts the next node of a new cluster.
    pub trials: u32,
    /// How long after the fault the jobs are held and the flows go on.
    pub job: Duration,
    /// A frozen node is thawed once every record has arrived, or else after this.
    pub freeze: Duration,
}

/// One line of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub fault: Fault,
    pub client: StockClient,
    pub system: System,
}

/// The longest that any record took from its producer's application to its worker's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delay {
    pub longest: Duration,
    /// It was still waiting when the node was thawed.
    pub cut_short: bool,
}

/// Over several trials, delays are the longest and counts are the sum.
#[derive(Debug, Default)]
pub struct Outcome {
    pub before: Delay,
    /// Or, when workers die, how long their jobs took to reach others.
    pub hurt: Delay,
    pub others: Option<Delay>,
    pub jobs: usize,
    pub tally: Tally,
    pub others_tally: Tally,
}

impl Case {
    pub fn is_possible(self) -> bool {
        self.fault != Fault::BalancedFreeze || self.system.has_homes()
    }

    pub fn measure(self, plan: &Plan) -> Result<Outcome> {
        eprintln!("{}, {}, {}:", self.system, self.fault, self.client);
        let mut total = Outcome::default();
        for trial in 0..plan.trials {
            let outcome = self.system.with_cluster(|cluster| trial::run(cluster, self, plan, trial))?;
            total = Outcome {
                before: total.before.max(outcome.before),
                hurt: total.hurt.max(outcome.hurt),
                others: total.others.max(outcome.others),
                jobs: total.jobs + outcome.jobs,
                tally: [total.tally, outcome.tally].into_iter().sum(),
                others_tally: [total.others_tally, outcome.others_tally].into_iter().sum(),
            };
        }
        Ok(total)
    }
}

impl std::fmt::Display for Delay {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let over = if self.cut_short { "over " } else { "" };
        match self.longest.as_millis() {
            millis @ ..1000 => write!(formatter, "{over}{millis} ms"),
            _ => write!(formatter, "{over}{:.1} s", self.longest.as_secs_f64()),
        }
    }
}
