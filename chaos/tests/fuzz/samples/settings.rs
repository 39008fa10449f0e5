//! Describing and altering the settings of topics, groups and the broker.

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_CAP, LOCK_DURATION, OFFSET_RESET};
use bailee_chaos::wire::settings::{describe_settings_request, set_request};
use bailee_chaos::wire::{Connection, Resource, text};
use kafka_protocol::messages::ListConfigResourcesRequest;

use super::Sample;
use crate::scene::Scene;

/// A name, and a value that it may have.
type Setting = (&'static str, &'static str);

pub const TOPIC_SETTINGS: &[Setting] = &[
    ("retention.ms", "1"),
    ("retention.bytes", "100"),
    ("max.message.bytes", "1000"),
    ("cleanup.policy", "delete"),
    ("min.insync.replicas", "1"),
    ("errors.deadletterqueue.group.enable", "true"),
];
const GROUP_SETTINGS: &[Setting] = &[
    (OFFSET_RESET, "by_duration:PT1H"),
    (LOCK_DURATION, "1000"),
    (DELIVERY_LIMIT, "3"),
    (LOCK_CAP, "100"),
    ("share.session.timeout.ms", "50000"),
    ("share.heartbeat.interval.ms", "5000"),
    ("share.isolation.level", "read_committed"),
    ("share.renew.acknowledge.enable", "false"),
    ("errors.deadletterqueue.topic.name", "dlq.other"),
];
const BROKER_SETTINGS: &[Setting] = &[
    ("log.retention.ms", "1"),
    ("log.retention.bytes", "100"),
    ("message.max.bytes", "1000"),
    ("bailee.disk.min.free.bytes", "1"),
    ("bailee.default.retention.ms", "1"),
    ("errors.deadletterqueue.auto.create.topics.enable", "true"),
    ("errors.deadletterqueue.topic.name.prefix", "dlq"),
];

pub fn setting_names() -> impl Iterator<Item = &'static str> {
    [TOPIC_SETTINGS, GROUP_SETTINGS, BROKER_SETTINGS].into_iter().flatten().map(|&(name, _)| name)
}

/// Lends `build` one of the scene's resources, and one of its settings.
fn about_any<R>(scene: &mut Scene, build: impl FnOnce(Resource, Setting) -> R) -> R {
    let (topic, group) = (scene.topic_name(), scene.either_group());
    let (resource, settings) = scene.one_of(&[
        (Resource::Topic(&topic), TOPIC_SETTINGS),
        (Resource::Group(&group), GROUP_SETTINGS),
        (Resource::Cluster, BROKER_SETTINGS),
    ]);
    build(resource, scene.one_of(settings))
}

pub fn describe(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (mut request, name) =
        about_any(scene, |resource, (name, _)| (describe_settings_request(resource), name));
    request.resources[0].configuration_keys = scene.one_of(&[None, Some(vec![text(name)])]);
    scene.relist(&mut request.resources);
    Sample::new(scene, version, request)
}

pub fn alter(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = about_any(scene, |resource, setting| set_request(resource, &[setting]));
    scene.relist(&mut request.resources[0].configs);
    scene.relist(&mut request.resources);
    Sample::new(scene, version, request)
}

pub fn list_resources(scene: &mut Scene, version: i16) -> Result<Sample> {
    let mut request = ListConfigResourcesRequest::default();
    if version >= 1 {
        let kind = about_any(scene, |resource, _| resource.kind());
        request.resource_types = scene.list(kind);
    }
    Sample::new(scene, version, request)
}

/// A mutant may well have set a limit under which the node is right to refuse every produce.
pub fn restore_broker_settings(connection: &mut Connection) -> Result<()> {
    BROKER_SETTINGS.iter().try_for_each(|(name, _)| connection.unset(Resource::Cluster, name))
}
