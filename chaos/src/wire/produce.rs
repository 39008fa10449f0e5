//! Producing, plain and idempotent.

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use super::batch::Sequence;
use super::{Connection, TIMEOUT_MS, Topic, check, check_explained, text};

/// A request with `acks=all` that is valid in every version: it both names and identifies its topic.
pub fn produce_request(topic: &Topic, partition: i32, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
    let topic = TopicProduceData::default()
        .with_name(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

impl Connection {
    /// Appends one batch and returns its first offset.
    pub fn produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Result<i64> {
        let response = self.call(12, &produce_request(topic, partition, batch))?;
        let stored = &response.responses[0].partition_responses[0];
        check_explained(stored.error_code, &stored.error_message)?;
        Ok(stored.base_offset)
    }

    /// The first sequence of a new idempotent producer.
    pub fn init_producer(&mut self) -> Result<Sequence> {
        let response = self.call(4, &InitProducerIdRequest::default().with_transactional_id(None))?;
        check(response.error_code)?;
        Ok(Sequence { producer: *response.producer_id, epoch: response.producer_epoch, first: 0 })
    }
}
