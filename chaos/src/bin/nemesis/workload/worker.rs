//! A worker on the raw wire. It takes its session from node to node, as stock clients do.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use bailee_chaos::record::Delivery;
use bailee_chaos::wire::{Ack, AcquireMode, Connection, Member};
use bailee_rig::NodeId;
use kafka_protocol::ResponseError;
use rand::prelude::*;

use super::{BACKOFF, Phase, Stage, ack, error_code, judge, outcome_of};
use crate::history::{Call, Fact, Outcome, Verdict};

const FETCH_WAIT: Duration = Duration::from_millis(400);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(700);
const ACKNOWLEDGE_ATTEMPTS: usize = 4;
/// A member with this many left connections makes way for a new one.
const MAX_LEFT: usize = 60;

struct Worker<'a> {
    stage: &'a Stage,
    name: &'a str,
    /// The name of this life, which is one member.
    actor: String,
    timeout: Duration,
    rng: &'a mut StdRng,
    node: NodeId,
    member: Member,
    heartbeat_due: Instant,
    /// Kept open: to hang up on a node is to risk being taken for gone, which would excuse the
    /// cluster for giving this member's records away.
    left: Vec<Connection>,
}

pub fn run(stage: &Stage, name: &str, timeout: Duration, mut rng: StdRng) {
    for life in (1..).take_while(|_| stage.phase() < Phase::Over) {
        match Worker::new(stage, name, life, timeout, &mut rng) {
            Ok(worker) => worker.live(),
            Err(_) => sleep(BACKOFF),
        }
    }
}

impl<'a> Worker<'a> {
    fn new(
        stage: &'a Stage,
        name: &'a str,
        life: u32,
        timeout: Duration,
        rng: &'a mut StdRng,
    ) -> Result<Self> {
        let node = stage.nodes().choose(rng).expect("a cluster has nodes");
        let mut member = stage.queue.via(stage.addresses[&node]).stranger()?;
        member.connection.set_timeout(timeout)?;
        member.max_records = rng.random_range(1..20);
        member.mode = if rng.random() { AcquireMode::RecordLimit } else { AcquireMode::BatchOptimized };
        let (actor, heartbeat_due) = (format!("{name}.{life}"), Instant::now());
        Ok(Self { stage, name, actor, timeout, rng, node, member, heartbeat_due, left: Vec::new() })
    }

    fn live(mut self) {
        let mut accepted = Vec::new();
        loop {
            self.heartbeat();
            let held = self.fetch(&accepted);
            if !self.stage.spares(self.name) || self.left.len() > MAX_LEFT {
                break;
            }
            accepted = self.work_on(held);
        }
        self.stage.history.record(Fact::Ended { actor: self.actor.clone() });
    }

    /// Returns the acceptances, all of one partition, that are to ride on the next fetch.
    fn work_on(&mut self, mut held: Vec<Delivery>) -> Vec<Delivery> {
        if self.stage.phase() == Phase::Producing && !held.is_empty() {
            // These stay locked until they expire, so that every fault meets some locks.
            held.retain(|_| !self.rng.random_ratio(1, 40));
            if self.rng.random_ratio(1, 50) {
                self.take_long(&held);
            }
        }
        let mut verdicts = BTreeMap::<_, Vec<_>>::new();
        for delivery in held {
            let verdict = judge(&delivery.record.value, self.rng);
            verdicts.entry((verdict, delivery.record.partition)).or_default().push(delivery);
        }
        let rider =
            verdicts.first_entry().filter(|entry| entry.key().0 == Verdict::Accept && self.rng.random());
        let rider = rider.map(|entry| entry.remove());
        verdicts.into_iter().for_each(|((verdict, _), records)| self.acknowledge(verdict, &records));
        rider.unwrap_or_default()
    }

    /// Works for seconds, and renews the locks of one partition.
    fn take_long(&mut self, held: &[Delivery]) {
        let Some(renewed) = held.chunk_by(|a, b| a.record.partition == b.record.partition).next() else {
            return;
        };
        for _ in 0..self.rng.random_range(1..6) {
            sleep(HEARTBEAT_INTERVAL);
            self.heartbeat();
            self.acknowledge(Verdict::Renew, renewed);
        }
    }

    fn heartbeat(&mut self) {
        if Instant::now() >= self.heartbeat_due {
            self.heartbeat_due = Instant::now() + HEARTBEAT_INTERVAL;
            if let Err(error) = self.member.heartbeat() {
                self.recover(&error);
            }
        }
    }

    fn fetch(&mut self, accepted: &[Delivery]) -> Vec<Delivery> {
        let (history, epoch) = (&self.stage.history, self.member.session_epoch);
        // A new session cannot carry acknowledgements.
        let accepted = if epoch == 0 { &[] } else { accepted };
        let rider = (!accepted.is_empty()).then(|| self.invoke(Verdict::Accept, accepted));
        let id = history.invoke(&self.actor, Some(self.node), Call::Fetch);
        let fetched = self.member.fetch_acking(accepted, Ack::Accept, FETCH_WAIT);
        if let Some(rider) = rider {
            history.complete(rider, fetched.as_ref().map_or_else(outcome_of, |_| Outcome::Acknowledged));
        }
        let was_answered = self.member.session_epoch != epoch;
        let outcome = match fetched.as_ref().map_err(|error| (error, error_code(error))) {
            Ok(held) => Outcome::Delivered(held.iter().map(Into::into).collect()),
            // The rider was refused, and not the fetch.
            Err((_, Some(ResponseError::InvalidRecordState))) => Outcome::Delivered(Vec::new()),
            Err((error, None)) if was_answered => Outcome::Garbled(format!("{error:#}")),
            Err((error, _)) => outcome_of(error),
        };
        history.complete(id, outcome);
        fetched.inspect_err(|error| self.recover(error)).unwrap_or_default()
    }

    /// Repeats itself, at other nodes if need be, while the outcome is unknown.
    fn acknowledge(&mut self, verdict: Verdict, records: &[Delivery]) {
        for _ in 0..ACKNOWLEDGE_ATTEMPTS {
            if self.member.session_epoch == 0 {
                return;
            }
            let id = self.invoke(verdict, records);
            let answer = self.member.acknowledge(records, ack(verdict));
            self.stage
                .history
                .complete(id, answer.as_ref().map_or_else(outcome_of, |()| Outcome::Acknowledged));
            match answer {
                Ok(()) => return self.stage.note_success(self.name),
                Err(error) if error_code(&error) == Some(ResponseError::InvalidRecordState) => return,
                Err(error) => self.recover(&error),
            }
        }
    }

    fn invoke(&self, verdict: Verdict, records: &[Delivery]) -> u64 {
        let offsets = records.iter().map(|delivery| delivery.record.offset).collect();
        let call = Call::Acknowledge { verdict, partition: records[0].record.partition, offsets };
        self.stage.history.invoke(&self.actor, Some(self.node), call)
    }

    fn recover(&mut self, error: &Error) {
        use ResponseError as E;
        match error_code(error) {
            Some(E::InvalidRecordState) => return,
            Some(E::ShareSessionNotFound | E::InvalidShareSessionEpoch) => self.member.session_epoch = 0,
            Some(E::UnknownMemberId | E::FencedMemberEpoch) => self.member.member_epoch = 0,
            // A draining node waits for its clients to hang up.
            Some(E::NotLeaderOrFollower) => drop(self.move_on()),
            _ => {
                let left = self.move_on();
                self.left.extend(left);
            }
        }
        sleep(BACKOFF);
    }

    /// Returns the former connection, if a node took a new one.
    fn move_on(&mut self) -> Option<Connection> {
        let (node, connection) =
            (0..5).find_map(|_| self.stage.connect_anywhere(self.timeout, self.rng).ok())?;
        self.node = node;
        Some(std::mem::replace(&mut self.member.connection, connection))
    }
}
