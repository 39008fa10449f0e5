//! Measures a steady flow of records, in rounds.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::wait::until;
use bailee_rig::{Cluster, Usage};

use crate::driver::Driver;
use crate::statistics::has_stopped_rising;

/// Time for assignments to spread and the backlog to fill before a round is measured.
const SETTLE: Duration = Duration::from_secs(2);

pub struct Schedule {
    pub rounds: u32,
    pub round: Duration,
    pub warm_floor: Duration,
    pub warm_cap: Duration,
}

pub struct Flow {
    pub warm_up: WarmUp,
    pub rounds: Vec<Round>,
}

pub struct WarmUp {
    pub took: Duration,
    /// If not, the figures may understate the system.
    pub levelled_off: bool,
}

pub struct Round {
    pub records_per_second: f64,
    pub brokers: Cost,
    pub client: Cost,
}

pub struct Cost {
    pub cpu_micros_per_record: f64,
    pub rss_bytes: u64,
}

pub fn measure(cluster: &Cluster, driver: &mut Driver, settings: &str, schedule: &Schedule) -> Result<Flow> {
    let mut round = |phase| run_round(phase, cluster, driver, settings, schedule.round);

    let began = Instant::now();
    let mut rates = Vec::new();
    while began.elapsed() < schedule.warm_cap
        && (began.elapsed() < schedule.warm_floor || !has_stopped_rising(&rates))
    {
        rates.push(round("warming")?.records_per_second);
    }
    let warm_up = WarmUp { took: began.elapsed(), levelled_off: has_stopped_rising(&rates) };

    let rounds = (0..schedule.rounds).map(|_| round("measured")).collect::<Result<_>>()?;
    Ok(Flow { warm_up, rounds })
}

/// Measures the middle of a flow, which leaves out joining, filling and draining.
pub fn run_round(
    phase: &str,
    cluster: &Cluster,
    driver: &mut Driver,
    settings: &str,
    length: Duration,
) -> Result<Round> {
    driver.start(settings)?;
    thread::sleep(SETTLE);
    let before = Sample::take(cluster, driver)?;
    thread::sleep(length);
    // A short round on a slow machine may pass with nothing to count.
    until("a record to be accepted", || Ok((driver.count()? > before.confirmed).then_some(())))?;
    let after = Sample::take(cluster, driver)?;
    let checked = driver.finish()?;

    let records = (after.confirmed - before.confirmed) as f64;
    let cost = |before: Usage, after: Usage| Cost {
        cpu_micros_per_record: after.cpu.saturating_sub(before.cpu).as_micros() as f64 / records,
        rss_bytes: after.rss_bytes,
    };
    let round = Round {
        records_per_second: records / (after.at - before.at).as_secs_f64(),
        brokers: cost(before.brokers, after.brokers),
        client: cost(before.client, after.client),
    };
    eprintln!(
        "  {phase:8} {:8.0} records/s, broker CPU {:.2} µs each, all {checked} arrived",
        round.records_per_second, round.brokers.cpu_micros_per_record
    );
    Ok(round)
}

struct Sample {
    confirmed: u64,
    at: Instant,
    brokers: Usage,
    client: Usage,
}

impl Sample {
    fn take(cluster: &Cluster, driver: &mut Driver) -> Result<Self> {
        Ok(Self {
            confirmed: driver.count()?,
            at: Instant::now(),
            brokers: cluster.usage()?,
            client: driver.usage()?,
        })
    }
}
