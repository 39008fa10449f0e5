//! Rejected and exhausted records: always kept, and on request redriven or copied to a topic.

mod copies;
mod kept;
mod kills;
mod redrive;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bailee_chaos::queue::{Queue, unique};
use bailee_chaos::record::Delivery;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Ack, Member};
use bytes::Bytes;
use kafka_protocol::records::Record;

const TOPIC_NAME: &str = "errors.deadletterqueue.topic.name";
const COPY_RECORD: &str = "errors.deadletterqueue.copy.record.enable";
const TAKES_DEAD_LETTERS: &str = "errors.deadletterqueue.group.enable";

const REJECTED: &str = "Offset rejected by client.";
const EXHAUSTED: &str = "Offset delivery count exceeded the threshold.";

/// A record of a dead-letter topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Letter {
    partition: i32,
    headers: BTreeMap<String, String>,
    key: Option<Bytes>,
    value: Option<Bytes>,
}

impl Letter {
    /// The copy, in a topic of one partition, of a record that died at this delivery.
    fn of(queue: &Queue, last: &Delivery, cause: &str) -> Self {
        let headers = [
            ("topic", queue.topic.name.clone()),
            ("partition", last.record.partition.to_string()),
            ("offset", last.record.offset.to_string()),
            ("group", queue.group.clone()),
            ("delivery.count", last.count.to_string()),
            ("message", cause.to_owned()),
        ];
        let headers = headers.map(|(name, value)| (format!("__dlq.errors.{name}"), value)).into();
        Self { partition: 0, headers, key: None, value: Some(last.record.value.clone().into()) }
    }

    fn read(partition: i32, record: Record) -> Result<Self> {
        let headers = record.headers.into_iter().map(|(name, value)| {
            Ok((name.to_string(), String::from_utf8(value.context("a header is null")?.into())?))
        });
        Ok(Self { partition, headers: headers.collect::<Result<_>>()?, key: record.key, value: record.value })
    }
}

/// Tells the group to copy whole records to a topic, which does not exist yet. Returns its name.
fn name_dead_letter_topic(queue: &Queue) -> Result<String> {
    let name = unique("dlq.jobs");
    queue.connect()?.set_group(&queue.group, &[(TOPIC_NAME, &name), (COPY_RECORD, "true")])?;
    Ok(name)
}

fn create_dead_letter_topic(queue: &Queue, name: &str, partitions: i32) -> Result<()> {
    queue.connect()?.create_topic_with(name, partitions, &[(TAKES_DEAD_LETTERS, "true")]).map(drop)
}

/// Produces a record to partition 0 and rejects it. Returns the copy that is due.
fn reject_one(queue: &Queue, member: &mut Member) -> Result<Letter> {
    queue.produce(0, &[unique("poison")])?;
    let held = member.take()?;
    member.acknowledge(&held, Ack::Reject)?;
    Ok(Letter::of(queue, &held[0], REJECTED))
}

/// Waits for as many copies as are expected, and asserts that they are those, in any order.
fn assert_copies(queue: &Queue, topic: &str, expected: &[Letter]) -> Result<()> {
    let mut copies = eventually(|| {
        let mut connection = queue.connect()?;
        let (topic, mut copies) = (connection.topic(topic)?, Vec::new());
        for partition in 0..topic.partitions {
            for record in connection.read(&topic, partition, 0)? {
                copies.push(Letter::read(partition, record)?);
            }
        }
        ensure!(copies.len() >= expected.len(), "{} of {} copies came", copies.len(), expected.len());
        Ok(copies)
    })?;
    let mut expected = expected.to_vec();
    expected.sort();
    copies.sort();
    // One by one, so that a failure shows the first difference.
    copies.iter().zip(&expected).for_each(|(copy, expected)| assert_eq!(copy, expected));
    assert_eq!(copies.len(), expected.len());
    Ok(())
}
