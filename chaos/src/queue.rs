//! The fixture of most tests: a new topic with a new share group, reached through one node.

use std::net::SocketAddr;
use std::ops::Range;

use anyhow::Result;
use kafka_protocol::records::Record;
use uuid::Uuid;

use crate::record::{Delivery, Stored, records};
use crate::wait::eventually;
use crate::wire::groups::Progress;
use crate::wire::{Connection, Member, Resource, Topic, batch};

pub const OFFSET_RESET: &str = "share.auto.offset.reset";
pub const LOCK_DURATION: &str = "share.record.lock.duration.ms";
pub const DELIVERY_LIMIT: &str = "share.delivery.count.limit";
pub const HEARTBEAT_INTERVAL: &str = "share.heartbeat.interval.ms";
pub const LOCK_CAP: &str = "share.partition.max.record.locks";
pub const FAIR_GRANTS: &str = "bailee.fair.grants";
pub const BACKOFF: &str = "bailee.retry.backoff.ms";
pub const BACKOFF_MAX: &str = "bailee.retry.backoff.max.ms";
pub const DELAY: &str = "bailee.delivery.delay.ms";
pub const ORDERING: &str = "bailee.ordering";
pub const PAUSED: &str = "bailee.paused";
pub const RATE_LIMIT: &str = "bailee.rate.limit";

/// Outlasts [`PATIENCE`](crate::wait::PATIENCE), so that no test passes thanks to an expired lock.
pub const LONG_LOCK: &str = "60000";

/// Appended to find a partition's end, which share groups cannot ask for.
const END_MARKER: &str = "<end>";

/// A name that no other test uses, even on a broker they share.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", Uuid::new_v4().simple())
}

fn stored_at(partition: i32, first: i64, values: &[impl AsRef<str>]) -> Vec<Stored> {
    let values = values.iter().map(|value| value.as_ref().to_owned());
    (first..).zip(values).map(|(offset, value)| Stored { partition, offset, value }).collect()
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub node: SocketAddr,
    pub topic: Topic,
    pub group: String,
}

impl Queue {
    /// A new topic, and a group that starts at its beginning.
    pub fn create(node: SocketAddr, partitions: i32) -> Result<Self> {
        let topic = Connection::open(node)?.create_topic(&unique("topic"), partitions)?;
        // Kafka confirms a topic before its brokers know it.
        eventually(|| Self::open(node, &topic.name))
    }

    /// An existing topic, and a new group that starts at its beginning and locks for long.
    pub fn open(node: SocketAddr, topic: &str) -> Result<Self> {
        let topic = Connection::open(node)?.topic(topic)?;
        let queue = Self { node, topic, group: unique("group") };
        queue
            .connect()?
            .set_group(&queue.group, &[(OFFSET_RESET, "earliest"), (LOCK_DURATION, LONG_LOCK)])?;
        Ok(queue)
    }

    /// The same topic and group through another node.
    pub fn via(&self, node: SocketAddr) -> Self {
        Self { node, ..self.clone() }
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.node)
    }

    /// Changes a setting of the group.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.connect()?.set_group(&self.group, &[(name, value)])
    }

    /// Changes a setting of the topic.
    pub fn set_topic(&self, name: &str, value: &str) -> Result<()> {
        self.connect()?.set(Resource::Topic(&self.topic.name), &[(name, value)])
    }

    /// Where the group stands in a partition.
    pub fn progress(&self, partition: i32) -> Result<Progress> {
        self.connect()?.progress(&self.group, &self.topic, partition)
    }

    /// The offsets that a partition still has.
    pub fn offsets(&self, partition: i32) -> Result<Range<i64>> {
        self.connect()?.offsets(&self.topic, partition)
    }

    /// Appends `values` as one batch.
    pub fn produce(&self, partition: i32, values: &[impl AsRef<str>]) -> Result<Vec<Stored>> {
        let first = self.connect()?.produce(&self.topic, partition, batch::plain(values))?;
        Ok(stored_at(partition, first, values))
    }

    /// Appends one batch of records with keys or headers.
    pub fn produce_records(
        &self,
        partition: i32,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Vec<Stored>> {
        let records = Vec::from_iter(records);
        let values = records.iter().map(|record| record.value.clone().unwrap_or_default());
        let values = values.map(|value| String::from_utf8(value.into())).collect::<Result<Vec<_>, _>>()?;
        let first = self.connect()?.produce(&self.topic, partition, batch::of(records))?;
        Ok(stored_at(partition, first, &values))
    }

    /// Appends `value` exactly once, however often the cluster fails to answer.
    pub fn produce_insistently(&self, partition: i32, value: &str) -> Result<Stored> {
        let batch = batch::sequenced(eventually(|| self.connect()?.init_producer())?, &[value]);
        let offset = eventually(|| self.connect()?.produce(&self.topic, partition, batch.clone()))?;
        Ok(Stored { partition, offset, value: value.to_owned() })
    }

    /// Appends one batch of `count` distinct values to every partition.
    pub fn fill(&self, count: usize) -> Result<Vec<Stored>> {
        self.produce_to_each(|| (0..count).map(|_| unique("value")).collect())
    }

    fn produce_to_each(&self, values: impl Fn() -> Vec<String>) -> Result<Vec<Stored>> {
        let values: Vec<_> = (0..self.topic.partitions).map(|_| values()).collect();
        let batches = values.iter().map(|values| batch::plain(values));
        let firsts = self.connect()?.produce_to_each(&self.topic, batches)?;
        let partitions = (0..).zip(firsts).zip(&values);
        Ok(partitions.flat_map(|((partition, first), values)| stored_at(partition, first, values)).collect())
    }

    /// A member that has not joined yet.
    pub fn stranger(&self) -> Result<Member> {
        Member::new(self.node, &self.group, &self.topic)
    }

    pub fn join(&self) -> Result<Member> {
        let mut member = self.stranger()?;
        member.join()?;
        Ok(member)
    }

    /// Waits out any election that this queue depends on. It leaves markers, which only
    /// [`Self::drain`] and its callers hide.
    pub fn await_leaders(&self) -> Result<()> {
        eventually(|| Self::open(self.node, &self.topic.name)?.mark_ends().map(drop))
    }

    fn mark_ends(&self) -> Result<Vec<Stored>> {
        self.produce_to_each(|| vec![END_MARKER.to_owned()])
    }

    /// Accepts, as `member`, every record that the group can deliver now.
    ///
    /// Delivery starts at the lowest available offset, so once a partition's marker has come, an
    /// absent record is known to be absent and not merely late.
    pub fn drain(&self, member: &mut Member) -> Result<Vec<Delivery>> {
        let markers = self.mark_ends()?;
        let mut accepted = member.accept_until(|accepted| {
            markers.iter().all(|marker| accepted.iter().any(|delivery| delivery.record == *marker))
        })?;
        accepted.retain(|delivery| delivery.record.value != END_MARKER);
        Ok(accepted)
    }

    /// What the group would still deliver to a new member.
    pub fn remaining(&self) -> Result<Vec<Delivery>> {
        self.drain(&mut self.join()?)
    }

    /// Every record of the topic, in order, read by a group of its own.
    pub fn read_back(&self) -> Result<Vec<Stored>> {
        Ok(records(&Self::open(self.node, &self.topic.name)?.remaining()?))
    }
}
