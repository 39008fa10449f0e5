//! The workers of one queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_rig::Cluster;

use super::{Event, Hold, Launcher, Program, Tally};
use crate::queue::Queue;
use crate::record::Stored;
use crate::wait::eventually;
use crate::wire::{Ack, Connection};

/// A consumer's command line, from the mode on.
pub type Mode = &'static [&'static str];

/// Workers that accept each record at once, unless told to [hold](Self::hold_jobs) them.
#[derive(Debug)]
pub struct Crew {
    pub queue: Queue,
    launcher: Launcher,
    mode: Mode,
    /// The living ones, numbered in the order they were hired.
    workers: BTreeMap<usize, Worker>,
    hired: usize,
    holding: bool,
    holds: Vec<Hold>,
    confirmed: BTreeSet<Stored>,
    errors: Vec<String>,
}

#[derive(Debug)]
struct Worker {
    program: Program,
    /// Accepted, with no word from the broker yet.
    unconfirmed: Vec<Stored>,
}

impl Crew {
    /// A crew with no worker yet.
    pub fn new(launcher: &Launcher, queue: Queue, mode: Mode) -> Self {
        Self {
            queue,
            launcher: launcher.clone(),
            mode,
            workers: BTreeMap::new(),
            hired: 0,
            holding: false,
            holds: Vec::new(),
            confirmed: BTreeSet::new(),
            errors: Vec::new(),
        }
    }

    pub fn hire(&mut self, client_id: &str) -> Result<()> {
        let program = self.launcher.worker(client_id, &self.queue, self.mode)?;
        self.workers.insert(self.hired, Worker { program, unconfirmed: Vec::new() });
        self.hired += 1;
        Ok(())
    }

    /// Waits until every worker is in the group.
    pub fn await_members(&self, cluster: &Cluster) -> Result<()> {
        eventually(|| {
            // Kafka describes a group only on its coordinator.
            let mut groups = (cluster.nodes())
                .flat_map(|node| Connection::open(node.address())?.describe_group(&self.queue.group));
            ensure!(groups.any(|group| group.members.len() == self.workers.len()), "a worker has not joined");
            Ok(())
        })
    }

    /// From now on a worker keeps the record that it gets. This needs the explicit mode.
    pub fn hold_jobs(&mut self) {
        self.holding = true;
    }

    /// Accepts the held jobs, and from now on every delivery at once.
    pub fn finish_jobs(&mut self) -> Result<()> {
        self.holding = false;
        (0..self.holds.len()).try_for_each(|hold| self.accept(hold))
    }

    /// Sends SIGKILL to every worker that holds a job.
    pub fn kill_holders(&mut self) {
        for hold in self.holds.iter_mut().filter(|hold| hold.until.is_none()) {
            hold.until = Some(Instant::now());
            self.workers.remove(&hold.worker);
        }
    }

    /// Every delivery so far, in order.
    pub fn holds(&self) -> &[Hold] {
        &self.holds
    }

    pub fn holders(&self) -> usize {
        self.holds.iter().filter(|hold| hold.until.is_none()).count()
    }

    /// Whether the broker has confirmed an acceptance of `job`. Clients name only the partition, so
    /// this is exact for workers that take one record at a time.
    pub fn has_done(&self, job: &Stored) -> bool {
        self.confirmed.contains(job)
    }

    pub fn is_done(&self) -> bool {
        self.holds.iter().all(|hold| self.has_done(&hold.delivery.record))
    }

    pub fn tally(&self) -> Tally {
        Tally { ack_errors: self.errors.clone(), ..Tally::of(&self.holds) }
    }

    /// Lets every client close, and fails if one ever reported an error or gets another record.
    pub fn dismiss(&mut self) -> Result<()> {
        for Worker { mut program, .. } in std::mem::take(&mut self.workers).into_values() {
            let seen = program.deliveries().count();
            program.finish()?;
            let late: Vec<_> = program.deliveries().skip(seen).collect();
            ensure!(late.is_empty(), "a closing worker got {late:?}");
        }
        Ok(())
    }

    /// Takes in what the workers have printed.
    pub(super) fn step(&mut self) -> Result<()> {
        let known = self.holds.len();
        for (&number, worker) in &mut self.workers {
            while let Some(event) = worker.program.poll(Duration::ZERO)? {
                match event {
                    Event::Delivered(delivery) => {
                        self.holds.push(Hold { worker: number, delivery, from: Instant::now(), until: None });
                    }
                    Event::Committed(partition) => self
                        .confirmed
                        .extend(worker.unconfirmed.extract_if(.., |record| record.partition == partition)),
                    Event::Failed(reason) => self.errors.push(reason),
                    Event::Polled(_) | Event::Produced(_) => {}
                }
            }
        }
        if !self.holding {
            (known..self.holds.len()).try_for_each(|hold| self.accept(hold))?;
        }
        Ok(())
    }

    fn accept(&mut self, hold: usize) -> Result<()> {
        let hold = &mut self.holds[hold];
        if let (None, Some(worker)) = (hold.until, self.workers.get_mut(&hold.worker)) {
            hold.until = Some(Instant::now());
            worker.unconfirmed.push(hold.delivery.record.clone());
            if self.mode[0] == "explicit" {
                worker.program.answer(Ack::Accept)?;
            }
        }
        Ok(())
    }
}
