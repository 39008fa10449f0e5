//! Reading the healed cluster's whole state, as any client could.

use std::collections::BTreeMap;
use std::thread;

use anyhow::{Context, Result};
use bailee_chaos::dead_letters::DeadLetters;
use bailee_chaos::wire::{Connection, Topic};
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::Record;

use super::{DEAD_LETTER_TOPIC, PARTITIONS, PATIENT, Stage, error_code};
use crate::history::{Delivery, Letter, Observation};

pub fn observe(stage: &Stage) -> Observation {
    let mut seen = Observation { began: stage.history.now(), ..Observation::default() };
    let (queue, connect) = (&stage.queue, |node| stage.connect(node, PATIENT));
    // In this order, each read covers the records that the one before it speaks of.
    match each_partition(|partition| Ok(queue.progress(partition)?.start)) {
        Ok(starts) => seen.starts = starts,
        Err(error) => seen.errors.push(format!("the group's offsets: {error:#}")),
    }
    match connect(1).and_then(|mut node| letters(&mut node)) {
        Ok(letters) => seen.letters = letters,
        Err(error) => seen.errors.push(format!("the dead-letter topic: {error:#}")),
    }
    match listed(stage) {
        Ok(listed) => seen.listed = Some(listed),
        Err(error) => seen.errors.push(format!("the list of dead letters: {error:#}")),
    }
    for node in stage.nodes() {
        match each_partition(|partition| log(&mut connect(node)?, &queue.topic, partition)) {
            Ok(logs) => drop(seen.replicas.insert(node, logs)),
            Err(error) => seen.errors.push(format!("the topic at node {node}: {error:#}")),
        }
    }
    seen
}

/// All at once, since each read waits for a round between nodes.
fn each_partition<T: Send>(read: impl Fn(i32) -> Result<T> + Copy + Send) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let reads: Vec<_> = (0..PARTITIONS).map(|partition| scope.spawn(move || read(partition))).collect();
        reads.into_iter().map(|read| read.join().expect("a read does not panic")).collect()
    })
}

fn log(node: &mut Connection, topic: &Topic, partition: i32) -> Result<BTreeMap<i64, String>> {
    match node.read(topic, partition, 0) {
        // That is an answer too: the records are gone.
        Err(error) if error_code(&error) == Some(ResponseError::UnknownTopicOrPartition) => Ok([].into()),
        records => Ok(records?.iter().map(|record| (record.offset, text(&record.value))).collect()),
    }
}

fn listed(stage: &Stage) -> Result<Vec<(i32, i64, i16)>> {
    let dead = DeadLetters::connect(stage.apis[0])?.list(&stage.queue.group)?.into_iter();
    Ok(dead.flat_map(|dead| dead.offsets.map(move |offset| (dead.partition, offset, dead.count))).collect())
}

fn letters(node: &mut Connection) -> Result<Vec<Letter>> {
    let topic = node.topic(DEAD_LETTER_TOPIC)?;
    node.read(&topic, 0, 0)?.iter().map(letter).collect()
}

fn letter(record: &Record) -> Result<Letter> {
    let header = |name: &str| {
        let value = record.headers.get(&StrBytes::from_string(format!("__dlq.errors.{name}")));
        value.map(text).with_context(|| format!("a dead letter lacks its {name}"))
    };
    let last = Delivery {
        partition: header("partition")?.parse()?,
        offset: header("offset")?.parse()?,
        count: header("delivery.count")?.parse()?,
        value: text(&record.value),
    };
    Ok(Letter { last, cause: header("message")? })
}

fn text(bytes: &Option<Bytes>) -> String {
    String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into_owned()
}
