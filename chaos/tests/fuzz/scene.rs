//! What requests are aimed at: a topic with records, a group with a member, and a group without.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_chaos::queue::{DELIVERY_LIMIT, Queue, unique};
use bailee_chaos::record::{Delivery, Stored, delivered};
use bailee_chaos::wire::{Ack, AcquireMode, Connection, Member, Topic, text};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{GroupId, TopicName};
use rand::prelude::*;

use crate::{batches, samples};

pub const PARTITIONS: i32 = 2;
const RECORDS_AT_FIRST: usize = 5;

pub struct Scene {
    pub queue: Queue,
    /// It has offsets but no member, so that an operator may change it.
    pub idle_group: String,
    /// Every request goes over its connection.
    pub member: Member,
    pub random: StdRng,
    /// A mutant's sample may itself have faults that no change to one field could give it.
    pub for_mutant: bool,
    dead_letter_topic: String,
}

impl Scene {
    /// Clears away the last scene, and fails unless the node then serves a clean produce and consume.
    pub fn replace(node: SocketAddr, seed: u64) -> Result<Self> {
        let mut connection = Connection::open(node)?;
        samples::restore_broker_settings(&mut connection)?;
        for name in connection.metadata()?.topics.into_iter().filter_map(|topic| topic.name) {
            connection.delete_topic(&name)?;
        }

        let queue = Queue::create(node, PARTITIONS)?;
        let (stored, mut member) = (queue.fill(RECORDS_AT_FIRST)?, queue.join()?);
        let accepted = member.accept(stored.len())?;
        ensure!(accepted == delivered(&stored, 1), "{stored:?} came back as {accepted:?}");

        let idle = Queue::open(node, &queue.topic.name)?;
        let mut leaver = idle.join()?;
        leaver.take()?;
        leaver.close(&[])?;
        leaver.leave()?;

        // Copying dead letters makes the node open the batches that it let in.
        let dead_letter_topic = unique("dlq.topic");
        connection.create_topic_with(
            &dead_letter_topic,
            1,
            &[("errors.deadletterqueue.group.enable", "true")],
        )?;
        queue.set(DELIVERY_LIMIT, "2")?;
        queue.set("errors.deadletterqueue.topic.name", &dead_letter_topic)?;
        queue.set("errors.deadletterqueue.copy.record.enable", "true")?;
        let random = StdRng::seed_from_u64(seed);
        Ok(Self { queue, idle_group: idle.group, member, random, for_mutant: false, dead_letter_topic })
    }

    pub fn topic(&self) -> &Topic {
        &self.queue.topic
    }

    pub fn topic_name(&self) -> TopicName {
        text(&self.topic().name)
    }

    pub fn partition(&mut self) -> i32 {
        self.random.random_range(0..PARTITIONS)
    }

    pub fn either_group(&mut self) -> GroupId {
        text(if self.random.random() { &self.queue.group } else { &self.idle_group })
    }

    pub fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("there is a choice").clone()
    }

    /// All that the node knows by name.
    pub fn names(&self) -> [String; 5] {
        [&self.topic().name, &self.dead_letter_topic, &self.queue.group, &self.idle_group, &self.member.id]
            .map(String::clone)
    }

    /// `item` once or, for a mutant, now and then never or several times.
    pub fn list<T: Clone>(&mut self, item: T) -> Vec<T> {
        let is_odd = self.for_mutant && self.random.random_ratio(1, 8);
        let count = if is_odd { self.one_of(&[0, 2, 2, 9]) } else { 1 };
        vec![item; count]
    }

    /// Puts each of `items` through [`Self::list`].
    pub fn relist<T: Clone>(&mut self, items: &mut Vec<T>) {
        *items = items.drain(..).flat_map(|item| self.list(item)).collect();
    }

    /// An offset that every partition has had from the start.
    pub fn early_offset(&mut self) -> i64 {
        self.random.random_range(0..RECORDS_AT_FIRST as i64)
    }

    pub fn produce(&mut self) -> Result<()> {
        let (partition, batch) = (self.partition(), batches::sound(&mut self.random, None)?);
        unless_refused(self.member.connection.produce(&self.queue.topic, partition, batch)).map(drop)
    }

    /// Opens the member's session in `group` afresh, and returns what it then holds, without values.
    pub fn hold(&mut self, group: &GroupId) -> Result<Vec<Delivery>> {
        self.produce()?;
        self.member.session_epoch = 0;
        self.member.mode = self.one_of(&[AcquireMode::BatchOptimized, AcquireMode::RecordLimit]);
        self.member.max_records = self.one_of(&[3, 500]);
        let open =
            self.member.fetch_request(&[], Ack::Accept, Duration::ZERO).with_group_id(Some(group.clone()));
        let response = unless_refused(self.member.send_fetch(&open))?.unwrap_or_default();
        let mut held = Vec::new();
        for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
            for range in &data.acquired_records {
                held.extend((range.first_offset..=range.last_offset).map(|offset| Delivery {
                    record: Stored { partition: data.partition_index, offset, value: String::new() },
                    count: range.delivery_count,
                }));
            }
        }
        Ok(held)
    }
}

/// While a sample is prepared a refusal is no failure: an earlier mutant may have spoilt the scene.
pub fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<ResponseError>() => Ok(None),
        outcome => outcome.map(Some),
    }
}
