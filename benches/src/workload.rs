//! What can be measured, and the names that select it.

use clap::ValueEnum;
use clap::builder::PossibleValue;
use itertools::Itertools;
use strum::Display;

use crate::flow::catalog::{FLOWS, Flow};
use crate::system::System;

const EVERY_FLOW: &str = "flows";
const ALL: &str = "all";

/// A workload that is not a [`Flow`]. Each starts clusters of its own, for one system at a time.
#[derive(Clone, Copy, Debug, Display, PartialEq, ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum Workload {
    /// No client: the time to start, and what a node costs at rest
    Idle,
    /// Bailee only: describing calls, rest and restart with many topics and groups
    Scale,
    /// Steady flows and long jobs, while a node or a worker is hurt
    Failover,
    /// Bailee only: a node returns after missing gigabytes
    CatchUp,
    /// How evenly work of several shapes reaches workers on default settings
    Fairness,
    /// Bailee only: payments through a downstream outage, with backoff and with a redrive
    Storm,
    /// Bailee only: busy workers, bulk rate and a stuck key under order by key
    Ordering,
    /// Bailee only: how late delayed records come, and what a mass of them costs
    Delays,
    /// Bailee's native API only: faults under its workers, and the command line
    Native,
}

impl Workload {
    pub fn runs_on(self, system: System) -> bool {
        match self {
            Self::Native => system == System::BaileeNative,
            Self::Idle => !system.is_fsync_variant() && system != System::BaileeNative,
            Self::Failover | Self::Fairness => matches!(system, System::Bailee | System::Kafka),
            // The client of `scale` does not route requests; the others need Bailee's own features.
            _ => system == System::Bailee,
        }
    }

    pub fn is_selected_by(self, name: &str) -> bool {
        name == ALL || name == self.to_string()
    }
}

impl Flow {
    pub fn is_selected_by(&self, name: &str) -> bool {
        [self.name, self.group, EVERY_FLOW, ALL].contains(&name)
    }
}

pub fn names() -> Vec<PossibleValue> {
    let mut names: Vec<_> = FLOWS.iter().map(|flow| PossibleValue::new(flow.name).help(flow.about)).collect();
    names.extend(Workload::value_variants().iter().filter_map(Workload::to_possible_value));
    for (group, flows) in &FLOWS.iter().chunk_by(|flow| flow.group) {
        names.push(PossibleValue::new(group).help(flows.map(|flow| flow.name).join(", ")));
    }
    names.push(PossibleValue::new(EVERY_FLOW).help("The groups above"));
    names.push(PossibleValue::new(ALL).help("Everything"));
    names
}
