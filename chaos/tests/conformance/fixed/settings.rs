//! IncrementalAlterConfigs, DescribeConfigs and ListConfigResources.

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_CAP, LOCK_DURATION, OFFSET_RESET};
use bailee_chaos::wire::settings::{describe_settings_request, set_request};
use bailee_chaos::wire::{Resource, text};
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, ListConfigResourcesRequest};

use super::interview::{Interview, sorted};

const GROUP: Resource = Resource::Group("tuned");
const TOPIC: Resource = Resource::Topic("tuned");

/// Each setting with values to try. The last one that a broker takes stays.
const GROUP_SETTINGS: &[(&str, &[&str])] = &[
    (
        OFFSET_RESET,
        &["none", "EARLIEST", "by_duration", "by_duration:1h", "by_duration:-PT1H", "by_duration:P1DT2H"],
    ),
    (LOCK_DURATION, &["0", "1000", "3600000", "soon", "", " 20000 ", "15000"]),
    (DELIVERY_LIMIT, &["0", "1", "11", "2.5", "2"]),
    (LOCK_CAP, &["0", "99", "4001", "100"]),
    ("share.heartbeat.interval.ms", &["0", "1000", "50000", "5000"]),
    ("share.session.timeout.ms", &["0", "10000", "45000"]),
    ("share.isolation.level", &["serializable", "read_committed"]),
    ("share.renew.acknowledge.enable", &["maybe", "FALSE", "false"]),
    ("errors.deadletterqueue.topic.name", &["__internal", "a b", "unprefixed", "dlq.tuned"]),
    ("errors.deadletterqueue.copy.record.enable", &["1", "true"]),
    ("no.such", &["1"]),
];
const TOPIC_SETTINGS: &[(&str, &[&str])] = &[
    ("retention.ms", &["-2", "soon", "-1", "86400000"]),
    ("retention.bytes", &["big", "1000000"]),
    ("max.message.bytes", &["-1", "2000000"]),
    ("segment.ms", &["0", "3600000"]),
    ("cleanup.policy", &["shred", "compact", "delete"]),
    ("message.timestamp.type", &["Now", "LogAppendTime"]),
    ("errors.deadletterqueue.group.enable", &["yes", "true"]),
    ("no.such", &["1"]),
];
const CLUSTER_SETTINGS: &[(&str, &[&str])] = &[
    ("log.retention.bytes", &["big", "1000000000"]),
    ("errors.deadletterqueue.topic.name.prefix", &["dead."]),
    ("group.share.delivery.count.limit", &["3"]),
    ("no.such", &["1"]),
];

pub fn ask(it: &mut Interview) -> Result<()> {
    it.topic(TOPIC.name(), 1)?;
    for (resource, settings) in
        [(GROUP, GROUP_SETTINGS), (TOPIC, TOPIC_SETTINGS), (Resource::Cluster, CLUSTER_SETTINGS)]
    {
        for &(name, values) in settings {
            describe(it, "at first", resource, name)?;
            for value in values {
                alter(
                    it,
                    &format!("set {}'s {name} to '{value}'", title(resource)),
                    &set_request(resource, &[(name, value)]),
                )?;
            }
            it.settle()?;
            describe(it, "once set", resource, name)?;
        }
    }
    list_resources(it)?;
    alter_oddly(it)?;
    describe_oddly(it)
}

fn alter_oddly(it: &mut Interview) -> Result<()> {
    let limit = |resource, value| set_request(resource, &[(DELIVERY_LIMIT, value)]);
    let operate = |resource, name, operation, value: Option<&str>| {
        let mut request = set_request(resource, &[(name, "")]);
        let change = &mut request.resources[0].configs[0];
        (change.config_operation, change.value) = (operation, value.map(text));
        request
    };
    let (mut of_no_kind, mut twice) = (limit(GROUP, "3"), limit(GROUP, "3"));
    of_no_kind.resources[0].resource_type = 99;
    twice.resources.extend(limit(GROUP, "4").resources);
    let cases = [
        ("a sound assignment interval", set_request(GROUP, &[("share.assignment.interval.ms", "500")])),
        ("a negative assignment interval", set_request(GROUP, &[("share.assignment.interval.ms", "-2")])),
        ("one replica in sync", set_request(TOPIC, &[("min.insync.replicas", "1")])),
        ("no replica in sync", set_request(TOPIC, &[("min.insync.replicas", "0")])),
        ("a dry run", limit(GROUP, "3").with_validate_only(true)),
        ("a dry run of a bad value", limit(GROUP, "0").with_validate_only(true)),
        ("a sound setting beside a bad one", set_request(GROUP, &[(DELIVERY_LIMIT, "3"), (LOCK_CAP, "0")])),
        ("one setting twice", set_request(GROUP, &[(DELIVERY_LIMIT, "3"), (DELIVERY_LIMIT, "4")])),
        ("one resource twice", twice),
        ("a resource of no kind", of_no_kind),
        ("a nameless group", limit(Resource::Group(""), "3")),
        ("a missing topic", set_request(Resource::Topic("missing"), &[("retention.ms", "1")])),
        ("a broker with no number", set_request(Resource::Broker("first"), &[("log.retention.bytes", "1")])),
        ("a null value", operate(GROUP, DELIVERY_LIMIT, 0, None)),
        ("an unknown operation", operate(GROUP, DELIVERY_LIMIT, 9, Some("3"))),
        ("appending to a number", operate(TOPIC, "retention.ms", 2, Some("1"))),
        ("appending to a list", operate(TOPIC, "cleanup.policy", 2, Some("delete"))),
        ("subtracting from a list", operate(TOPIC, "cleanup.policy", 3, Some("compact"))),
        ("deleting a setting", operate(GROUP, OFFSET_RESET, 1, None)),
        ("deleting an unknown setting", operate(GROUP, "no.such", 1, None)),
    ];
    for (what, request) in cases {
        alter(it, &format!("alter settings: {what}"), &request)?;
    }
    it.settle()?;
    describe(it, "after refused changes", GROUP, DELIVERY_LIMIT)?;
    describe(it, "once deleted", GROUP, OFFSET_RESET)
}

fn describe_oddly(it: &mut Interview) -> Result<()> {
    describe(it, "", Resource::Topic("missing"), "retention.ms")?;
    describe(it, "", Resource::Topic("a b"), "retention.ms")?;
    describe(it, "", Resource::Group(""), DELIVERY_LIMIT)?;
    describe(it, "", Resource::Broker("first"), "log.retention.bytes")?;
    describe(it, "", Resource::Broker("7"), "log.retention.bytes")?;
    describe(it, "", Resource::Broker("1"), "log.retention.bytes")?;
    describe(it, "", Resource::Broker("1"), "group.share.delivery.count.limit")
}

fn list_resources(it: &mut Interview) -> Result<()> {
    for kinds in [vec![], vec![TOPIC.kind()], vec![GROUP.kind()], vec![Resource::Cluster.kind()], vec![99]] {
        let question = format!("list resources of the kinds {kinds:?}");
        it.ask(&question, 1, &ListConfigResourcesRequest::default().with_resource_types(kinds), |listed| {
            let resources =
                listed.config_resources.into_iter().map(|it| (it.resource_type, it.resource_name));
            // Kafka's loggers, of kind 8, are among its internals.
            (
                listed.error_code,
                sorted(
                    resources.filter(|(kind, name)| *kind != 8 && ["tuned", "1"].contains(&name.as_str())),
                ),
            )
        })?;
    }
    Ok(())
}

fn alter(it: &mut Interview, question: &str, request: &IncrementalAlterConfigsRequest) -> Result<()> {
    it.ask(question, 1, request, |altered| {
        sorted(altered.responses.iter().map(|resource| resource.error_code))
    })
}

fn describe(it: &mut Interview, when: &str, resource: Resource, name: &str) -> Result<()> {
    let mut request = describe_settings_request(resource);
    request.resources[0].configuration_keys = Some(vec![text(name)]);
    it.ask(format!("{}'s {name} {when}", title(resource)).trim_end(), 4, &request, |mut described| {
        let resource = described.results.remove(0);
        (
            resource.error_code,
            Vec::from_iter(resource.configs.into_iter().map(|it| (it.value, it.config_source))),
        )
    })
}

fn title(resource: Resource) -> String {
    match resource {
        Resource::Group("tuned") => "the group".to_owned(),
        Resource::Topic("tuned") => "the topic".to_owned(),
        Resource::Cluster => "the cluster".to_owned(),
        other => format!("{other:?}"),
    }
}
