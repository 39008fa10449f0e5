//! A producer and workers that lose acknowledgements as stock clients do, and an administrator.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bailee_batch::{Builder, Header, Record};
use bailee_broker::{
    Client, Fetch, Landmark, NewBatch, NewTopic, PartitionRef, ReadRequest, Resource, ShareRequest, TopicRef,
};
use bailee_proto::{
    Ack, AckRange, Budget, Heartbeat, PartitionAcks, PartitionId, Reason, Refusal, Subscription,
};
use rand::seq::IndexedRandom;
use tokio::time::sleep;

use crate::features::{Features, is_withheld, setting};
use crate::history::{Delivery, History, Place, Sent, Stored, Value, WorkerId, now_ms};
use crate::machine::{EPOCH_MS, Line, Machine};
use crate::operator::list_dead;

pub const LOCK_MS: u64 = 4000;
pub const DELIVERY_LIMIT: u32 = 4;
pub const WORKERS: u64 = 4;
/// One more than a coordinator takes in a run.
const PARTITIONS: u32 = 9;
pub const GROUP: &str = "workers";
pub const JOBS: &str = "jobs";
const DEAD: &str = "dlq.jobs";
const HEARTBEAT_MS: u64 = 500;
const DELIVER_AT: &str = "bailee-deliver-at";
const KEYS: u8 = 3;

#[derive(Default)]
pub struct World {
    pub machines: Vec<Rc<Machine>>,
    pub features: Features,
    pub history: RefCell<History>,
    /// No more records are produced, and workers accept all that they get.
    pub calm: Cell<bool>,
    pub last_id: Cell<u32>,
}

impl World {
    /// Any node, as behind a load balancer.
    pub async fn connect(&self) -> Line {
        loop {
            pause(1..40).await;
            if let Some(line) = self.machines.choose(&mut rand::rng()).and_then(|machine| machine.connect()) {
                return line;
            }
        }
    }

    fn new_id(&self) -> u32 {
        self.last_id.replace(self.last_id.get() + 1)
    }
}

pub async fn pause(ms: std::ops::Range<u64>) {
    sleep(Duration::from_millis(rand::random_range(ms))).await;
}

fn partition(topic: &'static str, index: u32) -> PartitionRef<'static> {
    PartitionRef { topic: TopicRef::Name(topic), index }
}

pub async fn create_queue(client: &Client) -> Result<(), Refusal> {
    let change = |(name, value): (&str, String)| setting(name, value);
    let changes = [
        ("share.auto.offset.reset", "earliest".into()),
        ("share.record.lock.duration.ms", LOCK_MS.to_string()),
        ("share.delivery.count.limit", DELIVERY_LIMIT.to_string()),
        ("errors.deadletterqueue.topic.name", DEAD.into()),
        ("errors.deadletterqueue.copy.record.enable", "true".into()),
    ];
    client.broker().alter_settings(Resource::Group(GROUP), changes.map(change).into(), false).await?;
    let jobs = NewTopic { name: JOBS.into(), partitions: Some(PARTITIONS), ..NewTopic::default() };
    let settings = [("errors.deadletterqueue.group.enable", "true"), ("retention.ms", "-1")];
    let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
    for topic in [jobs, NewTopic { name: DEAD.into(), settings, ..NewTopic::default() }] {
        client.broker().create_topic(topic, false).await?;
    }
    // Or retention would have no group to wait for.
    client.heartbeat(heartbeat("first", 0)).await?;
    client.heartbeat(heartbeat("first", -1)).await.map(drop)
}

fn heartbeat(member: &str, epoch: i32) -> Heartbeat {
    let subscription = (epoch == 0).then(|| Subscription { topics: vec![JOBS.into()] });
    Heartbeat { group: GROUP.into(), member: member.into(), epoch, subscription, ..Heartbeat::default() }
}

/// Sends each batch once, so an unconfirmed one is stored once or not at all.
pub async fn produce(world: Rc<World>) {
    while !world.calm.get() {
        let (line, index) = (world.connect().await, rand::random_range(0..PARTITIONS));
        let values: Vec<Value> = (0..rand::random_range(1..5)).map(|_| world.new_id().into()).collect();
        let mut batch = Builder::new(0);
        values.iter().for_each(|&value| push(&world, &mut batch, value));
        let batch = NewBatch { partition: partition(JOBS, index), data: batch.finish() };
        let send = async |client: &Client| {
            client.broker().produce(vec![batch], Duration::ZERO).await.await.remove(0)
        };
        if let Some(Ok(first)) = line.call(send).await {
            world
                .history
                .borrow_mut()
                .confirmed
                .extend(values.into_iter().zip((first..).map(|at| (index, at))));
        }
        pause(0..200).await;
    }
}

/// Most records have a key. Some ask for a time, which may be past.
fn push(world: &World, batch: &mut Builder, value: Value) {
    let key = rand::random_ratio(3, 4).then(|| rand::random_range(0..KEYS));
    let is_timed = world.features.timed && rand::random_ratio(1, 4);
    let due = is_timed.then(|| (now_ms() + rand::random_range(0..3000)).saturating_sub(500));
    world.history.borrow_mut().sent.insert(value, Sent { at: now_ms(), key, due });
    let time = due.filter(|_| !is_withheld(DELIVER_AT)).map(|due| (EPOCH_MS + due).to_string());
    let header = time.as_ref().map(|time| Header { key: DELIVER_AT, value: Some(time.as_bytes()) });
    let key = key.as_ref().map(std::slice::from_ref);
    assert!(batch.try_push(key, Some(&value.to_be_bytes()), header.as_slice(), usize::MAX));
}

/// One life after another.
pub async fn work(world: Rc<World>) {
    loop {
        let (id, line) = (world.new_id(), world.connect().await);
        let worker = Worker {
            world: world.clone(),
            id,
            born_at: now_ms(),
            line,
            left: Vec::new(),
            assigned: Vec::new(),
            epochs: (0, 0),
            has_restarted: false,
            heartbeat_due: 0,
            unsettled: Vec::new(),
            last_served: BTreeMap::new(),
        };
        worker.live().await;
    }
}

struct Worker {
    world: Rc<World>,
    id: WorkerId,
    born_at: u64,
    line: Line,
    /// Kept open, since hanging up would show the worker as gone.
    left: Vec<Line>,
    assigned: Vec<PartitionId>,
    /// Of the member and of its session.
    epochs: (i32, i32),
    has_restarted: bool,
    heartbeat_due: u64,
    unsettled: Vec<(PartitionId, u64, Ack)>,
    /// When it last asked for records of each partition, and got some.
    last_served: BTreeMap<u32, u64>,
}

impl Worker {
    async fn live(mut self) {
        while self.world.calm.get() || !rand::random_ratio(1, 60) {
            self.heartbeat().await;
            let fetches = self.epochs.1 == 0 || self.unsettled.is_empty() || rand::random();
            if !self.assigned.is_empty() && self.exchange(fetches).await {
                let is_long = !self.world.calm.get() && rand::random_ratio(1, 12);
                let done_at = now_ms() + rand::random_range(0..if is_long { 5000 } else { 100 });
                while now_ms() < done_at {
                    pause(10..50).await;
                    self.heartbeat().await;
                }
            }
            pause(1..20).await;
        }
        let mut history = self.world.history.borrow_mut();
        history.upsets.push(now_ms());
        for fate in history.records.values_mut() {
            fate.given_up.entry(self.id).or_insert(now_ms());
        }
    }

    async fn call<T: 'static>(&mut self, request: impl AsyncFnOnce(&Client) -> T + 'static) -> Option<T> {
        if self.line.is_closed() {
            self.move_on().await;
        }
        self.line.call(request).await
    }

    async fn move_on(&mut self) {
        self.left.push(std::mem::replace(&mut self.line, self.world.connect().await));
    }

    async fn heartbeat(&mut self) {
        if now_ms() < self.heartbeat_due {
            return;
        }
        let heartbeat = heartbeat(&self.id.to_string(), self.epochs.0);
        match self.call(async |client| client.heartbeat(heartbeat).await).await {
            Some(Ok(standing)) => {
                (self.epochs.0, self.heartbeat_due) = (standing.epoch, now_ms() + HEARTBEAT_MS);
                self.assigned = standing.assignment.map_or(self.assigned.clone(), |it| it.iter().collect());
            }
            _ => self.epochs.0 = 0,
        }
    }

    /// Acknowledges what it has, and fetches if told to. Says whether that brought records.
    async fn exchange(&mut self, fetches: bool) -> bool {
        let epoch = self.epochs.1;
        // Stock clients drop their acknowledgements with their session.
        let acks: Vec<_> = self.unsettled.drain(..).filter(|_| epoch != 0).collect();
        let request = self.request(&acks, fetches);
        let asked_at = now_ms();
        for &(partition, offset, ack) in &acks {
            let mut history = self.world.history.borrow_mut();
            let fate = history.records.entry((partition.index, offset)).or_default();
            fate.accept_sent |= ack == Ack::Accept;
            if ack != Ack::Release {
                fate.first_verdict_at.get_or_insert(asked_at);
            }
            if ack != Ack::Accept {
                fate.given_up.entry(self.id).or_insert(asked_at);
            }
        }
        let Some(Ok(response)) = self.call(async |client| client.share(request).await).await else {
            (self.epochs.1, self.has_restarted) = (0, true);
            self.world.history.borrow_mut().upsets.push(now_ms());
            return false;
        };
        self.epochs.1 += 1;
        let has_moved = response.refused_fetches.iter().any(|it| it.refusal.reason() == Reason::Moved);
        if has_moved || rand::random_ratio(1, 40) {
            self.move_on().await;
        }

        let mut history = self.world.history.borrow_mut();
        for (partition, offset, ack) in acks {
            if ack == Ack::Accept && !response.refused_acks.iter().any(|it| it.partition == partition) {
                history
                    .records
                    .entry((partition.index, offset))
                    .or_default()
                    .accept_confirmed_at
                    .get_or_insert(now_ms());
            }
        }
        for delivery in &response.deliveries {
            let mut values = BTreeMap::new();
            let last_served = self.last_served.insert(delivery.partition.index, asked_at);
            visit_records(&delivery.batches, |offset, record| values.extend([(offset, value_of(&record))]));
            for (offset, count) in
                delivery.ranges.iter().flat_map(|it| it.offsets().map(|at| (at, it.delivery_count)))
            {
                let received = Delivery {
                    count,
                    worker: self.id,
                    value: values[&offset],
                    asked_at,
                    received_at: now_ms(),
                    granted_after: last_served.filter(|_| count == 1).unwrap_or(self.born_at),
                    after_restart: self.has_restarted,
                };
                history
                    .records
                    .entry((delivery.partition.index, offset))
                    .or_default()
                    .deliveries
                    .push(received);
                let verdicts = [(Ack::Accept, 14), (Ack::Release, 5), (Ack::Reject, 1)];
                let verdict = verdicts.choose_weighted(&mut rand::rng(), |&(_, weight)| weight).unwrap().0;
                self.unsettled.push((
                    delivery.partition,
                    offset,
                    if self.world.calm.get() { Ack::Accept } else { verdict },
                ));
            }
        }
        !response.deliveries.is_empty()
    }

    fn request(&self, acks: &[(PartitionId, u64, Ack)], fetches: bool) -> ShareRequest {
        let acks = acks.chunk_by(|a, b| a.0 == b.0).map(|acks| PartitionAcks {
            partition: acks[0].0,
            ranges: acks
                .iter()
                .map(|&(_, at, ack)| AckRange { first: at, end: at + 1, ack: ack.into() })
                .collect(),
        });
        let records = rand::random_range(1..8);
        let fetch = fetches.then(|| Fetch {
            add: self.assigned.clone(),
            forget: Vec::new(),
            budget: Budget {
                records,
                bytes: u32::MAX,
                exact: rand::random(),
                cohort_records: records,
                ..Budget::default()
            },
            min_bytes: 1,
            wait: Duration::from_millis(HEARTBEAT_MS),
        });
        ShareRequest {
            group: GROUP.into(),
            member: self.id.to_string(),
            epoch: self.epochs.1,
            acks: acks.collect(),
            fetch,
        }
    }
}

/// What this node's replicas hold, once the group has finished every record.
pub async fn read_if_drained(client: &Client) -> Result<Option<Stored>, Refusal> {
    let (broker, mut stored) = (client.broker(), Stored::default());
    broker.catch_up().await?;
    let progress = broker.progress(GROUP, |_| true).await?.remove(0).partitions;
    for (topic, index) in (0..PARTITIONS).map(|index| (JOBS, index)).chain([(DEAD, 0)]) {
        let partition = partition(topic, index);
        let offset =
            broker.find_offsets(&[(partition, Landmark::Start)]).await.remove(0)?.map_or(0, |it| it.offset);
        let read = [ReadRequest { partition, offset, max_bytes: u32::MAX }];
        let log = broker.read(&read, u32::MAX, Duration::ZERO).await.remove(0)?;
        if topic == DEAD {
            visit_records(&log.batches, |_, record| stored.dead.push(dead_letter(&record)));
        } else if progress[&index].map_or(log.end_offset, |progress| progress.lag) > 0 {
            return Ok(None);
        } else {
            visit_records(&log.batches, |offset, record| {
                stored.log.extend([((index, offset), value_of(&record))])
            });
            stored.starts.push(offset);
            stored.ends.push(log.end_offset);
        }
    }
    Ok(Some(Stored { listed: list_dead(client).await?, ..stored }))
}

fn dead_letter(record: &Record) -> (Place, Option<Value>, u32) {
    let number = |name: &str| -> u64 {
        let header =
            record.headers.iter().find(|header| header.key.strip_prefix("__dlq.errors.") == Some(name));
        str::from_utf8(header.unwrap().value.unwrap()).unwrap().parse().unwrap()
    };
    let value = record.value.map(|_| value_of(record));
    ((number("partition") as u32, number("offset")), value, number("delivery.count") as u32)
}

fn value_of(record: &Record) -> Value {
    Value::from_be_bytes(record.value.expect("a record has lost its value").try_into().unwrap())
}

/// Each batch begins with its base offset and the length of the rest.
fn visit_records(mut batches: &[u8], mut visit: impl FnMut(u64, Record)) {
    while let Some((base, rest)) = batches.split_first_chunk() {
        let (batch, base) = (
            batches.split_at(12 + u32::from_be_bytes(*rest.first_chunk().unwrap()) as usize),
            u64::from_be_bytes(*base),
        );
        let each = |record: Record| {
            visit(base + u64::from(record.offset_delta), record);
            ControlFlow::Continue(())
        };
        bailee_batch::read_records(batch.0, each).unwrap();
        batches = batch.1;
    }
}
