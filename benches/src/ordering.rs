//! Measures what order by key costs: in idle workers, and in the rate of a bulk stream.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_rig::Cluster;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::driver::Driver;
use crate::flow::Subject;
use crate::flow::catalog::Flow;
use crate::flow::results::Round;
use crate::jobs::{Job, Jobs, Run, Setup, now};

pub const BY_KEY: (&str, &str) = ("bailee.ordering", "key");
pub const WORKERS: usize = 8;
pub const KEYS: usize = 100;
const PARTITIONS: i32 = 3;
const COST: Duration = Duration::from_millis(10);
const RELEASED: f64 = 0.1;
/// One below the default delivery limit, so that no job dies.
const MOST_RELEASES: usize = 4;
const RAMP: Duration = Duration::from_millis(500);

pub struct Busy {
    pub workers: f64,
    pub percent_released: f64,
}

pub fn busy_workers(cluster: &Cluster, driver: &mut Driver, length: Duration, seed: u32) -> Result<Busy> {
    let setup = Setup { partitions: PARTITIONS, group: &[BY_KEY], explicit: true, ..Setup::default() };
    let mut jobs = Jobs::open(cluster, driver, None, &setup)?;
    jobs.hire(WORKERS, 1)?;
    jobs.await_workers()?;

    // Half as much again as can be done in time, so that the keys do not run dry.
    let count = (1.5 * WORKERS as f64 * (RAMP + length).div_duration_f64(COST)) as usize;
    let mut random = StdRng::seed_from_u64(seed.into());
    let began = now();
    jobs.send((0..count).map(|_| {
        let key = random.random_range(0..KEYS);
        let releases = (0..MOST_RELEASES).take_while(|_| random.random_bool(RELEASED)).count() as u16;
        Job { partition: key as i32 % PARTITIONS, key: Some(key), cost: COST, releases, due: None }
    }))?;
    let window = began + RAMP..began + RAMP + length;
    sleep(window.end.saturating_sub(now()));
    let runs = jobs.finish()?.runs;

    check_order(&runs)?;
    let work: Duration = runs.iter().map(|run| run.work(&window)).sum();
    let released = runs.iter().filter(|run| !run.accepted).count();
    let busy = Busy {
        workers: work.div_duration_f64(length),
        percent_released: 100.0 * released as f64 / runs.len() as f64,
    };
    eprintln!("  {:.2} of {WORKERS} workers busy, all {count} arrived in order", busy.workers);
    Ok(busy)
}

/// A key's runs must not overlap, and move on to a later job exactly when one is accepted.
fn check_order(runs: &[Run]) -> Result<()> {
    let mut latest = HashMap::new();
    for run in runs {
        if let Some(before) = latest.insert(run.job.key, run) {
            let follows = if before.accepted { before.id < run.id } else { before.id == run.id };
            ensure!(follows && before.ended <= run.began, "out of order: {run:?} came after {before:?}");
        }
    }
    Ok(())
}

/// The same keyed stream, without order and then with it.
pub struct Pair {
    pub unordered: Round,
    pub ordered: Round,
}

/// The records take `keys` keys in turn; with 0, each has its own.
pub fn bulk(
    cluster: &Cluster,
    driver: &mut Driver,
    keys: u32,
    overrides: &[String],
    length: Duration,
) -> Result<Pair> {
    let keys = if keys == 0 { i32::MAX as u32 } else { keys };
    let stream = Flow::named("bulk").settings(overrides);
    let mut round = |ordering| {
        let settings = format!("{stream} keys={keys} group.{}={ordering}", BY_KEY.0);
        Subject::alone(cluster, driver).steady(ordering, &settings, length)
    };
    Ok(Pair { unordered: round("none")?, ordered: round(BY_KEY.1)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_order(runs: &[(usize, u64, bool)]) -> bool {
        let run = |&(id, began, accepted)| {
            let (began, ended) = (Duration::from_secs(began), Duration::from_secs(began + 2));
            Run { id, began, ended, accepted, ..Run::default() }
        };
        check_order(&runs.iter().map(run).collect::<Vec<_>>()).is_ok()
    }

    #[test]
    fn a_key_moves_on_only_after_an_acceptance() {
        assert!(in_order(&[(0, 0, false), (0, 2, true), (1, 4, true)]));
        assert!(!in_order(&[(0, 0, false), (1, 2, true)]), "past a released job");
        assert!(!in_order(&[(1, 0, true), (0, 2, true)]), "backwards");
        assert!(!in_order(&[(0, 0, true), (1, 1, true)]), "two at once");
    }
}
