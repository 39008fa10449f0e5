//! Producing, plain and idempotent.

use anyhow::{Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use super::batch::Sequence;
use super::{Connection, TIMEOUT_MS, Topic, check, check_explained, text};

/// A request with `acks=all` that is valid in every version: it both names and identifies its topic.
pub fn produce_request(topic: &Topic, partition: i32, batch: Bytes) -> ProduceRequest {
    let topic = TopicProduceData::default()
        .with_name(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partition_data(vec![partition_data((partition, batch))]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

fn partition_data((partition, batch): (i32, Bytes)) -> PartitionProduceData {
    PartitionProduceData::default().with_index(partition).with_records(Some(batch))
}

fn first_offset(stored: &PartitionProduceResponse) -> Result<i64> {
    check_explained(stored.error_code, &stored.error_message).map(|()| stored.base_offset)
}

impl Connection {
    /// Appends one batch and returns its first offset.
    pub fn produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Result<i64> {
        let response = self.call(12, &produce_request(topic, partition, batch))?;
        first_offset(&response.responses[0].partition_responses[0])
    }

    /// Appends a batch to each partition from 0 on, in one request. Returns their first offsets.
    pub fn produce_to_each(
        &mut self,
        topic: &Topic,
        batches: impl Iterator<Item = Bytes>,
    ) -> Result<Vec<i64>> {
        let mut request = produce_request(topic, 0, Bytes::new());
        request.topic_data[0].partition_data = (0..).zip(batches).map(partition_data).collect();
        let mut stored = self.call(12, &request)?.responses.remove(0).partition_responses;
        ensure!(stored.len() == request.topic_data[0].partition_data.len(), "the answers were {stored:?}");
        stored.sort_by_key(|stored| stored.index);
        stored.iter().map(first_offset).collect()
    }

    /// The first sequence of a new idempotent producer.
    pub fn init_producer(&mut self) -> Result<Sequence> {
        let response = self.call(4, &InitProducerIdRequest::default().with_transactional_id(None))?;
        check(response.error_code)?;
        Ok(Sequence { producer: *response.producer_id, epoch: response.producer_epoch, first: 0 })
    }
}
