//! A partition as a log: reading by offset, finding offsets, and deleting records.

use std::ops::Range;

use anyhow::Result;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    DeleteRecordsRequest, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest,
};
use kafka_protocol::records::{Record, RecordBatchDecoder};

use super::{Connection, TIMEOUT_MS, Topic, check, text};

// Timestamps that ListOffsets gives a meaning of their own.
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const NEWEST_TIMESTAMP: i64 = -3;

/// A Fetch that does not wait, and is valid in every version.
pub fn fetch_request(topic: &Topic, partition: i32, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default()
        .with_topic(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

/// The records of whole batches, which must be uncompressed.
pub fn fetched_records(data: &PartitionData) -> Result<Vec<Record>> {
    check(data.error_code)?;
    let batches = RecordBatchDecoder::decode_all(&mut data.records.clone().unwrap_or_default())?;
    Ok(batches.into_iter().flat_map(|batch| batch.records).collect())
}

pub fn list_offset_request(topic: &Topic, partition: i32, timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(text(&topic.name)).with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

pub fn delete_records_request(topic: &Topic, partition: i32, before: i64) -> DeleteRecordsRequest {
    let partition = DeleteRecordsPartition::default().with_partition_index(partition).with_offset(before);
    let topic = DeleteRecordsTopic::default().with_name(text(&topic.name)).with_partitions(vec![partition]);
    DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

impl Connection {
    /// Every record from `offset` to the end of the partition.
    pub fn read(&mut self, topic: &Topic, partition: i32, mut offset: i64) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        loop {
            let response = self.call(11, &fetch_request(topic, partition, offset))?;
            let mut more = fetched_records(&response.responses[0].partitions[0])?;
            more.retain(|record| record.offset >= offset);
            let Some(last) = more.last() else { return Ok(records) };
            offset = last.offset + 1;
            records.append(&mut more);
        }
    }

    /// The offset and the timestamp of the first record stamped at or after `timestamp`.
    pub fn list_offset(&mut self, topic: &Topic, partition: i32, timestamp: i64) -> Result<(i64, i64)> {
        let response = self.call(7, &list_offset_request(topic, partition, timestamp))?;
        let found = &response.topics[0].partitions[0];
        check(found.error_code)?;
        Ok((found.offset, found.timestamp))
    }

    pub fn offsets(&mut self, topic: &Topic, partition: i32) -> Result<Range<i64>> {
        Ok(self.list_offset(topic, partition, EARLIEST)?.0..self.list_offset(topic, partition, LATEST)?.0)
    }

    /// Returns the partition's first offset afterwards.
    pub fn delete_records(&mut self, topic: &Topic, partition: i32, before: i64) -> Result<i64> {
        let response = self.call(2, &delete_records_request(topic, partition, before))?;
        let deleted = &response.topics[0].partitions[0];
        check(deleted.error_code)?;
        Ok(deleted.low_watermark)
    }
}

pub fn epoch_end_request(topic: &Topic, partition: i32) -> OffsetForLeaderEpochRequest {
    let partitions = vec![OffsetForLeaderPartition::default().with_partition(partition)];
    let topic = OffsetForLeaderTopic::default().with_topic(text(&topic.name)).with_partitions(partitions);
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}
