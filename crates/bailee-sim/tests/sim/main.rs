//! Whole clusters in one thread: the real store, Raft, coordinators and broker, under a simulated
//! clock and network, with a disk whose writes are delayed, and lost at a crash.
//!
//! A seed decides everything, the queue's features included. `SEEDS=100` or `SEEDS=100..200` chooses
//! which to run, and `SEED=7` replays one with the nodes' logs. Each runs in a process of its own,
//! since libraries keep their random state in globals.

mod check;
mod clients;
mod entropy;
mod features;
mod history;
mod machine;
mod nemesis;
mod operator;
mod run;

use std::env;
use std::ops::Range;
use std::process::{Command, ExitCode};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

const DEFAULT_SEEDS: Range<u64> = 0..16;
/// These run twice, to show that a seed replays exactly.
const REPLAYED: u64 = 2;

fn main() -> Result<ExitCode> {
    if let Ok(seed) = env::var("SEED") {
        let seed = seed.parse().context("SEED")?;
        entropy::seed(seed);
        // A new thread has drawn no entropy yet.
        let summary = std::thread::spawn(move || run::simulate(seed)).join().expect("a panic aborts")?;
        println!("{summary}");
        return Ok(ExitCode::SUCCESS);
    }
    let seeds = seeds()?;
    let (left, failed) = (Mutex::new(seeds.clone()), Mutex::new(0));
    let work = || {
        for seed in std::iter::from_fn(|| left.lock().unwrap().next()) {
            if let Err(error) = try_seed(seed, seed - seeds.start < REPLAYED) {
                println!("SEED={seed} failed: {error:#}");
                *failed.lock().unwrap() += 1;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner()?;
    println!("simulation: {} passed, {failed} failed", seeds.count() - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn seeds() -> Result<Range<u64>> {
    let Ok(seeds) = env::var("SEEDS") else { return Ok(DEFAULT_SEEDS) };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    Ok(first.parse().context("SEEDS")?..end.parse().context("SEEDS")?)
}

fn try_seed(seed: u64, replay: bool) -> Result<()> {
    let run = || {
        let output =
            Command::new(env::current_exe()?).env("SEED", seed.to_string()).env(run::QUIET, "1").output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let summary = run()?;
    if replay {
        let again = run()?;
        ensure!(summary == again, "it ran differently the second time:\n{summary}{again}");
    }
    Ok(())
}
