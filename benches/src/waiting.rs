//! Measures what a mass of waiting records costs the other records of its partition, and the nodes.

use std::time::Duration;

use anyhow::{Context, Result};
use bailee_chaos::scenario::start_all;
use bailee_chaos::wait::eventually;
use bailee_rig::Cluster;
use clap::ValueEnum;
use strum::Display;

use crate::driver::Driver;
use crate::gauges::largest_rss;
use crate::jobs::{Job, Jobs, Run, Setup, now};
use crate::ordering::BY_KEY;
use crate::statistics::Quantiles;

const WORKERS: usize = 4;
/// Every other one has a due time.
const PROBES_PER_SECOND: u32 = 200;
const PROBE_LEAD: Duration = Duration::from_millis(500);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const STUCK_KEY: Option<usize> = Some(usize::MAX);

/// Why the records wait.
#[derive(Clone, Copy, Debug, Display, PartialEq, ValueEnum)]
pub enum Reason {
    /// For delays, as a control: they cost only what storing any records costs
    #[strum(to_string = "unread, in another topic")]
    Unread,
    /// For delays: all are due at one time next week
    #[strum(to_string = "due next week, at one time")]
    OneTime,
    /// For delays: each is due at its own time next week
    #[strum(to_string = "due next week, each at its own time")]
    OwnTimes,
    /// For ordering: the first record of their key backs off for an hour
    #[strum(to_string = "behind one stuck key")]
    StuckKey,
}

pub struct Waiting {
    pub reason: Reason,
    pub records: usize,
    pub stored_in: Duration,
    /// From send to worker, for the first record behind them.
    pub first: Duration,
    /// The same for later ones.
    pub plain: Quantiles,
    /// From due time to worker.
    pub lateness: Quantiles,
    /// Of the largest node.
    pub rss_before: u64,
    pub rss_after: u64,
    pub rss_restarted: u64,
}

pub fn measure(
    cluster: &mut Cluster,
    driver: &mut Driver,
    reason: Reason,
    records: usize,
    length: Duration,
) -> Result<Waiting> {
    // The stuck key's first record is released once, and then backs off for an hour.
    let ordered = [BY_KEY, ("bailee.retry.backoff.ms", "3600000")];
    let group: &[_] = if reason == Reason::StuckKey { &ordered } else { &[] };
    let setup = Setup { partitions: 1, group, explicit: true, ..Setup::default() };
    let mut jobs = Jobs::open(cluster, driver, None, &setup)?;
    jobs.hire(WORKERS, 1)?;
    jobs.await_workers()?;
    // Warms the client.
    probe(&mut jobs, length / 2)?;
    let rss_before = largest_rss(cluster)?;

    let began = now();
    store(&mut jobs, reason, records)?;
    let stored_in = now() - began;
    let first = jobs.sent();
    jobs.send([Job::default()])?;
    jobs.drain()?;
    probe(&mut jobs, length)?;
    let rss_after = largest_rss(cluster)?;
    let queue = jobs.queue.clone();
    let journal = jobs.finish()?;

    cluster.ids().into_iter().try_for_each(|id| cluster.terminate(id).map(drop))?;
    start_all(cluster)?;
    eventually(|| queue.progress(0))?;

    let delay = |run: &Run| run.began.saturating_sub(run.job.due.unwrap_or(run.sent));
    let later = |timed| {
        let runs = journal.acceptances().filter(|run| run.id > first && run.job.due.is_some() == timed);
        Quantiles::of(runs.map(delay).collect()).context("no probe was sent")
    };
    Ok(Waiting {
        reason,
        records,
        stored_in,
        first: journal.acceptances().find(|run| run.id == first).map(delay).context("no first record")?,
        plain: later(false)?,
        lateness: later(true)?,
        rss_before,
        rss_after,
        rss_restarted: largest_rss(cluster)?,
    })
}

fn store(jobs: &mut Jobs, reason: Reason, records: usize) -> Result<()> {
    let next_week = now() + WEEK;
    let due_after = |millis| Job { due: Some(next_week + Duration::from_millis(millis)), ..Job::default() };
    let all = 0..records;
    match reason {
        Reason::Unread => jobs.park_elsewhere(all.map(|_| Job::default())),
        Reason::OneTime => jobs.park(all.map(|_| due_after(0))),
        // A prime stride, so that neighbours in the log are not neighbours in time.
        Reason::OwnTimes => jobs.park(all.map(|n| due_after(n as u64 * 7_368_787 % 86_400_000))),
        Reason::StuckKey => {
            let follower = Job { key: STUCK_KEY, ..Job::default() };
            jobs.send([Job { releases: Job::STUCK, ..follower }])?;
            jobs.park(all.map(|_| follower))
        }
    }
}

/// Sends records of distinct keys for `length`, at least one of each kind, and waits for them.
fn probe(jobs: &mut Jobs, length: Duration) -> Result<()> {
    let end = now() + length;
    let least = jobs.sent() + 2;
    let job = |id: usize| {
        let due = Duration::from_millis((now() + PROBE_LEAD).as_millis() as u64);
        Job { key: Some(id), due: id.is_multiple_of(2).then_some(due), ..Job::default() }
    };
    jobs.stream(PROBES_PER_SECOND, job, |jobs| Ok(now() < end || jobs.sent() < least))?;
    jobs.drain()
}
