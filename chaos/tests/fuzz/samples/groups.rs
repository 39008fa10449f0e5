//! An operator's requests about groups and their offsets.

use anyhow::Result;
use bailee_chaos::wire::groups::{
    delete_group_request, delete_offsets_request, describe_groups_request, progress_request, reset_request,
};
use bailee_chaos::wire::text;
use kafka_protocol::messages::ListGroupsRequest;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic;
use rand::Rng;

use super::Sample;
use crate::scene::Scene;

pub fn list(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = ListGroupsRequest::default();
    if version >= 4 {
        request.states_filter = scene.list(text("Stable"));
    }
    if version >= 5 {
        request.types_filter = scene.list(text("Share"));
    }
    Sample::new(scene, version, request)
}

pub fn describe(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = describe_groups_request(&[scene.either_group().as_str()]);
    scene.relist(&mut request.group_ids);
    Sample::new(scene, version, request)
}

pub fn delete(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = delete_group_request(&scene.idle_group);
    scene.relist(&mut request.groups_names);
    Sample::new(scene, version, request)
}

pub fn describe_offsets(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = progress_request(&[scene.either_group().as_str()]);
    if scene.random.random() {
        let partition = scene.partition();
        let topic = DescribeShareGroupOffsetsRequestTopic::default()
            .with_topic_name(scene.topic_name())
            .with_partitions(scene.list(partition));
        request.groups[0].topics = Some(scene.list(topic));
    }
    scene.relist(&mut request.groups);
    Sample::new(scene, version, request)
}

pub fn alter_offsets(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (partition, start) = (scene.partition(), scene.early_offset());
    let mut request = reset_request(&scene.idle_group, &scene.topic().name, partition, start);
    scene.relist(&mut request.topics[0].partitions);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn delete_offsets(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = delete_offsets_request(&scene.idle_group, &scene.topic().name);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}
