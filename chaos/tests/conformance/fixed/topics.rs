//! CreateTopics, CreatePartitions and DeleteTopics.

use anyhow::Result;
use bailee_chaos::wire::topics::{delete_topic_request, grow_topic_request};
use bailee_chaos::wire::{create_topic_request, text};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest};

use super::interview::{Interview, missing_topic, sorted};

pub fn ask(it: &mut Interview) -> Result<()> {
    create(it)?;
    grow(it)?;
    delete(it)
}

fn create(it: &mut Interview) -> Result<()> {
    let topic = |name: &str, partitions| create_topic_request(name, partitions).topics.remove(0);
    let with_setting = |topic: CreatableTopic, name, value: Option<&str>| {
        topic.with_configs(vec![
            CreatableTopicConfig::default().with_name(text(name)).with_value(value.map(text)),
        ])
    };
    let placed_on = |topic: CreatableTopic, broker: i32| {
        topic.with_assignments(vec![
            CreatableReplicaAssignment::default().with_broker_ids(vec![broker.into()]),
        ])
    };
    let cases = [
        ("a sound topic", vec![topic("made.one", 2)]),
        ("the default size", vec![topic("made-default", -1)]),
        ("a taken name", vec![topic("made.one", 2)]),
        ("a name that differs only in . and _", vec![topic("made_one", 1)]),
        ("one name twice", vec![topic("twice", 1), topic("twice", 1)]),
        ("a sound topic beside a bad one", vec![topic("made-beside", 1), topic("a b", 1)]),
        ("an empty name", vec![topic("", 1)]),
        ("the name ..", vec![topic("..", 1)]),
        ("the longest name", vec![topic(&"n".repeat(249), 1)]),
        ("too long a name", vec![topic(&"n".repeat(250), 1)]),
        ("no partitions", vec![topic("bad", 0)]),
        ("-2 partitions", vec![topic("bad", -2)]),
        ("two billion partitions", vec![topic("bad", i32::MAX)]),
        ("no replicas", vec![topic("bad", 1).with_replication_factor(0)]),
        ("more replicas than nodes", vec![topic("too-replicated", 1).with_replication_factor(2)]),
        ("a placement", vec![placed_on(topic("placed", -1), 1)]),
        ("a placement and a size", vec![placed_on(topic("bad-placed", 1), 1)]),
        ("a placement on no node", vec![placed_on(topic("misplaced", -1), 7)]),
        ("an unknown setting", vec![with_setting(topic("bad", 1), "no.such", Some("1"))]),
        ("a malformed setting", vec![with_setting(topic("bad", 1), "retention.ms", Some("soon"))]),
        ("a null setting", vec![with_setting(topic("bad-null", 1), "retention.ms", None)]),
        ("compaction", vec![with_setting(topic("compacted", 1), "cleanup.policy", Some("compact"))]),
    ];
    let cases = cases.map(|(what, topics)| (what, CreateTopicsRequest::default().with_topics(topics)));
    let dry_run = ("a dry run", create_topic_request("dry", 4).with_validate_only(true));
    for (what, request) in cases.into_iter().chain([dry_run]) {
        it.ask(&format!("create topics: {what}"), 7, &request, |created| {
            sorted(created.topics.iter().map(|it| (it.error_code, it.num_partitions, it.replication_factor)))
        })?;
    }
    note_sizes(it, "after creating", &["made.one", "made-beside", "twice", "bad", "dry"])
}

fn grow(it: &mut Interview) -> Result<()> {
    it.topic("grown", 2)?;
    let to = |count| grow_topic_request("grown", count);
    let mut twice = to(5);
    twice.topics.extend(to(6).topics);
    let placed = |count, broker: i32| {
        let mut request = to(count);
        let placement = CreatePartitionsAssignment::default().with_broker_ids(vec![broker.into()]);
        request.topics[0].assignments = Some(vec![placement]);
        request
    };
    let cases = [
        ("to more", to(3)),
        ("to as many", to(3)),
        ("to fewer", to(1)),
        ("to -1", to(-1)),
        ("in a dry run", to(9).with_validate_only(true)),
        ("twice at once", twice),
        ("with too few placements", placed(9, 1)),
        ("with a placement on no node", placed(4, 7)),
        ("that is missing", grow_topic_request("missing", 2)),
    ];
    for (what, request) in cases {
        it.ask(&format!("grow a topic {what}"), 3, &request, |it| {
            sorted(it.results.iter().map(|it| it.error_code))
        })?;
    }
    note_sizes(it, "after growing", &["grown"])
}

fn delete(it: &mut Interview) -> Result<()> {
    let [named, identified, kept] = ["by-name", "by-id", "kept"].map(|name| it.topic(name, 1));
    let (named, identified, kept) = (named?, identified?, kept?);
    let by_name = |name: &str| DeleteTopicState::default().with_name(Some(text(name)));
    let by_id = |id| DeleteTopicState::default().with_name(None).with_topic_id(id);
    let cases = [
        ("by name", vec![by_name(&named.name)]),
        ("by id", vec![by_id(identified.id)]),
        ("by a missing name", vec![by_name("missing")]),
        ("by an illegal name", vec![by_name("a b")]),
        ("by a missing id", vec![by_id(missing_topic().id)]),
        ("by neither", vec![DeleteTopicState::default().with_name(None)]),
        ("by both", vec![by_name(&kept.name).with_topic_id(kept.id)]),
        ("twice at once", vec![by_name(&kept.name), by_name(&kept.name)]),
    ];
    let cases = cases.map(|(how, topics)| (how, 6, DeleteTopicsRequest::default().with_topics(topics)));
    for (how, version, request) in
        cases.into_iter().chain([("in version 5", 5, delete_topic_request(5, "missing"))])
    {
        it.ask(&format!("delete a topic {how}"), version, &request.with_timeout_ms(30_000), |deleted| {
            sorted(deleted.responses.into_iter().map(|topic| (topic.error_code, topic.name)))
        })?;
    }
    note_sizes(it, "after deleting", &["by-name", "by-id", "kept"])
}

fn note_sizes(it: &mut Interview, when: &str, topics: &[&str]) -> Result<()> {
    it.settle()?;
    for topic in topics {
        let size = it.connection.topic(topic).map(|topic| topic.partitions);
        it.note(&format!("the size of {topic} {when}"), size.map_err(|error| error.to_string()));
    }
    Ok(())
}
