//! Jepsen-style runs: a workload and faults from a seed, a history, and a checker. See `chaos/run`.

mod check;
mod cluster;
mod faults;
mod features;
mod history;
mod plants;
mod report;
mod run;
mod workload;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_chaos::stock::Client;
use clap::{Parser, Subcommand, ValueEnum};

use crate::faults::Kind;
use crate::features::Feature;
use crate::plants::{Plant, Seedbed};
use crate::run::Run;

/// Hurts a Bailee cluster under load, and checks its promises.
///
/// Exits with 1 if one was broken, and with 2 if the run itself could not be carried out.
#[derive(Parser)]
#[command(name = "chaos/run", bin_name = "chaos/run")]
struct Options {
    /// Fixes the faults and the clients' choices, though not the nodes' timing
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// How many runs, each on a new cluster with the next seed
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Of faults in each run. Recovering from them takes extra time
    #[arg(long, global = true, default_value = "1", value_parser = minutes)]
    minutes: Duration,
    /// Separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Kind>,
    /// Separated by commas [default: the seed's choice, and none for every fourth seed]
    #[arg(long, value_delimiter = ',')]
    features: Vec<Feature>,
    /// Use none of the features
    #[arg(long, conflicts_with = "features")]
    plain: bool,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(3..=9))]
    nodes: u32,
    /// Run the compose files of cluster/ on a throwaway Docker engine. Needs root, and has no `delay`
    #[arg(long)]
    containers: bool,
    /// Leave out the Java, librdkafka and franz-go clients
    #[arg(long)]
    raw_only: bool,
    /// Each run replaces the folder `seed-N` in here
    #[arg(long, global = true, env = "CHAOS_OUT", default_value = "target/chaos")]
    out: PathBuf,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Only install the stock clients
    Install,
    /// Judge the history in a run's folder again
    Check { folder: PathBuf },
    /// Plant bugs, one at a time, in a copy of the source, and expect a run to catch each
    Plant {
        /// [default: all]
        bugs: Vec<Plant>,
    },
}

fn minutes(text: &str) -> Result<Duration> {
    let length = Duration::try_from_secs_f64(text.parse::<f64>()? * 60.0)?;
    ensure!(
        !length.is_zero() && length.as_secs() <= 86_400,
        "a run lasts more than no time, and at most a day"
    );
    Ok(length)
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn folder_of(out: &Path, seed: u64) -> PathBuf {
    out.join(format!("seed-{seed}"))
}

fn main() -> ExitCode {
    match Options::parse().passes() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

impl Options {
    fn passes(&self) -> Result<bool> {
        match &self.task {
            None => self.run(),
            Some(Task::Install) => self.stock_clients().map(|_| true),
            Some(Task::Check { folder }) => Ok(report::judge(folder)?.is_empty()),
            Some(Task::Plant { bugs }) => {
                let minutes = self.minutes.as_secs_f64() / 60.0;
                let arguments = [
                    format!("--seed={}", self.seed),
                    format!("--minutes={minutes}"),
                    "--raw-only".into(),
                    "--plain".into(),
                ];
                let copy = Seedbed::new()?;
                let is_caught = |bug: &Plant| bug.is_caught(&copy, &arguments, self.seed, &self.out);
                or_all(bugs).iter().try_fold(true, |all, bug| Ok(is_caught(bug)? && all))
            }
        }
    }

    fn stock_clients(&self) -> Result<&'static [Client]> {
        let clients: &[_] = if self.raw_only { &[] } else { &[Client::Java, Client::Python, Client::Go] };
        clients.iter().try_for_each(|client| client.install())?;
        Ok(clients)
    }

    fn run(&self) -> Result<bool> {
        let (in_containers, mut faults) = (self.containers, or_all(&self.faults).to_vec());
        if in_containers {
            ensure!(!self.faults.contains(&Kind::Delay), "nftables cannot delay packets");
            faults.retain(|&kind| kind != Kind::Delay);
        }
        let stock_clients = self.stock_clients()?;
        let mut failed = Vec::new();
        for seed in (0..self.runs).map(|run| self.seed.wrapping_add(run)) {
            let (faults, is_chosen) = (faults.clone(), self.plain || !self.features.is_empty());
            let features =
                if is_chosen { self.features.iter().copied().collect() } else { Feature::of_seed(seed) };
            let run = Run {
                seed,
                in_containers,
                nodes: self.nodes,
                length: self.minutes,
                faults,
                features,
                stock_clients,
            };
            if !run.perform(&folder_of(&self.out, seed))?.is_empty() {
                failed.push(seed);
            }
        }
        if !failed.is_empty() {
            println!("Failed seeds: {failed:?}");
        }
        Ok(failed.is_empty())
    }
}
