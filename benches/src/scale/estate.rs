//! Builds the topics and groups, and gives every share-partition some progress and some lag.

use std::net::SocketAddr;
use std::time::Duration;
use std::{iter, mem};

use anyhow::{Result, ensure};
use bailee_chaos::queue::OFFSET_RESET;
use bailee_chaos::wait::until;
use bailee_chaos::wire::{Ack, Connection, Member, Topic, batch, check, text};
use bailee_rig::Cluster;
use kafka_protocol::messages::ShareFetchResponse;
use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kafka_protocol::messages::share_fetch_response::{AcquiredRecords, PartitionData};

const PARTITIONS_PER_TOPIC: usize = 10;
/// Each partition has two batches of this many records, and its groups have accepted the first.
pub const BATCH_RECORDS: usize = 10;
const RECORD_BYTES: usize = 100;
/// There is a group for every so many topics, and it reads one in so many.
const TOPICS_PER_GROUP: usize = 10;
const POLL: Duration = Duration::from_millis(10);

pub struct Estate {
    pub topics: Vec<Topic>,
    pub groups: Vec<Group>,
}

pub struct Group {
    pub name: String,
    home: SocketAddr,
    topics: Vec<Topic>,
}

impl Estate {
    pub fn build(cluster: &Cluster, topics: usize) -> Result<Self> {
        let mut connection = Connection::open(cluster.node(1).address())?;
        eprintln!("  creating {topics} topics");
        let create =
            |index| connection.create_topic(&format!("topic-{index:05}"), PARTITIONS_PER_TOPIC as i32);
        let topics = (0..topics).map(create).collect::<Result<Vec<_>>>()?;

        let homes: Vec<_> = cluster.nodes().map(|node| node.address()).collect();
        let group = |index: usize| Group {
            name: format!("group-{index:04}"),
            home: homes[index % homes.len()],
            topics: topics.iter().skip(index % TOPICS_PER_GROUP).step_by(TOPICS_PER_GROUP).cloned().collect(),
        };
        let groups: Vec<_> = (0..topics.len() / TOPICS_PER_GROUP).map(group).collect();

        eprintln!("  producing, and consuming as {} groups", groups.len());
        topics.iter().try_for_each(|topic| fill(&mut connection, topic))?;
        for group in &groups {
            connection.set_group(&group.name, &[(OFFSET_RESET, "earliest")])?;
            group.accept_a_batch_of_each_partition()?;
        }
        topics.iter().try_for_each(|topic| fill(&mut connection, topic))?;
        Ok(Self { topics, groups })
    }

    pub fn partitions(&self) -> usize {
        self.topics.len() * PARTITIONS_PER_TOPIC
    }
}

/// Appends a batch to every partition.
fn fill(connection: &mut Connection, topic: &Topic) -> Result<()> {
    let batch = batch::plain(&vec!["x".repeat(RECORD_BYTES); BATCH_RECORDS]);
    connection.produce_to_each(topic, iter::repeat_n(batch, PARTITIONS_PER_TOPIC)).map(drop)
}

impl Group {
    pub fn partitions(&self) -> usize {
        self.topics.len() * PARTITIONS_PER_TOPIC
    }

    pub fn join(&self) -> Result<Member> {
        let mut member = Member::new(self.home, &self.name, &self.topics[0])?;
        let names = self.topics.iter().map(|topic| text(&topic.name)).collect();
        let request = member.heartbeat_request().with_subscribed_topic_names(Some(names));
        let response = member.connection.call(1, &request)?;
        check(response.error_code)?;
        member.member_epoch = response.member_epoch;
        Ok(member)
    }

    fn accept_a_batch_of_each_partition(&self) -> Result<()> {
        let mut member = self.join()?;
        let mut wanted = self.partitions() * BATCH_RECORDS;
        member.max_records = wanted as i32;
        let whole = |topic: &Topic| {
            let partitions =
                (0..topic.partitions).map(|index| FetchPartition::default().with_partition_index(index));
            FetchTopic::default().with_topic_id(topic.id).with_partitions(partitions.collect())
        };
        let mut topics = self.topics.iter().map(whole).collect();
        until("every partition's records", || {
            let was_done = wanted == 0;
            let request = member.fetch_request(&[], Ack::Accept, POLL).with_topics(mem::take(&mut topics));
            let response = member.send_fetch(&request)?;
            for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
                check(data.error_code).and(check(data.acknowledge_error_code))?;
                for range in &data.acquired_records {
                    ensure!(range.delivery_count == 1, "{} got {range:?} again", self.name);
                    wanted -= (range.last_offset - range.first_offset + 1) as usize;
                }
            }
            topics = acceptance(&response);
            Ok(was_done.then_some(()))
        })?;
        member.close(&[])?;
        member.leave()
    }
}

/// The part of a fetch that accepts all that `response` delivered.
fn acceptance(response: &ShareFetchResponse) -> Vec<FetchTopic> {
    let range = |range: &AcquiredRecords| {
        AcknowledgementBatch::default()
            .with_first_offset(range.first_offset)
            .with_last_offset(range.last_offset)
            .with_acknowledge_types(vec![Ack::Accept as i8])
    };
    let partition = |data: &PartitionData| {
        FetchPartition::default()
            .with_partition_index(data.partition_index)
            .with_acknowledgement_batches(data.acquired_records.iter().map(range).collect())
    };
    let topics = response.responses.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(partition);
        FetchTopic::default().with_topic_id(topic.topic_id).with_partitions(partitions.collect())
    });
    topics.collect()
}
