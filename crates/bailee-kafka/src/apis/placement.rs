//! DescribeTopicPartitions and ListPartitionReassignments: the real nodes behind the virtual broker.

use bailee_broker::{Client, TopicDescription, TopicRef};
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, RequestHeader,
};

use super::{amount, broker_id, text, uuid};
use crate::errors::Status;

/// Of one response, whatever the client allows.
const MAX_PARTITIONS: u32 = 100_000;

pub(crate) async fn describe_partitions(
    client: &Client,
    _: &RequestHeader,
    request: DescribeTopicPartitionsRequest,
) -> anyhow::Result<DescribeTopicPartitionsResponse> {
    let broker = client.broker();
    broker.catch_up().await?;
    let is_among_topics =
        |name| request.topics.is_empty() || request.topics.iter().any(|topic| topic.name == name);
    if request
        .cursor
        .clone()
        .is_some_and(|cursor| cursor.partition_index < 0 || !is_among_topics(cursor.topic_name))
    {
        let refused = DescribeTopicPartitionsResponseTopic::default()
            .with_error_code(ResponseError::InvalidRequest.code());
        let topics = request.topics.into_iter().map(|topic| refused.clone().with_name(Some(topic.name)));
        return Ok(DescribeTopicPartitionsResponse::default().with_topics(topics.collect()));
    }
    let topics: Vec<_> = if request.topics.is_empty() {
        broker.describe_all_topics().into_iter().map(|topic| (topic.name.clone(), Ok(topic))).collect()
    } else {
        let names = request.topics.iter().map(|topic| topic.name.as_str()).sorted().dedup().collect_vec();
        let described =
            broker.describe_topics(&names.iter().copied().map(TopicRef::Name).collect_vec(), false).await;
        names.into_iter().map(String::from).zip(described).collect()
    };

    let (first_name, first_index) = request
        .cursor
        .as_ref()
        .map_or(("", 0), |cursor| (cursor.topic_name.as_str(), amount(cursor.partition_index)));
    let mut room = amount(request.response_partition_limit).clamp(1, MAX_PARTITIONS);
    let mut response = DescribeTopicPartitionsResponse::default();
    for (name, topic) in topics.into_iter().skip_while(|(name, _)| name.as_str() < first_name) {
        let (status, topic) = Status::split(topic);
        let count = topic.as_ref().map_or(0, |topic| topic.partitions);
        let first = if name == first_name { first_index.min(count) } else { 0 };
        let end = count.min(first + room);
        if room > 0 || topic.is_none() {
            let partitions =
                topic.iter().flat_map(|topic| (first..end).map(|index| partition(client, topic, index)));
            let described = DescribeTopicPartitionsResponseTopic::default()
                .with_name(Some(text(&name)))
                .with_error_code(status.code)
                .with_topic_id(topic.as_ref().map(|topic| uuid(topic.id)).unwrap_or_default())
                .with_partitions(partitions.collect());
            response.topics.push(described);
        }
        room -= end - first;
        if end < count {
            response.next_cursor =
                Some(Cursor::default().with_topic_name(text(name)).with_partition_index(end as i32));
            break;
        }
    }
    Ok(response)
}

fn partition(
    client: &Client,
    topic: &TopicDescription,
    index: u32,
) -> DescribeTopicPartitionsResponsePartition {
    let partition = DescribeTopicPartitionsResponsePartition::default().with_partition_index(index as i32);
    let Some(placement) = client.broker().placement(topic.id.partition(index)) else {
        return partition.with_error_code(ResponseError::UnknownTopicOrPartition.code());
    };
    let replicas_where = |reached: bool| {
        let chosen =
            placement.replicas.iter().filter(|&&node| client.broker().node().reaches(node) == reached);
        chosen.copied().map(broker_id).collect()
    };
    partition
        .with_leader_id(placement.leader.map_or(BrokerId(-1), broker_id))
        .with_leader_epoch(bailee_broker::LEADER_EPOCH)
        .with_replica_nodes(placement.replicas.iter().copied().map(broker_id).collect())
        .with_isr_nodes(replicas_where(true))
        .with_offline_replicas(replicas_where(false))
        .with_eligible_leader_replicas(Some(Vec::new()))
        .with_last_known_elr(Some(Vec::new()))
}

/// A partition never moves, so there are none.
pub(crate) async fn list_reassignments(
    _: &Client,
    _: &RequestHeader,
    _: ListPartitionReassignmentsRequest,
) -> anyhow::Result<ListPartitionReassignmentsResponse> {
    Ok(ListPartitionReassignmentsResponse::default().with_error_message(None))
}
