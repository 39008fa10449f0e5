//! The producers, workers and operators of a run. Each has a thread and a seed of its own.

mod native;
mod observe;
mod operator;
mod producer;
mod stock;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_DURATION, Queue};
use bailee_chaos::stock::Client;
use bailee_chaos::wire::topics::describe_partitions_request;
use bailee_chaos::wire::{Ack, Connection};
use bailee_rig::NodeId;
use bytes::Bytes;
use kafka_protocol::ResponseError;
use rand::prelude::*;

use crate::features::{Feature, Mix};
use crate::history::{Outcome, Recorder, Rules, Setup, Verdict};

pub use observe::observe;

/// Enough to span three coordinators, and so three leaders.
pub const PARTITIONS: i32 = 17;
const DEAD_LETTER_TOPIC: &str = "dlq.chaos";
/// Ends a value that every worker releases, until it has had all its deliveries.
const POISON: &str = "-poison";

/// Outlasts the time for which a node holds a request.
const PATIENT: Duration = Duration::from_secs(10);
/// Such a client moves on while its request is still under way.
const IMPATIENT: Duration = Duration::from_millis(1200);
const BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Producing,
    /// Workers finish what is left, and abandon nothing.
    Draining,
    Over,
}

/// What an actor does, given its name and its seed.
type Role<'a> = Box<dyn FnOnce(&str, StdRng) + Send + 'a>;

/// What the actors and the nemesis share.
pub struct Stage {
    pub history: Recorder,
    queue: Queue,
    mix: Mix,
    addresses: BTreeMap<NodeId, SocketAddr>,
    apis: Vec<SocketAddr>,
    /// For the stock clients' logs.
    folder: PathBuf,
    phase: Mutex<Phase>,
    /// The patient actors that have yet to get anything done.
    idle: Mutex<BTreeSet<String>>,
    /// Whether each worker is to crash.
    doomed: Mutex<BTreeMap<String, bool>>,
    clock_has_jumped: AtomicBool,
    is_redriving: AtomicBool,
}

impl Stage {
    /// Creates the topic, the group and the dead-letter topic.
    pub fn new(
        history: Recorder,
        setup: Setup,
        mix: Mix,
        addresses: BTreeMap<NodeId, SocketAddr>,
        apis: Vec<SocketAddr>,
        folder: PathBuf,
    ) -> Result<Self> {
        let queue = Queue::create(addresses[&1], PARTITIONS)?;
        let mut admin = queue.connect()?;
        admin.create_topic_with(DEAD_LETTER_TOPIC, 1, &[("errors.deadletterqueue.group.enable", "true")])?;
        let settings = [
            (LOCK_DURATION, &*(setup.lock / 1000).to_string()),
            (DELIVERY_LIMIT, &setup.delivery_limit.to_string()),
            ("errors.deadletterqueue.topic.name", DEAD_LETTER_TOPIC),
            ("errors.deadletterqueue.copy.record.enable", "true"),
        ];
        admin.set_group(&queue.group, &settings)?;
        let (idle, doomed, clock_has_jumped) = Default::default();
        let (phase, is_redriving) = (Mutex::new(Phase::Producing), mix.has(Feature::Redrive).into());
        Ok(Self {
            history,
            queue,
            mix,
            addresses,
            apis,
            folder,
            phase,
            idle,
            doomed,
            clock_has_jumped,
            is_redriving,
        })
    }

    /// Starts the actors, which run until the phase ends their part.
    pub fn cast<'a>(
        &'a self,
        scope: &'a Scope<'a, '_>,
        stock_clients: &[Client],
        rng: &mut StdRng,
    ) -> Result<()> {
        let rules = Rules { paused: false, ..self.mix.draw(rng) };
        operator::set_rules(self, &mut self.queue.connect()?, rules)?;
        let seeds = (StdRng::from_rng(rng), StdRng::from_rng(rng));
        scope.spawn(move || operator::change_rules(self, rules, seeds.0));
        if self.is_redriving() {
            scope.spawn(move || operator::redrive(self, seeds.1));
        }
        let mut start = |name: String, timeout, act: Role<'a>| {
            // On a slow machine an impatient client may never succeed.
            self.idle.lock().unwrap().extend((timeout == PATIENT).then(|| name.clone()));
            let rng = StdRng::from_rng(rng);
            scope.spawn(move || act(&name, rng));
        };
        for (number, timeout) in (1..).zip([PATIENT, IMPATIENT, PATIENT, IMPATIENT]) {
            let idempotent = number > 2;
            let produce = move |name: &str, rng| producer::run(self, name, idempotent, timeout, rng);
            start(format!("producer{number}"), timeout, Box::new(produce));
        }
        for (number, timeout) in (1..).zip([PATIENT, IMPATIENT].repeat(3)) {
            start(
                format!("worker{number}"),
                timeout,
                Box::new(move |name, rng| worker::run(self, name, timeout, rng)),
            );
        }
        start("native-producer".into(), PATIENT, Box::new(move |name, rng| native::produce(self, name, rng)));
        for number in 1..=3 {
            start(
                format!("native-worker{number}"),
                PATIENT,
                Box::new(move |name, rng| native::work(self, name, rng)),
            );
        }
        for &client in stock_clients {
            let name = format!("{client:?}").to_lowercase();
            start(
                format!("{name}-producer"),
                PATIENT,
                Box::new(move |name, rng| stock::produce(self, name, client, rng)),
            );
            start(
                format!("{name}-worker"),
                PATIENT,
                Box::new(move |name, rng| stock::work(self, name, client, rng)),
            );
        }
        Ok(())
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.addresses.keys().copied()
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.lock().unwrap() = phase;
    }

    fn phase(&self) -> Phase {
        *self.phase.lock().unwrap()
    }

    pub fn idle_actors(&self) -> BTreeSet<String> {
        self.idle.lock().unwrap().clone()
    }

    fn note_success(&self, name: &str) {
        self.idle.lock().unwrap().remove(name);
    }

    pub fn note_clock_jump(&self) {
        self.clock_has_jumped.store(true, Ordering::Relaxed);
    }

    /// The last redrives come some time after the last fault.
    pub fn is_redriving(&self) -> bool {
        self.is_redriving.load(Ordering::Relaxed)
    }

    pub fn crash_workers(&self, rng: &mut StdRng) {
        self.doomed
            .lock()
            .unwrap()
            .values_mut()
            .choose_multiple(rng, 3)
            .into_iter()
            .for_each(|it| *it = true);
    }

    /// Whether the worker's present life goes on.
    fn spares(&self, name: &str) -> bool {
        self.doomed.lock().unwrap().insert(name.to_owned(), false) != Some(true) && self.phase() < Phase::Over
    }

    pub fn leader_of(&self, partition: usize) -> Option<NodeId> {
        self.nodes().find_map(|node| {
            let mut connection = self.connect(node, Duration::from_millis(300)).ok()?;
            let described =
                connection.call(0, &describe_partitions_request(&[&self.queue.topic.name])).ok()?;
            described.topics.first()?.partitions.get(partition)?.leader_id.0.try_into().ok()
        })
    }

    fn connect(&self, node: NodeId, timeout: Duration) -> Result<Connection> {
        let connection = Connection::open(self.addresses[&node])?;
        connection.set_timeout(timeout)?;
        Ok(connection)
    }

    /// Any node serves any client, so raw clients need not ask for their home.
    fn connect_anywhere(&self, timeout: Duration, rng: &mut StdRng) -> Result<(NodeId, Connection)> {
        let node = self.nodes().choose(rng).context("a cluster has nodes")?;
        Ok((node, self.connect(node, timeout)?))
    }
}

fn new_value(name: &str, number: u64, rng: &mut StdRng) -> String {
    format!("{name}-{number}{}", if rng.random_ratio(1, 200) { POISON } else { "" })
}

/// Now and then, enough for a node to put the batch into a segment.
fn padding(rng: &mut StdRng) -> Option<Bytes> {
    rng.random_ratio(1, 50).then(|| vec![rng.random(); 300_000].into())
}

fn judge(value: &str, rng: &mut StdRng) -> Verdict {
    match rng.random_range(0..100) {
        _ if value.ends_with(POISON) => Verdict::Release,
        0..8 => Verdict::Release,
        8..11 => Verdict::Reject,
        _ => Verdict::Accept,
    }
}

fn ack(verdict: Verdict) -> Ack {
    match verdict {
        Verdict::Accept => Ack::Accept,
        Verdict::Release => Ack::Release,
        Verdict::Reject => Ack::Reject,
        Verdict::Renew => Ack::Renew,
    }
}

fn error_code(error: &Error) -> Option<ResponseError> {
    error.downcast_ref().copied()
}

/// Only a refusal that proves it counts as a failure.
fn outcome_of(error: &Error) -> Outcome {
    use ResponseError::{InvalidRecordState, InvalidTimestamp, KafkaStorageError, OutOfOrderSequenceNumber};
    let timed_out = |error: &io::Error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    match error_code(error) {
        Some(InvalidRecordState | InvalidTimestamp | KafkaStorageError | OutOfOrderSequenceNumber) => {
            Outcome::Failed(format!("{error:#}"))
        }
        _ if error.downcast_ref().is_some_and(timed_out) => Outcome::GaveUp,
        _ => Outcome::Unknown(format!("{error:#}")),
    }
}
