//! One use of each API that producers and consumers need, in a given version.

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::delivered;
use bailee_chaos::wire::log::{fetch_request, fetched_records};
use bailee_chaos::wire::{Ack, batch, check, produce_request, text};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, FindCoordinatorRequest, InitProducerIdRequest, MetadataRequest,
};

use super::{APIS, only_version};

pub fn api_versions(queue: &Queue, version: i16) -> Result<()> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("raw"))
        .with_client_software_version(text("1"));
    let response = queue.connect()?.call(version, &request)?;
    check(response.error_code)?;
    assert!(response.api_keys.len() >= APIS.len());
    Ok(())
}

pub fn metadata(queue: &Queue, version: i16) -> Result<()> {
    let wanted = MetadataRequestTopic::default().with_name(Some(text(&queue.topic.name)));
    let response =
        queue.connect()?.call(version, &MetadataRequest::default().with_topics(Some(vec![wanted])))?;
    check(response.topics[0].error_code)?;
    let leader = response.topics[0].partitions[0].leader_id;
    let leader = response.brokers.iter().find(|broker| broker.node_id == leader);
    assert_eq!(leader.map(|broker| broker.port), Some(queue.node.port().into()));
    Ok(())
}

pub fn produce(queue: &Queue, version: i16) -> Result<()> {
    // As in Kafka, versions below 3 are listed only because librdkafka looks for them.
    if version < 3 {
        return Ok(());
    }
    let previous = queue.fill(1)?[0].offset;
    let response =
        queue.connect()?.call(version, &produce_request(&queue.topic, 0, batch::plain(&["value"])))?;
    let stored = &response.responses[0].partition_responses[0];
    check(stored.error_code)?;
    assert_eq!(stored.base_offset, previous + 1);
    Ok(())
}

pub fn fetch(queue: &Queue, version: i16) -> Result<()> {
    let offset = queue.produce(0, &["fetched"])?[0].offset;
    let response = queue.connect()?.call(version, &fetch_request(&queue.topic, 0, offset))?;
    let data = &response.responses[0].partitions[0];
    let read: Vec<_> =
        fetched_records(data)?.into_iter().map(|record| (record.offset, record.value)).collect();
    assert_eq!(read, [(offset, Some("fetched".into()))]);
    assert_eq!(data.high_watermark, offset + 1);
    Ok(())
}

pub fn init_producer_id(queue: &Queue, version: i16) -> Result<()> {
    let mut connection = queue.connect()?;
    let response = connection.call(version, &InitProducerIdRequest::default().with_transactional_id(None))?;
    check(response.error_code)?;
    assert!(*response.producer_id >= 0);
    assert_ne!(*response.producer_id, connection.init_producer()?.producer);
    Ok(())
}

pub fn find_coordinator(queue: &Queue, version: i16) -> Result<()> {
    let (request, group) = (FindCoordinatorRequest::default(), text(&queue.group));
    let (code, id, port) = if version < 4 {
        let found = queue.connect()?.call(version, &request.with_key(group))?;
        (found.error_code, found.node_id, found.port)
    } else {
        let found = queue
            .connect()?
            .call(version, &request.with_coordinator_keys(vec![group]))?
            .coordinators
            .remove(0);
        (found.error_code, found.node_id, found.port)
    };
    check(code)?;
    assert_eq!((*id, port), (1, queue.node.port().into()), "the coordinator goes by its real id");
    Ok(())
}

pub fn join_and_describe(queue: &Queue, version: i16) -> Result<()> {
    only_version(1, version);
    let member = queue.join()?;
    let group = queue.connect()?.describe_group(&queue.group)?;
    assert!(group.members.iter().any(|listed| *listed.member_id == member.id));
    Ok(())
}

pub fn fetch_and_acknowledge(queue: &Queue, version: i16) -> Result<()> {
    let queue = Queue::create(queue.node, 1)?;
    let stored = queue.fill(1)?;
    let mut member = queue.join()?;
    member.version = version;
    let held = member.take()?;
    assert_eq!(held, delivered(&stored, 1));
    member.acknowledge(&held, Ack::Accept)
}
