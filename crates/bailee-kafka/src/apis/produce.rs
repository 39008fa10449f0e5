//! Produce and InitProducerId.

use anyhow::{Context, bail};
use bailee_broker::{Client, NewBatch, PartitionRef, Roster, TopicRef};
use bailee_proto::{Address, Reason};
use bytes::Bytes;
use futures::FutureExt;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{
    NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{
    InitProducerIdRequest, InitProducerIdResponse, ProduceRequest, ProduceResponse, RequestHeader,
};

use super::metadata::VIRTUAL_BROKER;
use super::{client_id, millis, text, topic_id};
use crate::dispatch::{Reply, encode};
use crate::errors::Status;
use crate::produce_request::{self, FIRST_VERSION_BY_ID};

const FIRST_VERSION_WITH_LEADER: i16 = 10;

/// Returns once the batches have their places in order. With `acks` 1 as with -1, the reply waits
/// until a quorum has them on disk.
pub(crate) async fn produce(
    client: &Client,
    header: RequestHeader,
    body: Bytes,
) -> anyhow::Result<Reply<'_>> {
    let version = header.request_api_version;
    let mut request = produce_request::decode(body, version).context("a malformed Produce request")?;
    if !(-1..=1).contains(&request.acks) {
        let refusal = Status::new(ResponseError::InvalidRequiredAcks, "acks must be 0, 1 or -1");
        return Ok(
            std::future::ready(encode(&header, &respond(request, std::iter::repeat(Err(refusal))))).boxed()
        );
    }
    // A producer that reads no answers would not send the records again.
    if request.acks != 0
        && let Err(refusal) = client.check_may_produce()
    {
        let response = respond(request, std::iter::repeat(Err(refusal.into())));
        return Ok(Box::pin(
            async move { encode(&header, &name_new_home(client, &header, response).await?) },
        ));
    }
    let mut batches = Vec::new();
    for topic in &mut request.topic_data {
        let name = if version >= FIRST_VERSION_BY_ID {
            TopicRef::Id(topic_id(topic.topic_id))
        } else {
            TopicRef::Name(&topic.name)
        };
        batches.extend(topic.partition_data.iter_mut().map(|data| NewBatch {
            partition: PartitionRef { topic: name, index: data.index as u32 },
            data: data.records.take().unwrap_or_default(),
        }));
    }
    let offsets = client.broker().produce(batches, millis(request.timeout_ms)).await;
    Ok(Box::pin(async move {
        let offsets = offsets.await.into_iter();
        if request.acks != 0 {
            return encode(&header, &respond(request, offsets.map(|offset| offset.map_err(Status::from))));
        }
        // The producer reads no answer, so closing is the only way to tell it.
        match offsets.filter_map(Result::err).next() {
            Some(refusal) => bail!("a Produce request with acks=0 was refused: {refusal}"),
            None => Ok(Bytes::new()),
        }
    }))
}

fn respond(
    request: ProduceRequest,
    mut offsets: impl Iterator<Item = Result<u64, Status>>,
) -> ProduceResponse {
    let topics = request.topic_data.into_iter().map(|topic| {
        let partitions = topic.partition_data.iter().zip(&mut offsets).map(|(data, offset)| {
            let (status, offset) = Status::split(offset);
            PartitionProduceResponse::default()
                .with_index(data.index)
                .with_error_code(status.code)
                .with_error_message(status.message)
                .with_base_offset(offset.map_or(-1, |offset| offset as i64))
                // Given -1, Java would retry an unknown producer id for ever instead of starting over.
                .with_log_start_offset(0)
        });
        TopicProduceResponse::default()
            .with_partition_responses(partitions.collect())
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
    });
    ProduceResponse::default().with_responses(topics.collect())
}

async fn name_new_home(
    client: &Client,
    header: &RequestHeader,
    mut response: ProduceResponse,
) -> anyhow::Result<ProduceResponse> {
    if header.request_api_version >= FIRST_VERSION_WITH_LEADER {
        let Roster { home: (_, Address { host, port }), epoch, .. } =
            client.roster(client_id(header)).await?;
        for partition in response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses) {
            (partition.current_leader.leader_id, partition.current_leader.leader_epoch) =
                (VIRTUAL_BROKER, epoch as i32);
        }
        let home =
            NodeEndpoint::default().with_node_id(VIRTUAL_BROKER).with_host(text(host)).with_port(port as i32);
        response.node_endpoints.push(home);
    }
    Ok(response)
}

pub(crate) async fn init_producer_id(
    client: &Client,
    _: &RequestHeader,
    request: InitProducerIdRequest,
) -> anyhow::Result<InitProducerIdResponse> {
    let id = match request.transactional_id {
        Some(_) => Err(no_transactions()),
        None => client.broker().new_producer_id().await.map_err(Status::from),
    };
    let (status, id) = Status::of_coordinator(id);
    Ok(InitProducerIdResponse::default()
        .with_error_code(status.code)
        .with_producer_id(id.map_or(-1, |id| id as i64).into())
        .with_producer_epoch(id.map_or(-1, |_| 0)))
}

pub(super) fn no_transactions() -> Status {
    Reason::Unsupported.because("transactions are not supported").into()
}
