//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords.

use bailee_broker::{Client, LEADER_EPOCH, Landmark};
use bailee_proto::Reason;
use itertools::Itertools;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{
    DeleteRecordsRequest, DeleteRecordsResponse, ListOffsetsRequest, ListOffsetsResponse,
    OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, RequestHeader,
};

use super::{each, named_partition};
use crate::errors::Status;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
/// These two are of tiered storage, so there is never such an offset.
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;
const NONE: i64 = -1;
const FIRST_VERSION_WITH_EPOCH: i16 = 4;

pub(crate) async fn list_offsets(
    client: &Client,
    header: &RequestHeader,
    request: ListOffsetsRequest,
) -> anyhow::Result<ListOffsetsResponse> {
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (topic.name.as_str(), it)));
    let asked = asked.collect_vec();
    let repeats = asked.iter().map(|&(topic, it)| (topic, it.partition_index)).counts();
    let landmarks = asked.into_iter().map(|(topic, it)| {
        let landmark = match it.timestamp {
            _ if repeats[&(topic, it.partition_index)] > 1 => {
                Err(Reason::InvalidRequest.because("named twice"))
            }
            LATEST => Ok(Landmark::End),
            EARLIEST | EARLIEST_LOCAL => Ok(Landmark::Start),
            MAX_TIMESTAMP => Ok(Landmark::Newest),
            LATEST_TIERED | EARLIEST_PENDING_UPLOAD => Ok(Landmark::Time(i64::MAX)),
            timestamp @ 0.. => Ok(Landmark::Time(timestamp)),
            _ => Err(Reason::Unsupported.because("not a kind of offset")),
        };
        landmark.map(|landmark| (named_partition(topic, it.partition_index), landmark))
    });
    let landmarks = landmarks.collect_vec();
    let valid = landmarks.iter().flatten().copied().collect_vec();
    let mut found = client.broker().find_offsets(&valid).await.into_iter();
    let mut results = landmarks.into_iter().map(|asked| asked.and_then(|_| found.next().unwrap_or(Ok(None))));

    let has_epoch = header.request_api_version >= FIRST_VERSION_WITH_EPOCH;
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            let (status, found) = Status::split(result);
            let found = found.flatten();
            ListOffsetsPartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(status.code)
                .with_offset(found.map_or(NONE, |found| found.offset as i64))
                .with_timestamp(found.and_then(|found| found.timestamp).unwrap_or(NONE))
                .with_leader_epoch(if has_epoch && found.is_some() { LEADER_EPOCH } else { NONE as i32 })
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    Ok(ListOffsetsResponse::default().with_topics(topics.collect()))
}

/// A log never loses its end, so every epoch reaches there. franz-go's producer follows a draining
/// node's hint to the new home only if this is served.
pub(crate) async fn epoch_ends(
    client: &Client,
    _: &RequestHeader,
    request: OffsetForLeaderEpochRequest,
) -> anyhow::Result<OffsetForLeaderEpochResponse> {
    let mut wanted = Vec::new();
    for topic in &request.topics {
        wanted.extend(
            topic.partitions.iter().map(|it| (named_partition(&topic.topic, it.partition), Landmark::End)),
        );
    }
    let mut ends = client.broker().find_offsets(&wanted).await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut ends).map(|(asked, end)| {
            let (status, end) = Status::split(end);
            let found = end.flatten().map(|end| (asked.leader_epoch, end.offset as i64));
            let (epoch, end) = found.unwrap_or((NONE as i32, NONE));
            EpochEndOffset::default()
                .with_partition(asked.partition)
                .with_error_code(status.code)
                .with_leader_epoch(epoch)
                .with_end_offset(end)
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    Ok(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
}

pub(crate) async fn delete_records(
    client: &Client,
    _: &RequestHeader,
    request: DeleteRecordsRequest,
) -> anyhow::Result<DeleteRecordsResponse> {
    let asked = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| (topic.name.clone(), asked.partition_index, asked.offset))
    });
    let deleted = each(asked.collect(), |(topic, index, offset)| async move {
        // Any other negative offset becomes one that is out of range.
        let before = (offset != LATEST).then_some(offset as u64);
        let (status, start) =
            Status::split(client.broker().delete_records(named_partition(&topic, index), before).await);
        DeleteRecordsPartitionResult::default()
            .with_partition_index(index)
            .with_error_code(status.code)
            .with_low_watermark(start.map_or(NONE, |start| start as i64))
    });
    let mut deleted = deleted.await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = deleted.by_ref().take(topic.partitions.len()).collect();
        DeleteRecordsTopicResult::default().with_name(topic.name).with_partitions(partitions)
    });
    Ok(DeleteRecordsResponse::default().with_topics(topics.collect()))
}
