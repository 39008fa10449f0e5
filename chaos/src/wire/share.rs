//! Between deliveries and the nested shapes of ShareFetch and ShareAcknowledge.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kafka_protocol::messages::ShareFetchResponse;
use kafka_protocol::messages::{share_acknowledge_request as acknowledge, share_fetch_request as fetch};
use kafka_protocol::records::RecordBatchDecoder;

use super::{Topic, check_explained};
use crate::record::{Delivery, Stored};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    Accept = 1,
    Release = 2,
    Reject = 3,
    Renew = 4,
}

#[derive(Clone, Copy, Debug)]
pub enum AcquireMode {
    BatchOptimized = 0,
    RecordLimit = 1,
}

/// The offsets of `deliveries` as inclusive, ascending ranges for each partition.
fn ranges(deliveries: &[Delivery]) -> BTreeMap<i32, Vec<(i64, i64)>> {
    let mut records: Vec<_> = deliveries.iter().map(|delivery| &delivery.record).collect();
    records.sort();
    let mut ranges = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let ranges = ranges.entry(record.partition).or_default();
        match ranges.last_mut() {
            Some((_, last)) if *last + 1 == record.offset => *last = record.offset,
            _ => ranges.push((record.offset, record.offset)),
        }
    }
    ranges
}

/// Like a stock client, lists every partition only when `opening` a session.
pub(super) fn fetch_topics(
    topic: &Topic,
    opening: bool,
    deliveries: &[Delivery],
    ack: Ack,
) -> Vec<fetch::FetchTopic> {
    let mut ranges = ranges(deliveries);
    if opening {
        for partition in 0..topic.partitions {
            ranges.entry(partition).or_default();
        }
    } else if ranges.is_empty() {
        return Vec::new();
    }
    let batch = |(first, last)| {
        fetch::AcknowledgementBatch::default()
            .with_first_offset(first)
            .with_last_offset(last)
            .with_acknowledge_types(vec![ack as i8])
    };
    let partitions = ranges.into_iter().map(|(partition, ranges)| {
        fetch::FetchPartition::default()
            .with_partition_index(partition)
            .with_acknowledgement_batches(ranges.into_iter().map(batch).collect())
    });
    vec![fetch::FetchTopic::default().with_topic_id(topic.id).with_partitions(partitions.collect())]
}

pub(super) fn acknowledge_topics(
    topic: &Topic,
    deliveries: &[Delivery],
    ack: Ack,
) -> Vec<acknowledge::AcknowledgeTopic> {
    acknowledged_topics(fetch_topics(topic, false, deliveries, ack))
}

/// A ShareFetch's acknowledgements, in the shape of a ShareAcknowledge.
pub fn acknowledged_topics(topics: Vec<fetch::FetchTopic>) -> Vec<acknowledge::AcknowledgeTopic> {
    let batch = |batch: fetch::AcknowledgementBatch| {
        acknowledge::AcknowledgementBatch::default()
            .with_first_offset(batch.first_offset)
            .with_last_offset(batch.last_offset)
            .with_acknowledge_types(batch.acknowledge_types)
    };
    let partition = |partition: fetch::FetchPartition| {
        let batches = partition.acknowledgement_batches.into_iter().map(batch);
        acknowledge::AcknowledgePartition::default()
            .with_partition_index(partition.partition_index)
            .with_acknowledgement_batches(batches.collect())
    };
    let topics = topics.into_iter().map(|topic| {
        acknowledge::AcknowledgeTopic::default()
            .with_topic_id(topic.topic_id)
            .with_partitions(topic.partitions.into_iter().map(partition).collect())
    });
    topics.collect()
}

/// The acquired records of `response`, in order. Their batches must be uncompressed.
pub(super) fn deliveries(response: ShareFetchResponse) -> Result<Vec<Delivery>> {
    let mut deliveries = Vec::new();
    for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
        check_explained(data.error_code, &data.error_message)?;
        check_explained(data.acknowledge_error_code, &data.acknowledge_error_message)?;
        let batches = RecordBatchDecoder::decode_all(&mut data.records.unwrap_or_default())?;
        let records = batches.into_iter().flat_map(|batch| batch.records);
        let mut values: BTreeMap<_, _> = records.map(|record| (record.offset, record.value)).collect();
        for range in data.acquired_records {
            for offset in range.first_offset..=range.last_offset {
                let value = values.remove(&offset).flatten();
                let value = value.with_context(|| format!("offset {offset} came without its record"))?;
                let value = String::from_utf8(value.into())?;
                let record = Stored { partition: data.partition_index, offset, value };
                deliveries.push(Delivery { record, count: range.delivery_count });
            }
        }
    }
    deliveries.sort();
    Ok(deliveries)
}
