//! What reaches a dead-letter topic, and which topics may be one.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_DURATION, Queue};
use bailee_chaos::record::{records, values};
use bailee_chaos::scenario::{on_cluster, on_queue};
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::{Ack, Member, Resource, assert_refused, batch, text};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use super::{
    COPY_RECORD, EXHAUSTED, Letter, REJECTED, TAKES_DEAD_LETTERS, TOPIC_NAME, assert_copies,
    create_dead_letter_topic, name_dead_letter_topic, reject_one,
};

const AUTO_CREATE: &str = "errors.deadletterqueue.auto.create.topics.enable";
const PREFIX: &str = "errors.deadletterqueue.topic.name.prefix";

/// Gives a copy that must not be made the time to be made.
fn linger(member: &mut Member) -> Result<()> {
    assert_eq!(member.fetch(Duration::from_secs(1))?, []);
    Ok(())
}

#[test]
fn rejected_and_exhausted_records_are_copied_with_their_cause_and_count() {
    on_queue(1, |queue| {
        let target = name_dead_letter_topic(&queue)?;
        create_dead_letter_topic(&queue, &target, 1)?;
        queue.set(DELIVERY_LIMIT, "2")?;
        queue.produce(0, &["accepted", "rejected", "released", "abandoned"])?;
        let mut member = queue.join()?;
        let first = member.hold(4)?;
        member.acknowledge(&first[..1], Ack::Accept)?;
        member.acknowledge(&first[1..2], Ack::Reject)?;
        member.acknowledge(&first[2..], Ack::Release)?;
        let second = member.hold(2)?;
        member.acknowledge(&second[..1], Ack::Release)?;
        member.close(&[])?;

        let deaths = [(&first[1], REJECTED), (&second[0], EXHAUSTED), (&second[1], EXHAUSTED)];
        assert_copies(&queue, &target, &deaths.map(|(last, cause)| Letter::of(&queue, last, cause)))?;
        assert_eq!(queue.progress(0)?, Progress { start: 4, lag: 0 });
        let shared = records(&Queue::open(queue.node, &target)?.remaining()?);
        assert_eq!(
            values(&shared),
            ["rejected", "released", "abandoned"],
            "a share group can read the copies"
        );
        Ok(())
    });
}

#[test]
fn a_record_whose_last_lock_expires_is_copied() {
    on_queue(1, |queue| {
        let target = name_dead_letter_topic(&queue)?;
        create_dead_letter_topic(&queue, &target, 1)?;
        queue.connect()?.set_group(&queue.group, &[(DELIVERY_LIMIT, "2"), (LOCK_DURATION, "1000")])?;
        queue.fill(1)?;
        let mut member = queue.join()?;
        let last = member.hold(2)?.remove(1);
        assert_copies(&queue, &target, &[Letter::of(&queue, &last, EXHAUSTED)])
    });
}

#[test]
fn key_value_and_headers_are_copied_only_on_request() {
    on_queue(1, |queue| {
        let target = name_dead_letter_topic(&queue)?;
        create_dead_letter_topic(&queue, &target, 1)?;
        let mut record = batch::record("value");
        record.key = Some("key".into());
        record.headers.insert(text("trace"), Some("abc".into()));
        queue.connect()?.produce(&queue.topic, 0, batch::of([record.clone(), record]))?;
        let mut member = queue.join()?;
        let held = member.hold(2)?;

        member.acknowledge(&held[..1], Ack::Reject)?;
        let mut whole = Letter { key: Some("key".into()), ..Letter::of(&queue, &held[0], REJECTED) };
        whole.headers.insert("trace".to_owned(), "abc".to_owned());
        assert_copies(&queue, &target, std::slice::from_ref(&whole))?;

        queue.connect()?.unset(Resource::Group(&queue.group), COPY_RECORD)?;
        member.acknowledge(&held[1..], Ack::Reject)?;
        let bare = Letter { value: None, ..Letter::of(&queue, &held[1], REJECTED) };
        assert_copies(&queue, &target, &[whole, bare])
    });
}

#[test]
fn a_copy_waits_until_its_topic_exists_and_is_enabled_and_holds_nothing_up() {
    on_queue(1, |queue| {
        let target = name_dead_letter_topic(&queue)?;
        let (mut member, mut admin) = (queue.join()?, queue.connect()?);
        let while_missing = reject_one(&queue, &mut member)?;
        linger(&mut member)?;
        assert_refused(admin.topic(&target), UnknownTopicOrPartition);

        let topic = admin.create_topic(&target, 1)?;
        let while_disabled = reject_one(&queue, &mut member)?;
        linger(&mut member)?;
        assert_eq!(admin.offsets(&topic, 0)?, 0..0);
        assert_eq!(queue.progress(0)?, Progress { start: 2, lag: 0 });

        admin.set(Resource::Topic(&target), &[(TAKES_DEAD_LETTERS, "true")])?;
        assert_copies(&queue, &target, &[while_missing, while_disabled])
    });
}

#[test]
fn the_broker_may_create_the_topic() {
    on_cluster(Cluster::bailee(1).set("num.partitions", 3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let (target, mut admin) = (name_dead_letter_topic(&queue)?, queue.connect()?);
        admin.set(Resource::Cluster, &[(AUTO_CREATE, "true")])?;
        assert_copies(&queue, &target, &[reject_one(&queue, &mut queue.join()?)?])?;
        assert_eq!(admin.topic(&target)?.partitions, 3);
        assert_eq!(
            admin.setting(Resource::Topic(&target), TAKES_DEAD_LETTERS)?.value.as_deref(),
            Some("true")
        );
        Ok(())
    });
}

#[test]
fn a_topic_gets_copies_only_while_it_has_the_brokers_prefix() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let (mut member, mut admin) = (queue.join()?, queue.connect()?);
        let mut expected = Vec::new();
        create_dead_letter_topic(&queue, "failed.jobs", 1)?;
        admin.set_group(&queue.group, &[(TOPIC_NAME, "failed.jobs"), (COPY_RECORD, "true")])?;
        // The first misfit is the default prefix.
        for fitting in ["failed.", ""] {
            let letter = reject_one(&queue, &mut member)?;
            linger(&mut member)?;
            assert_copies(&queue, "failed.jobs", &expected)?;

            admin.set(Resource::Cluster, &[(PREFIX, fitting)])?;
            expected.push(letter);
            assert_copies(&queue, "failed.jobs", &expected)?;
            admin.set(Resource::Cluster, &[(PREFIX, "other.")])?;
        }
        Ok(())
    });
}
