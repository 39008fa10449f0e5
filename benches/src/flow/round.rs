//! One round of a flow, on one system.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bailee_chaos::wait::until;
use bailee_rig::{Cluster, Usage};

use super::catalog::number;
use super::results::{Cost, Endurance, Round};
use crate::driver::Driver;
use crate::gauges::{self, await_quiet};
use crate::statistics::slowest_rate;

/// Time for assignments to spread and the backlog to fill before a round is measured.
const SETTLE: Duration = Duration::from_secs(2);
/// What the producer adds, per second, while a backlog is drained.
const TRICKLE: u32 = 5_000;
const DRAIN_LOOK: Duration = Duration::from_millis(100);
const LONGEST_STALL: Duration = Duration::from_secs(90);
const SUSTAINED_LOOK: Duration = Duration::from_secs(1);
/// How many looks make the stretch whose rate must hold up.
const STRETCH: usize = 10;

/// What a round drives and watches.
pub struct Subject<'a> {
    /// Unless someone else runs them.
    pub servers: Option<&'a Cluster>,
    pub driver: &'a mut Driver,
    /// The CPU time so far of the systems that wait for their turn.
    pub bystanders: &'a dyn Fn() -> Duration,
    /// What [`gauges::flush_disk`] said before the round, if its writes are to be counted.
    pub written_before: Option<u64>,
}

struct Sample {
    confirmed: u64,
    at: Instant,
    brokers: Option<(Usage, u64)>,
    client: Usage,
    bystanders: Duration,
}

impl<'a> Subject<'a> {
    pub fn alone(cluster: &'a Cluster, driver: &'a mut Driver) -> Self {
        Self { servers: Some(cluster), driver, bystanders: &Duration::default, written_before: None }
    }

    /// Measures the middle of a flow, which leaves out joining, filling and draining.
    pub fn steady(&mut self, phase: &str, settings: &str, length: Duration) -> Result<Round> {
        let before = self.start(settings)?;
        thread::sleep(length);
        let mut round = self.end(&before)?;
        // Where the producer keeps a backlog, a record's latency only tells how long that is.
        if number(settings, "rate").is_some_and(|rate| rate > 0.0) {
            round.latency = Some(self.driver.latencies()?);
        }
        self.finish(phase, round)
    }

    /// Measures from the workers' start until they have accepted as many records as were stored.
    pub fn backlog(&mut self, phase: &str, settings: &str, bytes: f64) -> Result<Round> {
        let partitions = required(settings, "partitions")?;
        let prefill = (bytes / required(settings, "record.bytes")? / partitions).ceil();
        let settings = format!("prefill={prefill} rate={TRICKLE} {settings}");
        let groups = number(&settings, "groups").unwrap_or(1.0);
        let stored = (required(&settings, "prefill")? * partitions * groups) as u64;
        self.driver.start(&settings)?;
        if let Some(cluster) = self.servers {
            // Flushes and compactions would fill the cache again.
            await_quiet(|| vec![cluster.usage().unwrap_or_default().cpu]);
            cluster.data_folders().iter().try_for_each(|folder| gauges::evict(folder))?;
        }

        let before = self.begin()?;
        self.driver.open()?;
        let (mut count, mut last_rose) = (0, Instant::now());
        while count < stored {
            thread::sleep(DRAIN_LOOK);
            let now = self.driver.count()?;
            if now > count {
                (count, last_rose) = (now, Instant::now());
            }
            ensure!(last_rose.elapsed() < LONGEST_STALL, "the drain stopped at {count} of {stored} records");
        }
        let round = self.end(&before)?;
        self.finish(phase, round)
    }

    pub fn sustained(&mut self, phase: &str, settings: &str, length: Duration) -> Result<Round> {
        let before = self.start(settings)?;
        let (mut counts, mut peak_disk_bytes) = (vec![(Duration::ZERO, before.confirmed)], None);
        while before.at.elapsed() < length {
            thread::sleep(SUSTAINED_LOOK);
            let count = self.driver.count()?;
            counts.push((before.at.elapsed(), count));
            let folders = self.servers.into_iter().flat_map(Cluster::data_folders);
            peak_disk_bytes = peak_disk_bytes.max(folders.map(|folder| gauges::folder_bytes(&folder)).max());
        }
        let mut round = self.end(&before)?;
        round.endurance = Some(Endurance {
            slowest_records_per_second: slowest_rate(&counts, STRETCH).context("the round was too short")?,
            produced_bytes: self.driver.produced()? as f64 * required(settings, "record.bytes")?,
            peak_disk_bytes,
        });
        self.finish(phase, round)
    }

    fn start(&mut self, settings: &str) -> Result<Sample> {
        self.driver.start(settings)?;
        thread::sleep(SETTLE);
        self.begin()
    }

    fn begin(&mut self) -> Result<Sample> {
        self.servers.into_iter().flat_map(Cluster::nodes).try_for_each(gauges::forget_peak_rss)?;
        self.driver.mark()?;
        self.sample()
    }

    fn end(&mut self, before: &Sample) -> Result<Round> {
        // A short round on a slow machine may pass with nothing to count.
        until("a record to be accepted", || Ok((self.driver.count()? > before.confirmed).then_some(())))?;
        let after = self.sample()?;
        let (records, took) = ((after.confirmed - before.confirmed) as f64, after.at - before.at);
        let micros = |from: Usage, to: Usage| to.cpu.saturating_sub(from.cpu).as_micros() as f64 / records;
        let brokers = match (self.servers, before.brokers, after.brokers) {
            (Some(cluster), Some((from, read_from)), Some((to, read_to))) => Some(Cost {
                cpu_micros_per_record: micros(from, to),
                read_bytes_per_record: read_to.saturating_sub(read_from) as f64 / records,
                peak_rss_bytes: gauges::largest(cluster, gauges::peak_rss)?,
            }),
            _ => None,
        };
        let gap = self.driver.gap()?;
        // Before the latencies are read, or a record that is stuck would add none.
        self.driver.drain()?;
        Ok(Round {
            records_per_second: records / took.as_secs_f64(),
            client_cpu_micros_per_record: micros(before.client, after.client),
            brokers,
            bystanders_percent: 100.0
                * after.bystanders.saturating_sub(before.bystanders).div_duration_f64(took),
            gap_millis: gap.as_secs_f64() * 1e3,
            ..Round::default()
        })
    }

    fn finish(&mut self, phase: &str, mut round: Round) -> Result<Round> {
        // Now, since deleting the queue would spare the disk what is still in the page cache.
        if let (Some(_), Some(before)) = (self.servers, self.written_before) {
            let produced = self.driver.produced()? as f64;
            round.written_bytes_per_record =
                gauges::flush_disk()?.map(|after| (after - before) as f64 / produced);
        }
        let checked = self.driver.finish()?;
        let cpu = round.brokers.map(|cost| format!(", broker CPU {:.2} µs each", cost.cpu_micros_per_record));
        let latency = round.latency.map(|it| format!(", p50 {:.2} ms, p99 {:.2} ms", it.p50, it.p99));
        let (rate, more) = (round.records_per_second, cpu.unwrap_or_default() + &latency.unwrap_or_default());
        eprintln!("  {phase:8} {rate:8.0} records/s{more}, all {checked} arrived");
        Ok(round)
    }

    fn sample(&mut self) -> Result<Sample> {
        let brokers = |cluster: &Cluster| {
            anyhow::Ok((cluster.usage()?, cluster.nodes().map(gauges::read_bytes).sum::<Result<_>>()?))
        };
        Ok(Sample {
            confirmed: self.driver.count()?,
            at: Instant::now(),
            brokers: self.servers.map(brokers).transpose()?,
            client: self.driver.usage()?,
            bystanders: (self.bystanders)(),
        })
    }
}

fn required(settings: &str, key: &str) -> Result<f64> {
    number(settings, key).filter(|&value| value > 0.0).with_context(|| format!("{key} must be above 0"))
}
