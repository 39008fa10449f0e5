//! Describing and listing settings. `live_settings` shows their effects.

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, OFFSET_RESET, Queue, unique};
use bailee_chaos::scenario::{on_cluster, on_queue};
use bailee_chaos::wire::settings::{describe_settings_request, set_request};
use bailee_chaos::wire::{Connection, Resource, assert_refused, check, text};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest, UnknownTopicOrPartition};
use kafka_protocol::messages::ListConfigResourcesRequest;

// Where a setting's value comes from.
const FROM_TOPIC: i8 = 1;
const FROM_CLUSTER: i8 = 3;
const FROM_STARTUP: i8 = 4;
const FROM_DEFAULT: i8 = 5;
const FROM_GROUP: i8 = 8;

#[track_caller]
fn assert_setting(queue: &Queue, resource: Resource, name: &str, expected: (&str, i8)) -> Result<()> {
    let setting = queue.connect()?.setting(resource, name)?;
    assert_eq!((setting.value.as_deref().unwrap_or("null"), setting.config_source), expected, "{name}");
    Ok(())
}

#[test]
fn a_topics_setting_comes_from_the_topic_the_cluster_or_the_command_line_in_that_order() {
    const NAME: &str = "max.message.bytes";
    on_cluster(Cluster::bailee(1).set("message.max.bytes", 3000), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let (mut admin, topic) = (queue.connect()?, Resource::Topic(&queue.topic.name));
        assert_setting(&queue, topic, "retention.bytes", ("-1", FROM_DEFAULT))?;
        assert_setting(&queue, topic, NAME, ("3000", FROM_STARTUP))?;
        assert_setting(&queue, Resource::Broker("1"), "message.max.bytes", ("3000", FROM_STARTUP))?;

        admin.set(Resource::Cluster, &[("message.max.bytes", "2000")])?;
        assert_setting(&queue, topic, NAME, ("2000", FROM_CLUSTER))?;
        for brokers in [Resource::Cluster, Resource::Broker("1")] {
            assert_setting(&queue, brokers, "message.max.bytes", ("2000", FROM_CLUSTER))?;
        }

        admin.set(topic, &[(NAME, "1000")])?;
        assert_setting(&queue, topic, NAME, ("1000", FROM_TOPIC))?;
        let synonyms = admin.setting(topic, NAME)?.synonyms;
        let sources: Vec<_> = synonyms.iter().map(|synonym| synonym.source).collect();
        assert_eq!(sources, [FROM_TOPIC, FROM_CLUSTER, FROM_STARTUP, FROM_DEFAULT]);

        admin.unset(topic, NAME)?;
        admin.unset(Resource::Cluster, "message.max.bytes")?;
        assert_setting(&queue, topic, NAME, ("3000", FROM_STARTUP))
    });
}

#[test]
fn a_groups_settings_can_be_described_before_it_exists() {
    on_queue(1, |queue| {
        let group = Resource::Group(&queue.group);
        assert_setting(&queue, group, OFFSET_RESET, ("earliest", FROM_GROUP))?;
        assert_setting(&queue, group, DELIVERY_LIMIT, ("5", FROM_DEFAULT))?;
        queue.connect()?.unset(group, OFFSET_RESET)?;
        assert_setting(&queue, group, OFFSET_RESET, ("latest", FROM_DEFAULT))
    });
}

#[test]
fn only_the_settings_asked_for_are_described() {
    on_queue(1, |queue| {
        let mut request = describe_settings_request(Resource::Topic(&queue.topic.name));
        request.resources[0].configuration_keys = Some(vec![text("retention.ms"), text("no.such.setting")]);
        let described = queue.connect()?.call(4, &request)?.results.remove(0);
        assert_eq!(Vec::from_iter(described.configs.iter().map(|setting| &*setting.name)), ["retention.ms"]);
        Ok(())
    });
}

#[test]
fn a_missing_topic_has_no_settings() {
    on_queue(1, |queue| {
        let (mut admin, missing) = (queue.connect()?, Resource::Topic("missing"));
        assert_refused(admin.settings(missing), UnknownTopicOrPartition);
        assert_refused(admin.set(missing, &[("retention.ms", "1")]), UnknownTopicOrPartition);
        Ok(())
    });
}

#[test]
fn validating_a_change_gives_the_verdict_and_changes_nothing() {
    on_queue(1, |queue| {
        for (resource, name, refusal) in [
            (Resource::Topic(&queue.topic.name), "retention.bytes", InvalidConfig),
            (Resource::Group(&queue.group), DELIVERY_LIMIT, InvalidConfig),
            (Resource::Cluster, "log.retention.bytes", InvalidRequest),
        ] {
            let mut admin = queue.connect()?;
            let before = admin.settings(resource)?;
            let validation = |value| set_request(resource, &[(name, value)]).with_validate_only(true);
            admin.alter(&validation("7"))?;
            assert_refused(admin.alter(&validation("seven")), refusal);
            assert_eq!(admin.settings(resource)?, before);
        }
        Ok(())
    });
}

#[test]
fn settings_that_scripts_already_carry_are_accepted() {
    let builder = Cluster::bailee(1).set("group.share.enable", true).set("min.insync.replicas", 1);
    on_cluster(builder, |cluster| {
        let mut admin = Connection::open(cluster.node(1).address())?;
        let settings = [
            ("min.insync.replicas", "1"),
            ("max.message.bytes", "2000000"),
            ("segment.ms", "600000"),
            ("cleanup.policy", "delete"),
        ];
        admin.create_topic_with("jobs", 1, &settings)?;
        let queue = Queue::open(cluster.node(1).address(), "jobs")?;
        for (name, value) in settings {
            assert_setting(&queue, Resource::Topic("jobs"), name, (value, FROM_TOPIC))?;
        }

        let stored = queue.fill(1)?;
        for level in ["read_committed", "read_uncommitted"] {
            let queue = Queue::open(queue.node, "jobs")?;
            queue.set("share.isolation.level", level)?;
            assert_eq!(queue.remaining()?[0].record, stored[0]);
        }
        Ok(())
    });
}

#[test]
fn resources_with_settings_are_listed_by_type() {
    on_queue(1, |queue| {
        let queue = Queue { group: unique("configured"), ..queue };
        queue.set(DELIVERY_LIMIT, "3")?;
        let resources =
            [Resource::Topic(&queue.topic.name), Resource::Group(&queue.group), Resource::Broker("1")];
        for wanted in resources {
            let request = ListConfigResourcesRequest::default().with_resource_types(vec![wanted.kind()]);
            let response = queue.connect()?.call(1, &request)?;
            check(response.error_code)?;
            let listed = response.config_resources;
            assert!(listed.iter().all(|resource| resource.resource_type == wanted.kind()), "{listed:?}");
            assert!(listed.iter().any(|resource| &*resource.resource_name == wanted.name()), "{listed:?}");
        }
        Ok(())
    });
}
