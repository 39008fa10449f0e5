//! The calls that tools and dashboards make. Each is timed from the first byte of its request to
//! the last of its response, and its answer is checked afterwards.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bailee_chaos::wire::groups::{describe_groups_request, progress_request};
use bailee_chaos::wire::topics::describe_partitions_request;
use bailee_chaos::wire::{Connection, check};
use bailee_rig::Cluster;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::{ListGroupsRequest, MetadataRequest};

use super::estate::{BATCH_RECORDS, Estate, Group};
use crate::statistics::Spread;

pub struct Latency {
    pub call: &'static str,
    pub millis: Spread,
}

type Call = fn(&mut Connection, &Estate) -> Result<Duration>;

const CALLS: [(&str, Call); 7] = [
    ("Metadata, all topics", metadata),
    ("DescribeTopicPartitions, all pages", describe_partitions),
    ("ListGroups", list_groups),
    ("ShareGroupDescribe, one group", |connection, estate| describe(connection, &estate.groups[..1])),
    ("ShareGroupDescribe, all groups", |connection, estate| describe(connection, &estate.groups)),
    ("DescribeShareGroupOffsets, one group", |connection, estate| lag(connection, &estate.groups[..1])),
    ("DescribeShareGroupOffsets, all groups", |connection, estate| lag(connection, &estate.groups)),
];

/// Makes each call to each node, `rounds` times.
pub fn measure(cluster: &Cluster, estate: &Estate, rounds: u32) -> Result<Vec<Latency>> {
    let time = |(call, make): (&'static str, Call)| {
        let mut millis = Vec::new();
        for node in cluster.nodes() {
            let mut connection = Connection::open(node.address())?;
            for _ in 0..rounds {
                millis.push(make(&mut connection, estate).context(call)?.as_secs_f64() * 1e3);
            }
        }
        Ok(Latency { call, millis: Spread::of(millis) })
    };
    CALLS.into_iter().map(time).collect()
}

fn check_count(what: &str, found: usize, expected: usize) -> Result<()> {
    ensure!(found == expected, "the answer has {found} of {expected} {what}");
    Ok(())
}

fn names(groups: &[Group]) -> Vec<&str> {
    groups.iter().map(|group| &*group.name).collect()
}

fn metadata(connection: &mut Connection, estate: &Estate) -> Result<Duration> {
    let (response, took) = connection.timed_call(13, &MetadataRequest::default().with_topics(None))?;
    let partitions = response.topics.iter().map(|topic| topic.partitions.len()).sum();
    check_count("partitions", partitions, estate.partitions()).and(Ok(took))
}

/// In pages of Kafka's default size, 2,000 partitions.
fn describe_partitions(connection: &mut Connection, estate: &Estate) -> Result<Duration> {
    let (mut request, mut partitions, mut total) = (describe_partitions_request(&[]), 0, Duration::ZERO);
    loop {
        let (page, took) = connection.timed_call(0, &request)?;
        total += took;
        partitions += page.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>();
        let Some(next) = page.next_cursor else { break };
        request.cursor = Some(
            Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index),
        );
    }
    check_count("partitions", partitions, estate.partitions()).and(Ok(total))
}

fn list_groups(connection: &mut Connection, estate: &Estate) -> Result<Duration> {
    let (response, took) = connection.timed_call(5, &ListGroupsRequest::default())?;
    let stable = response.groups.iter().filter(|group| &*group.group_state == "Stable").count();
    check_count("stable groups", stable, estate.groups.len()).and(Ok(took))
}

fn describe(connection: &mut Connection, groups: &[Group]) -> Result<Duration> {
    let (response, took) = connection.timed_call(1, &describe_groups_request(&names(groups)))?;
    let members = response.groups.iter().flat_map(|group| &group.members);
    let topics = members.flat_map(|member| &member.assignment.topic_partitions);
    let assigned = topics.map(|topic| topic.partitions.len()).sum();
    check_count("assigned partitions", assigned, groups.iter().map(Group::partitions).sum()).and(Ok(took))
}

pub fn lag(connection: &mut Connection, groups: &[Group]) -> Result<Duration> {
    let (response, took) = connection.timed_call(1, &progress_request(&names(groups)))?;
    response.groups.iter().try_for_each(|group| check(group.error_code))?;
    let topics = response.groups.iter().flat_map(|group| &group.topics);
    let partitions = topics.flat_map(|topic| &topic.partitions);
    let right =
        partitions.filter(|found| [found.start_offset, found.lag] == [BATCH_RECORDS as i64; 2]).count();
    check_count("right offsets", right, groups.iter().map(Group::partitions).sum()).and(Ok(took))
}
