use std::time::Duration;

use clap::{Parser, value_parser};

use crate::flow::Schedule;
use crate::system::System;
use crate::workload::Workload;

/// Starts each system in turn, on three nodes, and measures it with its stock client.
#[derive(Debug, Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "bailee,kafka")]
    pub systems: Vec<System>,

    #[arg(long, value_delimiter = ',', default_value = "idle,scale,one-at-a-time,bulk")]
    pub workloads: Vec<Workload>,

    /// Default to one round of 3 s with no warm-up: for smoke tests and profiling, not comparisons
    #[arg(long)]
    quick: bool,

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

    /// Override a workload's setting, such as workers=12 or consumer.max.poll.records=500
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<String>,
}

impl Options {
    pub fn schedule(&self, system: System) -> Schedule {
        Schedule {
            rounds: self.rounds,
            round: Duration::from_secs(self.round_seconds),
            warm_floor: Duration::from_secs(if system.runs_on_jvm() { self.warm_floor } else { 0 }),
            warm_cap: Duration::from_secs(self.warm_cap),
        }
    }
}

fn setting(text: &str) -> Result<String, &'static str> {
    if text.contains('=') && !text.contains(char::is_whitespace) {
        Ok(text.to_owned())
    } else {
        Err("expected KEY=VALUE, without spaces")
    }
}
