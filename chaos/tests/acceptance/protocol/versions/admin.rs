//! One use of each administrative API, in a given version.

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::groups::{delete_group_request, progress_request};
use bailee_chaos::wire::log::{LATEST, delete_records_request, epoch_end_request, list_offset_request};
use bailee_chaos::wire::settings::{describe_settings_request, set_request};
use bailee_chaos::wire::topics::{delete_topic_request, describe_partitions_request, grow_topic_request};
use bailee_chaos::wire::{Resource, assert_refused, check, create_topic_request};
use kafka_protocol::ResponseError::{GroupIdNotFound, UnknownTopicOrPartition};
use kafka_protocol::messages::{
    DescribeClusterRequest, ListConfigResourcesRequest, ListGroupsRequest, ListPartitionReassignmentsRequest,
};

use super::only_version;
use crate::admin::half_done_queue;

pub fn create_topics(queue: &Queue, version: i16) -> Result<()> {
    let (mut connection, name) = (queue.connect()?, unique("created"));
    let mut request = create_topic_request(&name, 2);
    request.topics[0].replication_factor = 1;
    check(connection.call(version, &request)?.topics[0].error_code)?;
    assert_eq!(eventually(|| connection.topic(&name))?.partitions, 2);
    Ok(())
}

pub fn delete_topics(queue: &Queue, version: i16) -> Result<()> {
    let request = delete_topic_request(version, &Queue::create(queue.node, 1)?.topic.name);
    let delete = || check(queue.connect()?.call(version, &request)?.responses[0].error_code);
    delete()?;
    assert_refused(delete(), UnknownTopicOrPartition);
    Ok(())
}

pub fn create_partitions(queue: &Queue, version: i16) -> Result<()> {
    let (mut connection, name) = (queue.connect()?, Queue::create(queue.node, 1)?.topic.name);
    check(connection.call(version, &grow_topic_request(&name, 3))?.results[0].error_code)?;
    assert_eq!(connection.topic(&name)?.partitions, 3);
    Ok(())
}

pub fn describe_topic_partitions(queue: &Queue, version: i16) -> Result<()> {
    let request = describe_partitions_request(&[&queue.topic.name]);
    let topic = queue.connect()?.call(version, &request)?.topics.remove(0);
    check(topic.error_code)?;
    assert_eq!((topic.topic_id, *topic.partitions[0].leader_id), (queue.topic.id, 1));
    Ok(())
}

pub fn list_reassignments(queue: &Queue, version: i16) -> Result<()> {
    let request = ListPartitionReassignmentsRequest::default().with_topics(None);
    let response = queue.connect()?.call(version, &request)?;
    assert_eq!(response.topics, []);
    check(response.error_code)
}

pub fn describe_cluster(queue: &Queue, version: i16) -> Result<()> {
    let mut connection = queue.connect()?;
    let response = connection.call(version, &DescribeClusterRequest::default())?;
    check(response.error_code)?;
    assert_eq!(response.brokers.iter().map(|broker| *broker.broker_id).collect::<Vec<_>>(), [1]);
    assert_eq!(Some(response.cluster_id), connection.metadata()?.cluster_id);
    Ok(())
}

pub fn list_offsets(queue: &Queue, version: i16) -> Result<()> {
    let last = queue.fill(1)?[0].offset;
    let response = queue.connect()?.call(version, &list_offset_request(&queue.topic, 0, LATEST))?;
    let found = &response.topics[0].partitions[0];
    assert_eq!((found.error_code, found.offset), (0, last + 1));
    Ok(())
}

pub fn delete_records(queue: &Queue, version: i16) -> Result<()> {
    let queue = Queue::create(queue.node, 1)?;
    queue.fill(3)?;
    let response = queue.connect()?.call(version, &delete_records_request(&queue.topic, 0, 2))?;
    let deleted = &response.topics[0].partitions[0];
    assert_eq!((deleted.error_code, deleted.low_watermark), (0, 2));
    assert_eq!(queue.offsets(0)?, 2..3);
    Ok(())
}

pub fn epoch_end(queue: &Queue, version: i16) -> Result<()> {
    let queue = Queue::create(queue.node, 1)?;
    queue.fill(3)?;
    let response = queue.connect()?.call(version, &epoch_end_request(&queue.topic, 0))?;
    let found = &response.topics[0].partitions[0];
    assert_eq!((found.error_code, found.leader_epoch, found.end_offset), (0, 0, 3));
    Ok(())
}

pub fn alter_configs(queue: &Queue, version: i16) -> Result<()> {
    let (group, limit) = (Resource::Group(&queue.group), (6 + version).to_string());
    let request = set_request(group, &[(DELIVERY_LIMIT, &limit)]);
    check(queue.connect()?.call(version, &request)?.responses[0].error_code)?;
    assert_eq!(queue.connect()?.setting(group, DELIVERY_LIMIT)?.value.as_deref(), Some(&*limit));
    Ok(())
}

pub fn describe_configs(queue: &Queue, version: i16) -> Result<()> {
    queue.set_topic("retention.ms", "86400000")?;
    let request = describe_settings_request(Resource::Topic(&queue.topic.name));
    let described = queue.connect()?.call(version, &request)?.results.remove(0);
    check(described.error_code)?;
    let retention = described.configs.iter().find(|setting| &*setting.name == "retention.ms");
    assert_eq!(retention.and_then(|setting| setting.value.as_deref()), Some("86400000"));
    Ok(())
}

pub fn list_config_resources(queue: &Queue, version: i16) -> Result<()> {
    let response = queue.connect()?.call(version, &ListConfigResourcesRequest::default())?;
    let has_group = response.config_resources.iter().any(|listed| *listed.resource_name == queue.group);
    assert_eq!(has_group, version > 0, "version 0 lists only subscriptions to client metrics");
    check(response.error_code)
}

pub fn list_groups(queue: &Queue, version: i16) -> Result<()> {
    let _member = queue.join()?;
    let response = queue.connect()?.call(version, &ListGroupsRequest::default())?;
    let listed = response.groups.iter().find(|listed| **listed.group_id == queue.group);
    let fields = listed.map(|listed| (&*listed.protocol_type, &*listed.group_state, &*listed.group_type));
    let since = |first, value| if version >= first { value } else { "" };
    assert_eq!(fields, Some(("share", since(4, "Stable"), since(5, "share"))));
    check(response.error_code)
}

pub fn delete_groups(queue: &Queue, version: i16) -> Result<()> {
    let request = delete_group_request(&half_done_queue(queue.node)?.0.group);
    let delete = || check(queue.connect()?.call(version, &request)?.results[0].error_code);
    delete()?;
    assert_refused(delete(), GroupIdNotFound);
    Ok(())
}

pub fn describe_offsets(queue: &Queue, version: i16) -> Result<()> {
    let (queue, _) = half_done_queue(queue.node)?;
    let group = queue.connect()?.call(version, &progress_request(&[&queue.group]))?.groups.remove(0);
    check(group.error_code)?;
    let (topic, found) = (&group.topics[0], &group.topics[0].partitions[0]);
    assert_eq!((&**topic.topic_name, topic.topic_id), (&*queue.topic.name, queue.topic.id));
    assert_eq!((found.start_offset, found.lag), (2, if version > 0 { 2 } else { -1 }));
    Ok(())
}

pub fn alter_offsets(queue: &Queue, version: i16) -> Result<()> {
    only_version(0, version);
    let (queue, stored) = half_done_queue(queue.node)?;
    queue.connect()?.reset(&queue.group, &queue.topic.name, 0, 1)?;
    assert_eq!(queue.remaining()?, delivered(&stored[1..], 1));
    Ok(())
}

pub fn delete_offsets(queue: &Queue, version: i16) -> Result<()> {
    only_version(0, version);
    let (queue, stored) = half_done_queue(queue.node)?;
    queue.connect()?.delete_offsets(&queue.group, &queue.topic.name)?;
    assert_eq!(queue.remaining()?, delivered(&stored, 1));
    Ok(())
}
