//! A queue of jobs, with a stock producer and stock workers on their default settings.
//!
//! Where a [`flow`](crate::flow) only counts records, this follows each one: workers sleep for as
//! long as a [`Job`] says and write a [`Journal`], from which the figures are drawn afterwards.

mod job;
mod journal;

use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use bailee_chaos::queue::{LOCK_DURATION, Queue};
use bailee_chaos::wait::until;
use bailee_chaos::wire::{Connection, Resource};
use bailee_rig::Cluster;

pub use self::job::Job;
pub use self::journal::{Journal, Run};
use crate::driver::Driver;

const JOBS_PER_LINE: usize = 2000;
/// The id of every job that must not be delivered.
const PARKED: usize = usize::MAX;
/// For workers that have their assignments to open their sessions.
const SETTLE: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(50);
const SHORT_STALL: Duration = Duration::from_secs(2);
const LONGEST_STALL: Duration = Duration::from_secs(90);

/// The clock of the journal, which all processes of a machine share.
pub fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[derive(Default)]
pub struct Setup<'a> {
    pub partitions: i32,
    pub group: &'a [(&'a str, &'a str)],
    /// Whether workers acknowledge each job themselves, as they must to release any.
    pub explicit: bool,
    /// What a worker spends on each poll that is not empty, whatever it holds.
    pub poll_cost: Duration,
}

pub struct Jobs<'a> {
    pub queue: Queue,
    cluster: &'a Cluster,
    driver: &'a mut Driver,
    /// Runs the workers, if `driver` is only to produce.
    other_team: Option<Driver>,
    sent: Vec<Job>,
    parked: usize,
    workers: usize,
}

impl<'a> Jobs<'a> {
    /// A new topic and group, with no workers yet.
    pub fn open(
        cluster: &'a Cluster,
        driver: &'a mut Driver,
        other_team: Option<Driver>,
        setup: &Setup,
    ) -> Result<Self> {
        let queue = Queue::create(cluster.node(1).address(), setup.partitions)?;
        let Queue { topic, group, .. } = &queue;
        queue.connect()?.unset(Resource::Group(group), LOCK_DURATION)?;
        setup.group.iter().try_for_each(|(name, value)| queue.set(name, value))?;
        driver.ask(&format!("feed open {}", topic.name))?;
        let mode = if setup.explicit { "explicit" } else { "implicit" };
        let form = format!("team form {} {group} {mode} {}", topic.name, setup.poll_cost.as_millis());
        let mut jobs = Self { queue, cluster, driver, other_team, sent: Vec::new(), parked: 0, workers: 0 };
        jobs.team().ask(&form)?;
        Ok(jobs)
    }

    fn team(&mut self) -> &mut Driver {
        self.other_team.as_mut().unwrap_or(self.driver)
    }

    /// Starts workers that take `slowness` times a job's cost, and does not wait for them.
    pub fn hire(&mut self, count: usize, slowness: u32) -> Result<()> {
        self.workers += count;
        self.team().ask(&format!("team hire {count} {slowness}")).map(drop)
    }

    /// Has the longest-serving workers finish what they hold and leave.
    pub fn dismiss(&mut self, count: usize) -> Result<()> {
        self.workers -= count;
        self.team().ask(&format!("team dismiss {count}")).map(drop)
    }

    /// Waits until every worker has its final assignment and has had time to begin fetching.
    pub fn await_workers(&self) -> Result<()> {
        until("the workers' assignments", || {
            sleep(LOOK);
            // On Kafka only the group's coordinator answers.
            let describe = |node| Connection::open(node)?.describe_group(&self.queue.group);
            let group = self.cluster.nodes().find_map(|node| describe(node.address()).ok());
            Ok(group.filter(|group| {
                let assigned = group.members.iter().filter(|member| {
                    member.member_epoch == group.group_epoch && !member.assignment.topic_partitions.is_empty()
                });
                assigned.count() == self.workers
            }))
        })?;
        sleep(SETTLE);
        Ok(())
    }

    /// While so, workers release every job at once.
    pub fn set_failing(&mut self, failing: bool) -> Result<()> {
        self.team().ask(&format!("team failing {failing}")).map(drop)
    }

    /// Whether a failing worker has had a job.
    pub fn has_refused(&mut self) -> Result<bool> {
        Ok(self.team().ask("team refusals")? > 0)
    }

    /// Hands jobs to the producer, and does not wait for them to be stored.
    pub fn send(&mut self, jobs: impl IntoIterator<Item = Job>) -> Result<()> {
        let first = self.sent.len();
        self.sent.extend(jobs);
        let words = (first..).zip(&self.sent[first..]).map(|(id, job)| job.word(id));
        feed(self.driver, &self.queue, words)
    }

    /// Sends `per_second` jobs, each made from its id, until `goes_on` returns false.
    pub fn stream(
        &mut self,
        per_second: u32,
        mut job: impl FnMut(usize) -> Job,
        mut goes_on: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let mut next = Instant::now();
        while goes_on(self)? {
            self.send([job(self.sent.len())])?;
            next += Duration::from_secs(1) / per_second;
            sleep(next.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }

    /// Stores jobs that no worker may ever get.
    pub fn park(&mut self, jobs: impl ExactSizeIterator<Item = Job>) -> Result<()> {
        self.parked += jobs.len();
        self.store(&self.queue.clone(), jobs)
    }

    /// Stores jobs in a new topic that nobody reads.
    pub fn park_elsewhere(&mut self, jobs: impl Iterator<Item = Job>) -> Result<()> {
        self.store(&Queue::create(self.queue.node, self.queue.topic.partitions)?, jobs)
    }

    fn store(&mut self, queue: &Queue, jobs: impl Iterator<Item = Job>) -> Result<()> {
        feed(self.driver, queue, jobs.map(|job| job.word(PARKED)))?;
        self.driver.ask("feed flush").map(drop)
    }

    pub fn sent(&self) -> usize {
        self.sent.len()
    }

    /// How many jobs' acceptance the broker has confirmed.
    pub fn confirmed(&mut self) -> Result<usize> {
        Ok(self.team().ask("team count")? as usize)
    }

    /// Waits, for as long as their number keeps rising, until all jobs that can be are confirmed.
    pub fn drain(&mut self) -> Result<()> {
        let wanted = self.sent.len() - self.stuck();
        let (mut confirmed, mut rose) = (self.confirmed()?, Instant::now());
        while confirmed < wanted {
            ensure!(rose.elapsed() < LONGEST_STALL, "{} jobs are missing", wanted - confirmed);
            // An acknowledgement that timed out may have been applied all the same.
            if rose.elapsed() > SHORT_STALL && self.lag().is_ok_and(|lag| lag == self.parked + self.stuck()) {
                break;
            }
            sleep(LOOK);
            let latest = self.confirmed()?;
            if latest > confirmed {
                (confirmed, rose) = (latest, Instant::now());
            }
        }
        Ok(())
    }

    /// How many of the jobs sent so far are neither accepted nor dead, by the broker's account.
    pub fn lag(&mut self) -> Result<usize> {
        self.driver.ask("feed flush")?;
        let lag = |partition| Ok(usize::try_from(self.queue.progress(partition)?.lag)?);
        (0..self.queue.topic.partitions).map(lag).sum()
    }

    fn stuck(&self) -> usize {
        self.sent.iter().filter(|job| job.is_stuck()).count()
    }

    /// Has the workers do all that is left at no cost, dismisses them, and checks every job.
    pub fn finish(mut self) -> Result<Journal> {
        self.team().ask("team hurry")?;
        self.drain()?;
        let journal = Journal::read(&self.team().ask_for_lines("team disband")?, &self.sent)?;
        if self.parked > 0 {
            let (lag, waiting) = (self.lag()?, self.parked + self.stuck());
            ensure!(lag == waiting, "the lag is {lag}, but {waiting} jobs should still wait");
        }
        self.driver.ask("feed close")?;
        Ok(journal)
    }
}

fn feed(driver: &mut Driver, queue: &Queue, mut words: impl Iterator<Item = String>) -> Result<()> {
    loop {
        let line: Vec<_> = words.by_ref().take(JOBS_PER_LINE).collect();
        if line.is_empty() {
            return Ok(());
        }
        driver.ask(&format!("feed send {} {}", queue.topic.name, line.join(" ")))?;
    }
}
