use std::env;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, value_parser};

use crate::client::StockClient;
use crate::failover::{Fault, Plan};
use crate::flow::Schedule;
use crate::queueing;
use crate::system::System;
use crate::workload::Workload;

const HURTING: &str = "Failover and catch-up";

/// Starts each system in turn, on three nodes, and measures it with its stock client.
#[derive(Debug, Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
pub struct Options {
    /// What to measure, instead of --workloads
    #[arg(value_name = "WORKLOAD", value_delimiter = ',', conflicts_with = "workloads")]
    named: Vec<Workload>,

    #[arg(long, value_delimiter = ',', default_value = "bailee,kafka")]
    pub systems: Vec<System>,

    #[arg(
        long,
        value_delimiter = ',',
        default_value = "idle,scale,one-at-a-time,bulk,fairness,storm,ordering,delays"
    )]
    workloads: Vec<Workload>,

    /// Default to one round of 3 s with no warm-up: for smoke tests and profiling, not comparisons
    #[arg(long)]
    pub quick: bool,

    /// How many rounds to measure after the warm-up
    #[arg(long, default_value = "7", default_value_if("quick", "true", "1"))]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    rounds: u32,

    /// How long each round, and the idle node, is measured
    #[arg(long, default_value = "10", default_value_if("quick", "true", "3"))]
    #[arg(value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    round_seconds: u64,

    /// Warm each workload up for this long, even if its rate has stopped rising
    #[arg(long, default_value = "300", default_value_if("quick", "true", "0"))]
    #[arg(value_name = "SECONDS")]
    warm_floor: u64,

    /// End the warm-up after this long, whatever the floor and the rate
    #[arg(long, default_value = "900", default_value_if("quick", "true", "0"))]
    #[arg(value_name = "SECONDS")]
    warm_cap: u64,

    /// The size of the scale workload, which has a tenth as many groups
    #[arg(long, default_value = "1000", default_value_if("quick", "true", "30"))]
    #[arg(value_parser = value_parser!(u16).range(10..))]
    pub topics: u16,

    /// How often to try each fault, on each node in turn [default: 1], and each case of fairness and
    /// ordering [default: 3]
    #[arg(long, default_value_if("quick", "true", "1"), value_parser = value_parser!(u32).range(1..))]
    trials: Option<u32>,

    /// Override a workload's setting, such as workers=12 or consumer.max.poll.records=500
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<String>,

    /// Each on its default settings
    #[arg(long, value_delimiter = ',', default_value = "java", help_heading = HURTING)]
    pub clients: Vec<StockClient>,

    #[arg(long, value_delimiter = ',', help_heading = HURTING)]
    #[arg(default_value = "kill,stop,freeze,balanced-freeze,worker-death")]
    pub faults: Vec<Fault>,

    /// How long the jobs and the flows go on after the fault [default: 4, or 20 beside Kafka]
    #[arg(long, value_name = "SECONDS", help_heading = HURTING)]
    job_seconds: Option<u64>,

    /// Thaw a frozen node after this long, even if records still wait [default: 5, or 90 beside Kafka]
    #[arg(long, value_name = "SECONDS", help_heading = HURTING)]
    freeze_seconds: Option<u64>,

    /// Where to draw the results [default: failover.svg, in BENCH_DATA_DIR]
    #[arg(long, value_name = "FILE", help_heading = HURTING)]
    chart: Option<PathBuf>,

    /// How much the node of the catch-up workload misses. The disk needs three times that
    #[arg(long, default_value = "5", default_value_if("quick", "true", "0.2"), help_heading = HURTING)]
    #[arg(value_parser = positive)]
    gigabytes: f64,

    #[command(flatten)]
    pub queueing: queueing::Plan,
}

impl Options {
    pub fn workloads(&self) -> &[Workload] {
        if self.named.is_empty() { &self.workloads } else { &self.named }
    }

    /// The same for every system, and long enough to see the slowest of them recover.
    pub fn failover_plan(&self) -> Plan {
        let (job, freeze) = if self.systems.contains(&System::Kafka) { (20, 90) } else { (4, 5) };
        Plan {
            trials: self.trials.unwrap_or(1),
            job: Duration::from_secs(self.job_seconds.unwrap_or(job)),
            freeze: Duration::from_secs(self.freeze_seconds.unwrap_or(freeze)),
        }
    }

    /// The numbers of the trials of fairness and ordering.
    pub fn trials(&self) -> Range<u32> {
        0..self.trials.unwrap_or(3)
    }

    pub fn chart(&self) -> PathBuf {
        self.chart.clone().unwrap_or_else(|| env::temp_dir().join("failover.svg"))
    }

    pub fn missed_bytes(&self) -> u64 {
        (self.gigabytes * 1e9) as u64
    }

    pub fn schedule(&self, system: System) -> Schedule {
        Schedule {
            rounds: self.rounds,
            round: Duration::from_secs(self.round_seconds),
            warm_floor: Duration::from_secs(if system.runs_on_jvm() { self.warm_floor } else { 0 }),
            warm_cap: Duration::from_secs(self.warm_cap),
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or("expected a number above 0")
}

fn setting(text: &str) -> Result<String, &'static str> {
    if text.contains('=') && !text.contains(char::is_whitespace) {
        Ok(text.to_owned())
    } else {
        Err("expected KEY=VALUE, without spaces")
    }
}
