//! Every advertised version of every API does its job.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow};
use bailee_chaos::queue::{DELIVERY_LIMIT, Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::log::{fetch_request, fetched_records};
use bailee_chaos::wire::settings::set_request;
use bailee_chaos::wire::topics::delete_topic_request;
use bailee_chaos::wire::{
    Ack, Resource, assert_refused, batch, check, create_topic_request, produce_request, text,
};
use kafka_protocol::ResponseError::UnknownTopicOrPartition;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, DescribeClusterRequest, FindCoordinatorRequest, InitProducerIdRequest,
    MetadataRequest,
};

type Exercise = fn(&Queue, i16) -> Result<()>;

/// Each API, versions that stock clients need of it, and how to try one.
const APIS: [(ApiKey, RangeInclusive<i16>, Exercise); 14] = [
    (ApiKey::ApiVersions, 0..=4, api_versions),
    (ApiKey::Metadata, 4..=13, metadata),
    (ApiKey::Produce, 0..=10, produce),
    (ApiKey::Fetch, 4..=11, fetch),
    (ApiKey::InitProducerId, 0..=4, init_producer_id),
    (ApiKey::FindCoordinator, 0..=4, find_coordinator),
    (ApiKey::CreateTopics, 4..=7, create_topics),
    (ApiKey::DeleteTopics, 4..=6, delete_topics),
    (ApiKey::IncrementalAlterConfigs, 0..=1, alter_configs),
    (ApiKey::DescribeCluster, 0..=1, describe_cluster),
    (ApiKey::ShareGroupHeartbeat, 1..=1, join_and_describe),
    (ApiKey::ShareGroupDescribe, 1..=1, join_and_describe),
    (ApiKey::ShareFetch, 1..=2, fetch_and_acknowledge),
    (ApiKey::ShareAcknowledge, 1..=2, fetch_and_acknowledge),
];

#[test]
fn every_advertised_version_round_trips() {
    on_queue(1, |queue| {
        let mut advertised = queue.connect()?.call(0, &ApiVersionsRequest::default())?.api_keys;
        for (key, needed, exercise) in APIS {
            let position = advertised.iter().position(|api| api.api_key == key as i16);
            let api = advertised.remove(position.ok_or_else(|| anyhow!("{key:?} is not advertised"))?);
            assert!(
                api.min_version <= *needed.start() && *needed.end() <= api.max_version,
                "{key:?}: {api:?}"
            );
            for version in api.min_version..=api.max_version {
                exercise(&queue, version).with_context(|| format!("{key:?} v{version}"))?;
            }
        }
        assert_eq!(advertised, [], "these are advertised and not tried here");
        Ok(())
    });
}

fn api_versions(queue: &Queue, version: i16) -> Result<()> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("raw"))
        .with_client_software_version(text("1"));
    let response = queue.connect()?.call(version, &request)?;
    check(response.error_code)?;
    assert!(response.api_keys.len() >= APIS.len());
    Ok(())
}

fn metadata(queue: &Queue, version: i16) -> Result<()> {
    let wanted = MetadataRequestTopic::default().with_name(Some(text(&queue.topic.name)));
    let response =
        queue.connect()?.call(version, &MetadataRequest::default().with_topics(Some(vec![wanted])))?;
    check(response.topics[0].error_code)?;
    let leader = response.topics[0].partitions[0].leader_id;
    let leader = response.brokers.iter().find(|broker| broker.node_id == leader);
    assert_eq!(leader.map(|broker| broker.port), Some(queue.node.port().into()));
    Ok(())
}

fn produce(queue: &Queue, version: i16) -> Result<()> {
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

fn fetch(queue: &Queue, version: i16) -> Result<()> {
    let offset = queue.produce(0, &["fetched"])?[0].offset;
    let response = queue.connect()?.call(version, &fetch_request(&queue.topic, 0, offset))?;
    let data = &response.responses[0].partitions[0];
    let read: Vec<_> =
        fetched_records(data)?.into_iter().map(|record| (record.offset, record.value)).collect();
    assert_eq!(read, [(offset, Some("fetched".into()))]);
    assert_eq!(data.high_watermark, offset + 1);
    Ok(())
}

fn init_producer_id(queue: &Queue, version: i16) -> Result<()> {
    let mut connection = queue.connect()?;
    let response = connection.call(version, &InitProducerIdRequest::default().with_transactional_id(None))?;
    check(response.error_code)?;
    assert!(*response.producer_id >= 0);
    assert_ne!(*response.producer_id, connection.init_producer()?.producer);
    Ok(())
}

fn find_coordinator(queue: &Queue, version: i16) -> Result<()> {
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

fn create_topics(queue: &Queue, version: i16) -> Result<()> {
    let (mut connection, name) = (queue.connect()?, unique("created"));
    let mut request = create_topic_request(&name, 2);
    request.topics[0].replication_factor = 1;
    check(connection.call(version, &request)?.topics[0].error_code)?;
    assert_eq!(eventually(|| connection.topic(&name))?.partitions, 2);
    Ok(())
}

fn delete_topics(queue: &Queue, version: i16) -> Result<()> {
    let (mut connection, doomed) = (queue.connect()?, Queue::create(queue.node, 1)?.topic);
    let request = delete_topic_request(version, &doomed.name);
    check(connection.call(version, &request)?.responses[0].error_code)?;
    assert_refused(
        check(connection.call(version, &request)?.responses[0].error_code),
        UnknownTopicOrPartition,
    );
    Ok(())
}

fn alter_configs(queue: &Queue, version: i16) -> Result<()> {
    let request = set_request(Resource::Group(&queue.group), &[(DELIVERY_LIMIT, "4")]);
    check(queue.connect()?.call(version, &request)?.responses[0].error_code)
}

fn describe_cluster(queue: &Queue, version: i16) -> Result<()> {
    let mut connection = queue.connect()?;
    let response = connection.call(version, &DescribeClusterRequest::default())?;
    check(response.error_code)?;
    assert_eq!(response.brokers.iter().map(|broker| *broker.broker_id).collect::<Vec<_>>(), [1]);
    assert_eq!(Some(response.cluster_id), connection.metadata()?.cluster_id);
    Ok(())
}

fn join_and_describe(queue: &Queue, version: i16) -> Result<()> {
    assert_eq!(version, 1, "the raw client speaks no other");
    let member = queue.join()?;
    let group = queue.connect()?.describe_group(&queue.group)?;
    assert!(group.members.iter().any(|listed| *listed.member_id == member.id));
    Ok(())
}

fn fetch_and_acknowledge(queue: &Queue, version: i16) -> Result<()> {
    let queue = Queue::create(queue.node, 1)?;
    let stored = queue.fill(1)?;
    let mut member = queue.join()?;
    member.version = version;
    let held = member.take()?;
    assert_eq!(held, delivered(&stored, 1));
    member.acknowledge(&held, Ack::Accept)
}
