//! Measures a redelivery storm: payments keep coming while the service that settles them is down.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bailee_chaos::dead_letters::{Dead, DeadLetters};
use bailee_chaos::queue::DELIVERY_LIMIT;
use bailee_chaos::wait::until;
use bailee_rig::Cluster;
use strum::Display;

use crate::driver::Driver;
use crate::gauges::largest_rss;
use crate::jobs::{Job, Jobs, Journal, Setup, now};

const PER_SECOND: u32 = 100;
const PARTITIONS: usize = 3;
const WORKERS: u32 = 16;
const COST: Duration = Duration::from_millis(20);
/// The outage is reported in this many parts.
const PERIODS: u32 = 5;

#[derive(Clone, Copy, Debug, Display, PartialEq)]
#[strum(serialize_all = "lowercase")]
pub enum Remedy {
    Backoff,
    Redrive,
}

pub struct Storm {
    pub remedy: Remedy,
    pub payments: usize,
    /// Payments that were refused at least once.
    pub failed: usize,
    pub dead: u64,
    /// From the recovery, or the redrive, until the last of those is settled.
    pub drain: Duration,
    /// Of the workers' full rate, meanwhile.
    pub drain_percent: f64,
    /// Of the largest node.
    pub rss_before: u64,
    pub rss_after: u64,
    pub periods: Vec<Period>,
}

pub struct Period {
    /// Into the outage.
    pub until: Duration,
    pub retries_per_second: f64,
    /// The rate that the backoff allows at the period's end.
    pub bound: Option<u32>,
    pub rss_bytes: u64,
}

struct Policy {
    backoff: Duration,
    most: Duration,
    deliveries: usize,
}

impl Policy {
    /// In proportion to the outage, so that a short one tells the same story. Five minutes give
    /// waits from 1 s to 30 s, and 14 refusals at most.
    fn of(remedy: Remedy, outage: Duration) -> Self {
        match remedy {
            Remedy::Backoff => Self { backoff: outage / 300, most: outage / 10, deliveries: 20 },
            Remedy::Redrive => Self { backoff: Duration::ZERO, most: Duration::ZERO, deliveries: 5 },
        }
    }

    fn settings(&self) -> [(&'static str, String); 3] {
        [
            ("bailee.retry.backoff.max.ms", self.most.as_millis().to_string()),
            ("bailee.retry.backoff.ms", self.backoff.as_millis().to_string()),
            (DELIVERY_LIMIT, self.deliveries.to_string()),
        ]
    }

    /// How often a payment can have been retried at this age.
    fn retries(&self, age: Duration) -> u32 {
        let waits = (0..self.deliveries - 1).map(|n| (self.backoff * (1 << n)).min(self.most));
        let ages = waits.scan(Duration::ZERO, |total, wait| {
            *total += wait;
            Some(*total)
        });
        ages.take_while(|&retried| retried <= age).count() as u32
    }
}

pub fn measure(cluster: &Cluster, driver: &mut Driver, remedy: Remedy, outage: Duration) -> Result<Storm> {
    let policy = Policy::of(remedy, outage);
    let setup = Setup { partitions: PARTITIONS as i32, explicit: true, ..Setup::default() };
    let mut jobs = Jobs::open(cluster, driver, None, &setup)?;
    policy.settings().iter().try_for_each(|(name, value)| jobs.queue.set(name, value))?;
    jobs.hire(WORKERS as usize, 1)?;
    jobs.await_workers()?;
    let calm_until = now() + outage / 30;
    jobs.stream(PER_SECOND, payment, |_| Ok(now() < calm_until))?;
    jobs.drain()?;
    let rss_before = largest_rss(cluster)?;
    let letters = DeadLetters::connect(cluster.node(1).api_address())?;

    jobs.set_failing(true)?;
    let failed_at = now();
    let mut samples = Vec::new();
    for period in 1..=PERIODS {
        let until = outage * period / PERIODS;
        jobs.stream(PER_SECOND, payment, |_| Ok(now() < failed_at + until))?;
        samples.push((until, largest_rss(cluster)?));
        eprintln!("  {remedy}: down for {until:.0?}");
    }
    let dead = await_damage(&letters, &mut jobs, remedy)?;

    let recovered_at = now();
    jobs.set_failing(false)?;
    let listed: u64 = dead.iter().map(Dead::records).sum();
    let redriven = letters.redrive_all(&jobs.queue.group)?;
    ensure!(redriven == listed, "{listed} dead letters were listed, but {redriven} redriven");
    // The flow goes on until it has been caught up with, or for twice as long as that should take.
    jobs.stream(PER_SECOND, payment, |jobs| {
        let open = jobs.sent() - jobs.confirmed()?;
        Ok(open > PER_SECOND as usize / 10 && now() < recovered_at + outage / 3)
    })?;
    jobs.drain()?;
    let (payments, rss_after) = (jobs.sent(), largest_rss(cluster)?);
    let journal = jobs.finish()?;

    let refusals = refusals(&journal);
    check_dead(&dead, &refusals, policy.deliveries)?;
    let settled = journal.acceptances().filter(|run| refusals.contains_key(&(run.job.partition, run.offset)));
    let drain = recovered_at..settled.map(|run| run.ended).max().context("no payment failed")?;
    let work: Duration = journal.acceptances().map(|run| run.work(&drain)).sum();
    let period = |(until, rss_bytes)| Period {
        until,
        retries_per_second: retry_rate(&journal, failed_at + until - outage / PERIODS..failed_at + until),
        bound: (remedy == Remedy::Backoff).then(|| PER_SECOND * policy.retries(until)),
        rss_bytes,
    };
    Ok(Storm {
        remedy,
        payments,
        failed: refusals.len(),
        dead: listed,
        drain: drain.end.saturating_sub(drain.start),
        drain_percent: 100.0 * work.div_duration_f64(journal.capacity(&drain)),
        rss_before,
        rss_after,
        periods: samples.into_iter().map(period).collect(),
    })
}

fn payment(id: usize) -> Job {
    Job { partition: (id % PARTITIONS) as i32, cost: COST, ..Job::default() }
}

/// Waits for the last refusals, which may still be on their way, and lists the dead letters.
fn await_damage(letters: &DeadLetters, jobs: &mut Jobs, remedy: Remedy) -> Result<Vec<Dead>> {
    until("the payments to be refused", || {
        let is_done = match remedy {
            Remedy::Backoff => jobs.has_refused()?,
            Remedy::Redrive => jobs.lag()? == 0,
        };
        Ok(is_done.then_some(()))
    })?;
    letters.list(&jobs.queue.group)
}

/// By partition and offset.
fn refusals(journal: &Journal) -> HashMap<(i32, i64), usize> {
    let mut refusals = HashMap::new();
    for run in journal.runs.iter().filter(|run| !run.accepted) {
        *refusals.entry((run.job.partition, run.offset)).or_default() += 1;
    }
    refusals
}

fn check_dead(dead: &[Dead], refusals: &HashMap<(i32, i64), usize>, limit: usize) -> Result<()> {
    let listed: BTreeSet<_> =
        dead.iter().flat_map(|dead| dead.offsets.clone().map(|offset| (dead.partition, offset))).collect();
    let exhausted = refusals.iter().filter(|&(_, &count)| count >= limit).map(|(&place, _)| place).collect();
    let odd = listed.symmetric_difference(&exhausted).next();
    ensure!(odd.is_none(), "the dead letters are not the payments refused {limit} times: see {odd:?}");
    Ok(())
}

fn retry_rate(journal: &Journal, period: Range<Duration>) -> f64 {
    let mut tried = BTreeSet::new();
    let retries = journal.runs.iter().filter(|run| !tried.insert(run.id) && period.contains(&run.began));
    retries.count() as f64 / (period.end - period.start).as_secs_f64()
}
