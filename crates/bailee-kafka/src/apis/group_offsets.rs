//! DescribeShareGroupOffsets, AlterShareGroupOffsets and DeleteShareGroupOffsets.

use std::collections::{HashMap, HashSet};

use bailee_broker::{Broker, Client, LEADER_EPOCH, TopicProgress, TopicRef};
use bailee_proto::{Progress, Reason, Refusal};
use itertools::Itertools;
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup as AskedGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup, DescribeShareGroupOffsetsResponsePartition,
    DescribeShareGroupOffsetsResponseTopic as DescribedTopic,
};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse, DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse,
    RequestHeader,
};
use uuid::Uuid;

use super::{each, named_partition, text, uuid};
use crate::errors::Status;

const UNSET: i64 = -1;

pub(crate) async fn describe(
    client: &Client,
    _: &RequestHeader,
    request: DescribeShareGroupOffsetsRequest,
) -> anyhow::Result<DescribeShareGroupOffsetsResponse> {
    let caught_up = client.broker().catch_up().await;
    let describe = async |group: AskedGroup| {
        let described = async { caught_up.clone().and(Ok(describe_group(client.broker(), &group)))?.await };
        let (status, topics) = Status::of_coordinator(described.await);
        DescribeShareGroupOffsetsResponseGroup::default()
            .with_group_id(group.group_id)
            .with_error_code(status.code)
            .with_error_message(status.message)
            .with_topics(topics.unwrap_or_default())
    };
    let groups = request.groups.into_iter().unique_by(|group| group.group_id.clone()).collect();
    Ok(DescribeShareGroupOffsetsResponse::default().with_groups(each(groups, describe).await))
}

async fn describe_group(broker: &Broker, group: &AskedGroup) -> Result<Vec<DescribedTopic>, Refusal> {
    let Some(asked) = &group.topics else {
        let describe = |TopicProgress { topic, partitions }| {
            let partitions = partitions.into_iter().map(|(index, progress)| (index as i32, progress));
            described_topic(&topic.name, uuid(topic.id), partitions)
        };
        return Ok(broker.progress(&group.group_id, |_| true).await?.into_iter().map(describe).collect());
    };
    let names: HashSet<_> = asked.iter().map(|topic| topic.topic_name.as_str()).collect();
    let known = broker.progress(&group.group_id, |name| names.contains(name)).await?;
    let known: HashMap<_, _> =
        known.iter().map(|known| (known.topic.name.as_str(), &known.partitions)).collect();
    let ids = ids_of(broker, asked.iter().map(|topic| topic.topic_name.as_str()).collect()).await;
    let described = asked.iter().zip(ids).map(|(topic, id)| {
        let progress = |index| *known.get(topic.topic_name.as_str())?.get(&(index as u32))?;
        described_topic(&topic.topic_name, id, topic.partitions.iter().map(|&index| (index, progress(index))))
    });
    Ok(described.collect())
}

fn described_topic(
    name: &str,
    id: Uuid,
    partitions: impl Iterator<Item = (i32, Option<Progress>)>,
) -> DescribedTopic {
    let partitions = partitions.map(|(index, progress)| {
        DescribeShareGroupOffsetsResponsePartition::default()
            .with_partition_index(index)
            .with_start_offset(progress.map_or(UNSET, |progress| progress.start_offset as i64))
            .with_lag(progress.map_or(UNSET, |progress| progress.lag as i64))
            .with_leader_epoch(LEADER_EPOCH)
    });
    DescribedTopic::default()
        .with_topic_name(text(name))
        .with_topic_id(id)
        .with_partitions(partitions.collect())
}

/// Nil for a topic that does not exist.
async fn ids_of(broker: &Broker, names: Vec<&str>) -> Vec<Uuid> {
    let topics = broker.describe_topics(&names.into_iter().map(TopicRef::Name).collect_vec(), false).await;
    topics.into_iter().map(|topic| topic.map(|topic| uuid(topic.id)).unwrap_or_default()).collect()
}

pub(crate) async fn alter(
    client: &Client,
    _: &RequestHeader,
    request: AlterShareGroupOffsetsRequest,
) -> anyhow::Result<AlterShareGroupOffsetsResponse> {
    let mut starts = Vec::new();
    for topic in &request.topics {
        starts.extend(topic.partitions.iter().map(|asked| {
            let offset = u64::try_from(asked.start_offset);
            let offset =
                offset.map_err(|_| Reason::InvalidRequest.because("a start offset cannot be negative"))?;
            Ok((named_partition(&topic.topic_name, asked.partition_index), offset))
        }));
    }
    let (status, results) =
        Status::of_coordinator(match starts.into_iter().collect::<Result<Vec<_>, Refusal>>() {
            Ok(starts) => client.broker().reset_offsets(&request.group_id, &starts).await,
            Err(refusal) => Err(refusal),
        });
    let response = AlterShareGroupOffsetsResponse::default()
        .with_error_code(status.code)
        .with_error_message(status.message);
    let Some(mut results) = results.map(Vec::into_iter) else { return Ok(response) };

    let ids =
        ids_of(client.broker(), request.topics.iter().map(|topic| topic.topic_name.as_str()).collect()).await;
    let topics = request.topics.iter().zip(ids).map(|(topic, id)| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            let (status, _) = Status::split(result);
            AlterShareGroupOffsetsResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(status.code)
                .with_error_message(status.message)
        });
        AlterShareGroupOffsetsResponseTopic::default()
            .with_topic_name(topic.topic_name.clone())
            .with_topic_id(id)
            .with_partitions(partitions.collect())
    });
    Ok(response.with_responses(topics.collect()))
}

pub(crate) async fn delete(
    client: &Client,
    _: &RequestHeader,
    request: DeleteShareGroupOffsetsRequest,
) -> anyhow::Result<DeleteShareGroupOffsetsResponse> {
    let names = request.topics.iter().map(|topic| topic.topic_name.as_str()).collect_vec();
    let (status, results) =
        Status::of_coordinator(client.broker().delete_offsets(&request.group_id, &names).await);
    let topics = names.iter().zip(results.unwrap_or_default()).map(|(&name, result)| {
        let (status, id) = Status::split(result);
        DeleteShareGroupOffsetsResponseTopic::default()
            .with_topic_name(text(name))
            .with_topic_id(id.map(uuid).unwrap_or_default())
            .with_error_code(status.code)
            .with_error_message(status.message)
    });
    Ok(DeleteShareGroupOffsetsResponse::default()
        .with_error_code(status.code)
        .with_error_message(status.message)
        .with_responses(topics.collect()))
}
