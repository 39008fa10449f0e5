//! Between a script's share requests and the wire.

use std::collections::BTreeSet;
use std::iter::from_fn;

use anyhow::{Result, ensure};
use bailee_chaos::wire::{Connection, acknowledged_topics, text};
use kafka_protocol::messages::share_fetch_request::{
    AcknowledgementBatch, FetchPartition, FetchTopic, ForgottenTopic,
};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareFetchRequest};
use kafka_protocol::records::RecordBatchDecoder;
use uuid::Uuid;

use super::answer::{Answer, Grant, Outcome};
use super::step::{AckBatch, Fetch, Share};

/// What one broker knows a request's subjects by.
pub struct Address<'a> {
    pub group: &'a str,
    pub member: &'a str,
    pub topic: Uuid,
    pub epoch: i32,
}

pub fn exchange(connection: &mut Connection, address: &Address, share: &Share) -> Result<Answer> {
    let request = fetch_request(address, share);
    let mut answer = Answer::default();
    if share.fetch.is_some() {
        let response = connection.call(share.version, &request)?;
        answer.error = response.error_code;
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let is_due = share.acks.contains_key(&data.partition_index) || data.acknowledge_error_code != 0;
            let outcome = Outcome {
                error: data.error_code,
                ack_error: is_due.then_some(data.acknowledge_error_code),
                grant: grant(&data)?,
                ..Outcome::default()
            };
            answer.partitions.insert(data.partition_index, outcome);
        }
    } else {
        let response = connection.call(share.version, &acknowledge_request(request))?;
        answer.error = response.error_code;
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let outcome = Outcome { ack_error: Some(data.error_code), ..Outcome::default() };
            answer.partitions.insert(data.partition_index, outcome);
        }
    }
    Ok(answer)
}

/// It never waits, so that its answer depends on the script alone.
fn fetch_request(address: &Address, share: &Share) -> ShareFetchRequest {
    let fetch = share.fetch.clone().unwrap_or(Fetch::up_to(0));
    let batch = |batch: &AckBatch| {
        AcknowledgementBatch::default()
            .with_first_offset(*batch.offsets.start())
            .with_last_offset(*batch.offsets.end())
            .with_acknowledge_types(batch.types.clone())
    };
    let named: BTreeSet<_> = fetch.add.iter().chain(share.acks.keys()).collect();
    let partitions = named.iter().map(|&index| {
        FetchPartition::default()
            .with_partition_index(*index)
            .with_acknowledgement_batches(share.acks.get(index).into_iter().flatten().map(batch).collect())
    });
    let topic = FetchTopic::default().with_topic_id(address.topic).with_partitions(partitions.collect());
    let forgotten =
        ForgottenTopic::default().with_topic_id(address.topic).with_partitions(fetch.forget.clone());
    ShareFetchRequest::default()
        .with_group_id(Some(text(address.group)))
        .with_member_id(Some(text(address.member)))
        .with_share_session_epoch(address.epoch)
        .with_is_renew_ack(share.is_renew)
        .with_share_acquire_mode(fetch.mode as i8)
        .with_max_records(fetch.max_records)
        .with_batch_size(fetch.batch_size)
        .with_max_bytes(fetch.max_bytes)
        .with_topics(Vec::from_iter((!named.is_empty()).then_some(topic)))
        .with_forgotten_topics_data(Vec::from_iter((!fetch.forget.is_empty()).then_some(forgotten)))
}

fn acknowledge_request(fetch: ShareFetchRequest) -> ShareAcknowledgeRequest {
    ShareAcknowledgeRequest::default()
        .with_group_id(fetch.group_id)
        .with_member_id(fetch.member_id)
        .with_share_session_epoch(fetch.share_session_epoch)
        .with_is_renew_ack(fetch.is_renew_ack)
        .with_topics(acknowledged_topics(fetch.topics))
}

fn grant(data: &PartitionData) -> Result<Grant> {
    let mut bytes = data.records.clone().unwrap_or_default();
    // Kafka may cut its last batch short at the byte limit.
    let batches = from_fn(|| RecordBatchDecoder::decode(&mut bytes).ok());
    let sent: BTreeSet<_> = batches.flat_map(|batch| batch.records).map(|record| record.offset).collect();
    let mut grant = Grant::default();
    for range in &data.acquired_records {
        let offsets = range.first_offset..=range.last_offset;
        ensure!(offsets.clone().all(|offset| sent.contains(&offset)), "{offsets:?} came without records");
        grant.push(offsets, range.delivery_count);
    }
    Ok(grant)
}
