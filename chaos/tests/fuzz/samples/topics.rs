//! An operator's requests about topics and their partitions.

use anyhow::Result;
use bailee_chaos::queue::unique;
use bailee_chaos::wire::topics::{delete_topic_request, describe_partitions_request, grow_topic_request};
use bailee_chaos::wire::{create_topic_request, text};
use kafka_protocol::messages::ListPartitionReassignmentsRequest;
use kafka_protocol::messages::create_topics_request::CreatableTopicConfig;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use rand::Rng;

use super::Sample;
use super::settings::TOPIC_SETTINGS;
use crate::scene::{PARTITIONS, Scene};

pub fn create(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (name, value) = scene.one_of(TOPIC_SETTINGS);
    let setting = CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)));
    let mut request = create_topic_request(&unique("created"), 3);
    request.topics[0].configs = scene.list(setting);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn delete(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = delete_topic_request(version, &scene.topic().name);
    if let Some(topic) = request.topics.first_mut().filter(|_| scene.random.random()) {
        (topic.name, topic.topic_id) = (None, scene.topic().id);
    }
    scene.relist(&mut request.topics);
    scene.relist(&mut request.topic_names);
    Sample::new(scene, version, request)
}

pub fn create_partitions(scene: &mut Scene, version: i16) -> Result<Sample> {
    let added = scene.one_of(&[1, 20]);
    let mut request = grow_topic_request(&scene.topic().name, PARTITIONS + added);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn describe_partitions(scene: &mut Scene, version: i16) -> Result<Sample> {
    let cursor =
        Cursor::default().with_topic_name(scene.topic_name()).with_partition_index(scene.partition());
    let mut request = describe_partitions_request(&[&scene.topic().name])
        .with_response_partition_limit(scene.one_of(&[1, 2000]))
        .with_cursor(scene.one_of(&[None, Some(cursor)]));
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn list_reassignments(scene: &mut Scene, version: i16) -> Result<Sample> {
    let topic = ListPartitionReassignmentsTopics::default()
        .with_name(scene.topic_name())
        .with_partition_indexes(vec![scene.partition()]);
    let request = ListPartitionReassignmentsRequest::default().with_topics(Some(scene.list(topic)));
    Sample::new(scene, version, request)
}
