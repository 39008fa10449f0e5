//! Requests that parse, and ask for something absurd.

use bailee_chaos::queue::{DELIVERY_LIMIT, HEARTBEAT_INTERVAL, LOCK_DURATION, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{Ack, Resource, assert_refused, assert_refused_naming, batch};
use kafka_protocol::ResponseError::{
    InvalidConfig, InvalidRecordState, InvalidRequest, InvalidTimestamp, InvalidTopicException,
    UnknownTopicOrPartition,
};
use kafka_protocol::messages::share_acknowledge_request::AcknowledgementBatch;

use super::{impatient_connection, survives};

const BAD_TOPIC_SETTINGS: [(&str, &str); 7] = [
    ("no.such.setting", "1"),
    ("retention.ms", "-2"),
    ("retention.ms", "a week"),
    ("retention.bytes", "99999999999999999999"),
    ("max.message.bytes", "-1"),
    ("cleanup.policy", "compact"),
    ("errors.deadletterqueue.group.enable", "maybe"),
];

const BAD_GROUP_SETTINGS: [(&str, &str); 7] = [
    ("share.no.such.setting", "1"),
    (LOCK_DURATION, "999"),
    (HEARTBEAT_INTERVAL, "0"),
    ("share.isolation.level", "serializable"),
    ("share.renew.acknowledge.enable", "maybe"),
    ("errors.deadletterqueue.topic.name", "__internal"),
    ("errors.deadletterqueue.copy.record.enable", "maybe"),
];

const BAD_BROKER_SETTINGS: [(&str, &str); 4] = [
    ("no.such.setting", "1"),
    ("log.retention.ms", "a week"),
    ("message.max.bytes", "-1"),
    ("errors.deadletterqueue.auto.create.topics.enable", "maybe"),
];

#[test]
fn a_bad_setting_is_named_and_refused_with_all_that_came_with_it() {
    on_queue(1, |queue| {
        let mut admin = queue.connect()?;
        for (resource, sound, bad_settings, refusal) in [
            (
                Resource::Topic(&queue.topic.name),
                ("segment.ms", "1000"),
                &BAD_TOPIC_SETTINGS[..],
                InvalidConfig,
            ),
            (Resource::Group(&queue.group), (DELIVERY_LIMIT, "3"), &BAD_GROUP_SETTINGS, InvalidConfig),
            (Resource::Cluster, ("log.retention.bytes", "1000000"), &BAD_BROKER_SETTINGS, InvalidRequest),
        ] {
            let before = admin.settings(resource)?;
            for &(name, value) in bad_settings {
                assert_refused_naming(admin.set(resource, &[sound, (name, value)]), refusal, name);
            }
            assert_eq!(admin.settings(resource)?, before);
        }
        Ok(())
    });
}

#[test]
fn settings_that_conflict_or_cannot_change_live_are_refused() {
    on_queue(1, |queue| {
        let mut admin = queue.connect()?;
        assert_refused_naming(queue.set(HEARTBEAT_INTERVAL, "50000"), InvalidConfig, "heartbeat");
        let fixed = admin.set(Resource::Cluster, &[("auto.create.topics.enable", "false")]);
        assert_refused_naming(fixed, InvalidRequest, "auto.create.topics.enable");
        let twice = admin.set_group(&queue.group, &[(DELIVERY_LIMIT, "3"), (DELIVERY_LIMIT, "4")]);
        assert_refused(twice, InvalidRequest);
        Ok(())
    });
}

#[test]
fn a_topic_with_a_bad_setting_is_not_created() {
    on_queue(1, |queue| {
        let (mut admin, topic) = (queue.connect()?, unique("refused"));
        for (name, value) in BAD_TOPIC_SETTINGS {
            assert_refused_naming(admin.create_topic_with(&topic, 1, &[(name, value)]), InvalidConfig, name);
        }
        assert_refused(admin.topic(&topic), UnknownTopicOrPartition);
        Ok(())
    });
}

#[test]
fn an_illegal_topic_name_is_refused() {
    survives(|queue| {
        for name in ["", ".", "..", "with space", "a/b", "../escape", "nul\0", "naïve", &"x".repeat(250)] {
            println!("{name:?}");
            assert_refused_naming(queue.connect()?.create_topic(name, 1), InvalidTopicException, "name");
        }
        Ok(())
    });
}

#[test]
fn a_record_from_the_future_is_refused_with_its_batch() {
    survives(|queue| {
        let batch = batch::of([batch::record("punctual"), batch::aged("early", -2 * 3600 * 1000)]);
        assert_refused(queue.connect()?.produce(&queue.topic, 0, batch), InvalidTimestamp);
        Ok(())
    });
}

#[test]
fn overlapping_or_absurd_acknowledgements_change_nothing() {
    const ACCEPT: &[i8] = &[Ack::Accept as i8];
    on_queue(1, |queue| {
        let stored = queue.fill(10)?;
        let mut member = queue.join()?;
        member.connection = impatient_connection(&queue)?;
        let held = member.hold(10)?;
        for (ranges, expected) in [
            (&[(0, 5, ACCEPT), (3, 9, ACCEPT)][..], InvalidRequest),
            (&[(5, 9, ACCEPT), (0, 4, ACCEPT)], InvalidRequest),
            (&[(0, 5, ACCEPT), (5, 9, ACCEPT)], InvalidRecordState),
            (&[(5, 4, ACCEPT)], InvalidRequest),
            (&[(0, 10, ACCEPT)], InvalidRequest),
            (&[(0, i64::MAX, ACCEPT)], InvalidRequest),
            (&[(i64::MIN, i64::MAX, ACCEPT)], InvalidRequest),
            (&[(i64::MIN, i64::MAX, &[1, 1])], InvalidRequest),
            (&[(0, 9, &[1, 1])], InvalidRequest),
            (&[(0, 9, &[])], InvalidRequest),
            (&[(0, 4, ACCEPT), (5, 9, &[5])], InvalidRequest),
            (&[(0, 9, &[-1])], InvalidRequest),
            (&[(0, 9, &[Ack::Renew as i8])], InvalidRequest),
        ] {
            println!("{ranges:?}");
            let batches = ranges.iter().map(|&(first, last, types)| {
                AcknowledgementBatch::default()
                    .with_first_offset(first)
                    .with_last_offset(last)
                    .with_acknowledge_types(types.to_vec())
            });
            let mut request = member.acknowledge_request(&held, Ack::Accept);
            request.topics[0].partitions[0].acknowledgement_batches = batches.collect();
            assert_refused(member.acknowledge_with(&request), expected);
        }
        member.acknowledge(&held, Ack::Release)?;
        assert_eq!(queue.drain(&mut member)?, delivered(&stored, 2));
        Ok(())
    });
}
