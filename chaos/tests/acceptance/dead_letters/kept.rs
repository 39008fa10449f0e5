//! Dead letters outlive retention, and go only when an operator says so.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::Delivery;
use bailee_chaos::scenario::{on_cluster, on_queue, start_all};
use bailee_chaos::wire::{Ack, Resource, assert_refused};
use kafka_protocol::ResponseError::InvalidRecordState;

use super::{Letter, REJECTED, assert_copies, create_dead_letter_topic, name_dead_letter_topic};
use crate::retention::{DEFAULT_RETENTION, await_start, vigilant};

/// Accepts the first and the last of three records, each its own batch, and rejects the second.
fn reject_the_second(queue: &Queue) -> Result<Vec<Delivery>> {
    let mut member = queue.join()?;
    for value in ["accepted", "rejected", "accepted"] {
        queue.produce(0, &[value])?;
    }
    let held = member.hold(3)?;
    member.acknowledge(&held[1..2], Ack::Reject)?;
    member.close(&[held[0].clone(), held[2].clone()])?;
    member.leave()?;
    Ok(held)
}

/// Below the start offset, accepting fails only for a dead letter.
fn accept_late(queue: &Queue, finished: &[Delivery]) -> Result<()> {
    let mut member = queue.join()?;
    assert_eq!(member.fetch(Duration::ZERO)?, []);
    let outcome = member.acknowledge(finished, Ack::Accept);
    member.close(&[])?;
    member.leave()?;
    outcome
}

#[test]
fn a_dead_letter_outlives_every_kind_of_retention_and_a_restart() {
    on_cluster(vigilant(1).set("bailee.log.keep.bytes", 0), |cluster| {
        let mut cases = Vec::new();
        for limit in [Some("retention.ms"), Some("retention.bytes"), None] {
            let queue = Queue::create(cluster.node(1).address(), 1)?;
            let target = name_dead_letter_topic(&queue)?;
            let held = reject_the_second(&queue)?;
            match limit {
                Some(limit) => queue.set_topic(limit, "0")?,
                None => queue.connect()?.set(Resource::Cluster, &[(DEFAULT_RETENTION, "1")])?,
            }
            await_start(&queue, 0, 3)?;
            cases.push((queue, target, held));
        }
        // Or the copies would be deleted too, perhaps before they are read.
        cases[0].0.connect()?.set(Resource::Cluster, &[(DEFAULT_RETENTION, "-1")])?;
        cluster.terminate(1)?;
        start_all(cluster)?;

        for (queue, target, held) in cases {
            accept_late(&queue, &held[..1])?;
            assert_refused(accept_late(&queue, &held[1..2]), InvalidRecordState);
            // The copy proves that the record's bytes were kept too.
            create_dead_letter_topic(&queue, &target, 1)?;
            assert_copies(&queue, &target, &[Letter::of(&queue, &held[1], REJECTED)])?;
        }
        Ok(())
    });
}

#[test]
fn deleting_its_record_or_resetting_its_group_removes_a_dead_letter() {
    let removals: [fn(&Queue) -> Result<()>; 2] = [
        |queue| queue.connect()?.delete_records(&queue.topic, 0, 2).map(drop),
        |queue| queue.connect()?.reset(&queue.group, &queue.topic.name, 0, 3),
    ];
    on_queue(1, |queue| {
        for remove in removals {
            let queue = Queue::create(queue.node, 1)?;
            let held = reject_the_second(&queue)?;
            queue.connect()?.delete_records(&queue.topic, 0, 1)?;
            assert_refused(accept_late(&queue, &held[1..2]), InvalidRecordState);
            remove(&queue)?;
            accept_late(&queue, &held[1..2])?;
        }
        Ok(())
    });
}
