use std::env;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum, value_parser};
use itertools::Itertools;

use crate::client::StockClient;
use crate::failover::{Fault, Plan};
use crate::flow::catalog::{FLOWS, Flow, HEADLINE};
use crate::queueing;
use crate::system::System;
use crate::workload::{self, Workload};

const FLOWING: &str = "Flows";
const HURTING: &str = "Failover and catch-up";

/// Starts each system on three nodes, and measures it with its stock client. See docs/benchmark.md.
#[derive(Debug, Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
pub struct Options {
    /// What to measure, instead of --workloads
    #[arg(value_name = "WORKLOAD", value_delimiter = ',', conflicts_with = "workloads")]
    #[arg(value_parser = PossibleValuesParser::new(workload::names()))]
    named: Vec<String>,

    #[arg(
        long,
        value_delimiter = ',',
        default_value = "bailee,bailee-native,kafka,kafka-fsync,rabbitmq,nats,nats-fsync"
    )]
    systems: Vec<System>,

    /// Names as for WORKLOAD
    #[arg(long, value_delimiter = ',', default_value = HEADLINE, hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(workload::names()))]
    workloads: Vec<String>,

    /// Where to put the charts and the raw rounds [default: BENCH_DATA_DIR]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,

    /// Measure nothing, and report these saved rounds. A later file replaces whole workloads
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["named", "workloads", "systems"])]
    pub report: Vec<PathBuf>,

    /// Default to one round of 3 s with no warm-up: for smoke tests and profiling, not comparisons
    #[arg(long)]
    pub quick: bool,

    /// How many rounds to measure after the warm-up
    #[arg(long, default_value = "5", default_value_if("quick", "true", "1"))]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,

    /// How long each round, and the idle node, is measured
    #[arg(long, default_value = "10", default_value_if("quick", "true", "3"))]
    #[arg(value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    round_seconds: u64,

    /// Keep warming JVM servers until they have had this much load in all, and others a tenth of it
    #[arg(long, default_value = "600", default_value_if("quick", "true", "0"))]
    #[arg(value_name = "SECONDS", help_heading = FLOWING)]
    warm_floor: u64,

    /// End a system's warm-up for a workload after this long, whatever the floor and the rate
    #[arg(long, default_value = "900", default_value_if("quick", "true", "0"))]
    #[arg(value_name = "SECONDS", help_heading = FLOWING)]
    warm_cap: u64,

    /// Another build of Bailee, to take turns with the other systems
    #[arg(long, value_name = "BINARY", conflicts_with = "cluster", help_heading = FLOWING)]
    pub baseline: Option<PathBuf>,

    /// Measure this running cluster, of the one kind that --systems names, instead of starting any
    #[arg(long, value_name = "HOST:PORT", help_heading = FLOWING)]
    pub cluster: Option<String>,

    /// How much the backlog workload drains. The disk needs four times that
    #[arg(long, default_value = "10", default_value_if("quick", "true", "0.02"), help_heading = FLOWING)]
    #[arg(value_name = "GIGABYTES", value_parser = positive)]
    backlog_gigabytes: f64,

    /// How long the sustained workload lasts
    #[arg(long, default_value = "600", default_value_if("quick", "true", "3"), help_heading = FLOWING)]
    #[arg(value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    sustained_seconds: u64,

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

    /// Where to draw the results [default: failover.svg, in --out]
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
    /// Refuses what the arguments only show together.
    pub fn check(&self) -> Result<()> {
        if self.cluster.is_some() {
            ensure!(
                matches!(self.systems[..], [system] if !system.is_fsync_variant()),
                "--cluster needs --systems to be one of bailee, bailee-native, kafka, rabbitmq and nats"
            );
        }
        if let Some(binary) = &self.baseline {
            ensure!(binary.is_file(), "--baseline: there is no file {}", binary.display());
        }
        for name in self.names() {
            ensure!(
                self.flows().iter().any(|flow| flow.is_selected_by(name))
                    || self.workloads().any(|(workload, _)| workload.is_selected_by(name)),
                "{name} does not run on {}",
                self.cluster
                    .as_ref()
                    .map_or_else(|| self.systems.iter().join(" or "), |_| "this cluster".into())
            );
        }
        Ok(())
    }

    fn names(&self) -> &[String] {
        if self.named.is_empty() { &self.workloads } else { &self.named }
    }

    /// The chosen workloads other than flows, with each system that they run on.
    pub fn workloads(&self) -> impl Iterator<Item = (Workload, System)> {
        let is_chosen =
            |it: &Workload| self.cluster.is_none() && self.names().iter().any(|name| it.is_selected_by(name));
        let chosen = Workload::value_variants().iter().copied().filter(is_chosen);
        let pairs = chosen.cartesian_product(self.systems.iter().copied().unique());
        pairs.filter(|(workload, system)| workload.runs_on(*system))
    }

    /// Those chosen that some system runs.
    pub fn flows(&self) -> Vec<&'static Flow> {
        let chosen = FLOWS.iter().filter(|flow| self.names().iter().any(|name| flow.is_selected_by(name)));
        chosen.filter(|flow| self.systems_for(flow).next().is_some()).collect()
    }

    pub fn systems_for(&self, flow: &Flow) -> impl Iterator<Item = System> {
        let baseline = self.baseline.as_ref().map(|_| System::Baseline);
        let systems = self.systems.iter().copied().chain(baseline).sorted().dedup();
        systems.filter(|&system| flow.runs_on(system) && !(flow.is_in_cloud() && self.cluster.is_some()))
    }

    pub fn round(&self) -> Duration {
        Duration::from_secs(self.round_seconds)
    }

    /// The floor and the cap. The client of any system is a JVM, but a small one.
    pub fn warm_bounds(&self, system: System) -> (Duration, Duration) {
        let floor = Duration::from_secs(self.warm_floor);
        (if system.runs_on_jvm() { floor } else { floor / 10 }, Duration::from_secs(self.warm_cap))
    }

    pub fn backlog_bytes(&self) -> f64 {
        self.backlog_gigabytes * 1e9
    }

    pub fn sustained(&self) -> Duration {
        Duration::from_secs(self.sustained_seconds)
    }

    pub fn out(&self) -> PathBuf {
        self.out.clone().unwrap_or_else(env::temp_dir)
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
        self.chart.clone().unwrap_or_else(|| self.out().join("failover.svg"))
    }

    pub fn missed_bytes(&self) -> u64 {
        (self.gigabytes * 1e9) as u64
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
