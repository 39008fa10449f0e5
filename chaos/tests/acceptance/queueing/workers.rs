//! Competing workers that note all they get.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{Delivery, Stored};
use bailee_chaos::wait::until;
use bailee_chaos::wire::{Ack, Member};
use bailee_rig::{Cluster, NodeId};

/// Long enough that two holders of one key would overlap.
const WORK: Duration = Duration::from_millis(2);

/// One delivery. Its lock began before `got`, and ended after `answered`.
#[derive(Debug)]
pub struct Turn {
    pub delivery: Delivery,
    pub ack: Ack,
    pub got: Instant,
    pub answered: Instant,
}

#[derive(Default)]
pub struct Workers {
    turns: Mutex<Vec<Turn>>,
    stopped: AtomicBool,
}

/// A member on each of `nodes`.
pub fn members_on(cluster: &Cluster, queue: &Queue, nodes: &[NodeId]) -> Result<Vec<Member>> {
    nodes.iter().map(|&id| queue.via(cluster.node(id).address()).join()).collect()
}

impl Workers {
    /// Has `members` answer each delivery with its `verdict` while `scenario` runs, and then close.
    /// Returns the turns in the order they began.
    pub fn run(
        members: Vec<Member>,
        verdict: fn(&Delivery) -> Ack,
        scenario: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Vec<Turn>> {
        let workers = &Self::default();
        thread::scope(|scope| {
            let threads = Vec::from_iter(members.into_iter().map(|member| {
                scope.spawn(move || workers.work(member, verdict).inspect_err(|_| workers.stop()))
            }));
            let outcome = scenario(workers);
            workers.stop();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap()).and(outcome)
        })?;
        let mut turns = std::mem::take(&mut *workers.turns.lock().unwrap());
        turns.sort_by_key(|turn| turn.got);
        Ok(turns)
    }

    /// Waits until `count` records are accepted or rejected, or a worker has failed.
    pub fn await_finished(&self, count: usize) -> Result<()> {
        until(&format!("{count} finished records"), || {
            let finished = self.turns.lock().unwrap().iter().filter(|turn| turn.ack != Ack::Release).count();
            Ok((finished >= count || self.stopped.load(Ordering::Relaxed)).then_some(()))
        })
    }

    fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn work(&self, mut member: Member, verdict: fn(&Delivery) -> Ack) -> Result<()> {
        while !self.stopped.load(Ordering::Relaxed) {
            let held = member.poll()?;
            let got = Instant::now();
            sleep(WORK);
            for ack in [Ack::Accept, Ack::Release, Ack::Reject] {
                let chosen = Vec::from_iter(held.iter().filter(|held| verdict(held) == ack).cloned());
                if !chosen.is_empty() {
                    let answered = Instant::now();
                    member.acknowledge(&chosen, ack)?;
                    let turns = chosen.into_iter().map(|delivery| Turn { delivery, ack, got, answered });
                    self.turns.lock().unwrap().extend(turns);
                }
            }
        }
        member.close(&[])
    }
}

/// Asserts that each of `stored` came with the counts from 1 on, again only after a release, and ended.
#[track_caller]
pub fn assert_each_finished_once(turns: &[Turn], stored: &[Stored]) {
    let mut turns = Vec::from_iter(turns);
    turns.sort_by_key(|turn| (&turn.delivery.record, turn.got));
    let mut finished = Vec::new();
    for story in turns.chunk_by(|one, other| one.delivery.record == other.delivery.record) {
        for (turn, count) in story.iter().zip(1..) {
            let is_last = count as usize == story.len();
            assert!(turn.delivery.count == count && is_last == (turn.ack != Ack::Release), "{story:#?}");
        }
        finished.push(&story[0].delivery.record);
    }
    let mut stored = Vec::from_iter(stored);
    stored.sort();
    assert_eq!(finished, stored);
}
