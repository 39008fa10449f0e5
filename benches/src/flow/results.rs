//! The raw figures of the flows, which the report is made from and which are saved as JSON.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::statistics::Spread;
use crate::system::System;

/// One system under one workload.
#[derive(Debug, Deserialize, Serialize)]
pub struct Series {
    pub workload: String,
    pub system: System,
    pub settings: String,
    pub warm_up: WarmUp,
    pub rounds: Vec<Round>,
    pub failure: Option<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct WarmUp {
    pub seconds: f64,
    /// How long the servers had then been under load, in this workload and those before it.
    pub load_seconds: f64,
    /// If so, the figures may understate the system.
    pub cut_short: bool,
    pub records_per_second: Vec<f64>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Round {
    pub records_per_second: f64,
    pub client_cpu_micros_per_record: f64,
    /// Unknown for a cluster that someone else runs.
    pub brokers: Option<Cost>,
    /// Of one core, by the systems that were waiting for their turn.
    pub bystanders_percent: f64,
    /// By the whole disk, from the round's start, per record produced.
    pub written_bytes_per_record: Option<f64>,
    pub latency: Option<Latency>,
    /// The longest time between two confirmations of produces.
    pub gap_millis: f64,
    pub endurance: Option<Endurance>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Cost {
    pub cpu_micros_per_record: f64,
    pub read_bytes_per_record: f64,
    /// Of the largest node.
    pub peak_rss_bytes: u64,
}

/// From produce to delivery, in milliseconds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

/// What only a long round shows.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Endurance {
    pub slowest_records_per_second: f64,
    /// Of the records' values, for one replica.
    pub produced_bytes: f64,
    /// Of the largest node.
    pub peak_disk_bytes: Option<u64>,
}

impl Series {
    /// Nothing if the system failed, since the rounds that it survived would flatter it.
    pub fn spread(&self, figure: impl Fn(&Round) -> Option<f64>) -> Option<Spread> {
        let values: Vec<_> = self.rounds.iter().map(figure).collect::<Option<_>>()?;
        (self.failure.is_none() && !values.is_empty()).then(|| Spread::of(values))
    }
}

/// Renames, so that an interruption never leaves half a file.
pub fn save(results: &[Series], path: &Path) -> Result<()> {
    let next = path.with_extension("next");
    fs::write(&next, serde_json::to_vec_pretty(results)?)
        .and_then(|()| fs::rename(next, path))
        .with_context(|| format!("writing {}", path.display()))
}

/// A later file replaces whole workloads, so that systems are only compared within one run.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Series>> {
    let mut results = Vec::<Series>::new();
    for path in paths {
        let read = || anyhow::Ok(serde_json::from_slice::<Vec<Series>>(&fs::read(path)?)?);
        let newer = read().with_context(|| format!("reading {}", path.display()))?;
        results.retain(|old| newer.iter().all(|new| new.workload != old.workload));
        results.extend(newer);
    }
    Ok(results)
}
