//! Fetch, by offset and without fetch sessions, which a broker is free to decline.
//!
//! librdkafka produces current record batches only to a broker that serves this.

use bailee_broker::{Client, ReadRequest};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse, RequestHeader};

use super::{amount, millis, named_partition};
use crate::errors::Status;

pub(crate) async fn fetch(
    client: &Client,
    _: &RequestHeader,
    request: FetchRequest,
) -> anyhow::Result<FetchResponse> {
    if request.session_epoch > 0 {
        return Ok(FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code()));
    }
    let mut reads = Vec::new();
    for topic in &request.topics {
        reads.extend(topic.partitions.iter().map(|read| ReadRequest {
            partition: named_partition(&topic.topic, read.partition),
            offset: read.fetch_offset as u64,
            max_bytes: amount(read.partition_max_bytes),
        }));
    }
    let wait = millis(if request.min_bytes > 0 { request.max_wait_ms } else { 0 });
    let read = client.broker().read(&reads, amount(request.max_bytes), wait);
    let Some(results) = client.unless_ended(read).await else { return Ok(FetchResponse::default()) };

    let mut results = results.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(read, result)| {
            let (status, records) = Status::split(result);
            let (start_offset, end_offset) = records
                .as_ref()
                .map_or((-1, -1), |records| (records.start_offset as i64, records.end_offset as i64));
            PartitionData::default()
                .with_partition_index(read.partition)
                .with_error_code(status.or_on_timeout(ResponseError::NotLeaderOrFollower).code)
                .with_high_watermark(end_offset)
                .with_last_stable_offset(end_offset)
                .with_log_start_offset(start_offset)
                .with_records(Some(records.unwrap_or_default().batches))
        });
        FetchableTopicResponse::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    Ok(FetchResponse::default().with_responses(topics.collect()))
}
