//! A producer on the raw wire. An idempotent one repeats a batch until it is stored; a plain one
//! never repeats. Either way a value may be stored only once. The plain ones give records keys and
//! delivery times.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use bailee_chaos::wire::Connection;
use bailee_chaos::wire::batch::{self, NewRecord, Sequence};
use bailee_rig::NodeId;
use bytes::Bytes;
use kafka_protocol::records::Record;
use rand::prelude::*;

use super::{BACKOFF, PARTITIONS, Phase, Stage, new_value, outcome_of, padding};
use crate::features::Feature;
use crate::history::{Call, Fact, Mark, Outcome};

const KEYS: u32 = 3;

struct Producer<'a> {
    stage: &'a Stage,
    name: &'a str,
    timeout: Duration,
    rng: StdRng,
    home: Option<(NodeId, Connection)>,
}

pub fn run(stage: &Stage, name: &str, idempotent: bool, timeout: Duration, rng: StdRng) {
    let mut producer = Producer { stage, name, timeout, rng, home: None };
    let identity =
        idempotent.then(|| producer.insist(|it| it.call(|_, home| home.init_producer()))).flatten();
    let (mut sent, mut sequences) = (0.., [0; PARTITIONS as usize]);
    while stage.phase() == Phase::Producing {
        let rng = &mut producer.rng;
        sleep(Duration::from_millis(rng.random_range(0..150)));
        let partition = rng.random_range(0..PARTITIONS);
        let size = if rng.random_bool(0.1) { rng.random_range(2..20) } else { 1 };
        let values: Vec<_> = sent.by_ref().take(size).map(|number| new_value(name, number, rng)).collect();
        let next = &mut sequences[partition as usize];
        match identity.map(|identity: Sequence| batch::sequenced(identity.at(*next), &values)) {
            Some(batch) => drop(producer.insist(|it| it.send(partition, &values, batch.clone()))),
            None => {
                let mut records: Vec<_> =
                    values.iter().map(|value| Record::from(&mark(stage, value, rng))).collect();
                records[0].headers.extend(padding(rng).map(|padding| ("padding".into(), Some(padding))));
                drop(producer.send(partition, &values, batch::of(records)));
            }
        }
        *next += size as i32;
    }
}

/// Most records get a key. Some ask for a time, which may be past.
fn mark(stage: &Stage, value: &str, rng: &mut StdRng) -> NewRecord {
    let key = rng.random_ratio(3, 4).then(|| format!("key{}", rng.random_range(0..KEYS)));
    let is_timed = stage.mix.has(Feature::DeliverAt) && rng.random_ratio(1, 4);
    let wait_ms = is_timed.then(|| rng.random_range(-500..3000));
    // In this order, the history's time is not the later of the two.
    let due = wait_ms.map(|ms: i64| stage.history.now().saturating_add_signed(ms * 1000));
    let deliver_at_ms = wait_ms.map(|ms| batch::now_ms().saturating_add_signed(ms));
    stage.history.record(Fact::Marked { value: value.into(), mark: Mark { key: key.clone(), due } });
    NewRecord { key, value: value.into(), deliver_at_ms }
}

impl Producer<'_> {
    fn insist<T>(&mut self, attempt: impl Fn(&mut Self) -> Result<T>) -> Option<T> {
        let stage = self.stage;
        let turns = std::iter::repeat(()).take_while(|()| stage.phase() == Phase::Producing);
        turns.filter_map(|()| attempt(self).ok()).next()
    }

    fn send(&mut self, partition: i32, values: &[String], batch: Bytes) -> Result<()> {
        let (stage, name) = (self.stage, self.name);
        self.call(|node, home| {
            let id =
                stage.history.invoke(name, Some(node), Call::Produce { partition, values: values.into() });
            let stored = home.produce(&stage.queue.topic, partition, batch);
            let outcome =
                stored.as_ref().map_or_else(outcome_of, |&first_offset| Outcome::Stored { first_offset });
            stage.history.complete(id, outcome);
            stored.map(|_| stage.note_success(name))
        })
    }

    /// After any error, the next call goes to a node chosen afresh.
    fn call<T>(&mut self, request: impl FnOnce(NodeId, &mut Connection) -> Result<T>) -> Result<T> {
        let home =
            self.home.take().map_or_else(|| self.stage.connect_anywhere(self.timeout, &mut self.rng), Ok);
        let answer = home.and_then(|(node, mut connection)| {
            request(node, &mut connection).inspect(|_| self.home = Some((node, connection)))
        });
        answer.inspect_err(|_| sleep(BACKOFF))
    }
}
