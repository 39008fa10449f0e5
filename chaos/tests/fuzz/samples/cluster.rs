//! What a client asks to find its way.

use anyhow::Result;
use bailee_chaos::wire::text;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeClusterRequest, FindCoordinatorRequest, MetadataRequest,
};
use rand::Rng;

use super::Sample;
use crate::scene::Scene;

pub fn api_versions(scene: &mut Scene, version: i16) -> Result<Sample> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text(scene.one_of(&["apache-kafka-java", "librdkafka"])))
        .with_client_software_version(text("1.0"));
    Sample::new(scene, version, request)
}

pub fn metadata(scene: &mut Scene, version: i16) -> Result<Sample> {
    let topic = MetadataRequestTopic::default();
    let topic = match version {
        12.. if scene.random.random() => topic.with_name(None).with_topic_id(scene.topic().id),
        _ => topic.with_name(Some(scene.topic_name())),
    };
    let request = MetadataRequest::default().with_topics(Some(scene.list(topic)));
    Sample::new(scene, version, request)
}

pub fn find_coordinator(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (request, group) = (FindCoordinatorRequest::default(), scene.either_group().0);
    let request = match version {
        ..4 => request.with_key(group),
        _ => request.with_coordinator_keys(scene.list(group)),
    };
    Sample::new(scene, version, request)
}

pub fn describe(scene: &mut Scene, version: i16) -> Result<Sample> {
    Sample::new(scene, version, DescribeClusterRequest::default())
}
