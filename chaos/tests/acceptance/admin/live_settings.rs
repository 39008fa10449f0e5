//! A changed setting takes effect on every node, and outlives them all.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, HEARTBEAT_INTERVAL, LOCK_CAP, Queue};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::{on_cluster, on_queue, start_all};
use bailee_chaos::wait::{eventually, until};
use bailee_chaos::wire::{Ack, Resource, assert_refused};
use bailee_rig::{Cluster, wait_for};
use kafka_protocol::ResponseError::{InvalidRecordState, MessageTooLarge, UnknownMemberId};

#[test]
fn a_members_next_requests_follow_its_groups_new_settings() {
    on_queue(1, |queue| {
        let stored = queue.fill(150)?;
        let mut member = queue.join()?;
        queue.set(LOCK_CAP, "100")?;
        let held = member.take()?;
        assert_eq!(held.len(), 100);
        queue.set(LOCK_CAP, "200")?;
        assert_eq!(member.accept(50)?, delivered(&stored[100..], 1));

        queue.set(HEARTBEAT_INTERVAL, "7000")?;
        assert_eq!(member.heartbeat()?.heartbeat_interval_ms, 7000);

        member.acknowledge(&held, Ack::Renew)?;
        queue.set("share.renew.acknowledge.enable", "false")?;
        assert_refused(member.acknowledge(&held, Ack::Renew), InvalidRecordState);

        member.acknowledge(&held, Ack::Release)?;
        let held = member.hold(100)?;
        queue.set(DELIVERY_LIMIT, "2")?;
        member.acknowledge(&held, Ack::Release)?;
        assert_eq!(queue.drain(&mut member)?, []);
        Ok(())
    });
}

#[test]
fn a_shortened_session_timeout_evicts_a_silent_member() {
    on_queue(1, |queue| {
        let (mut silent, mut admin) = (queue.join()?, queue.connect()?);
        admin
            .set_group(&queue.group, &[(HEARTBEAT_INTERVAL, "100"), ("share.session.timeout.ms", "1000")])?;
        // Less than the default timeout.
        wait_for("the eviction", Duration::from_secs(30), || {
            Ok(admin.describe_group(&queue.group)?.members.is_empty().then_some(()))
        })?;
        assert_refused(silent.heartbeat(), UnknownMemberId);
        Ok(())
    });
}

/// Waits until every node takes a value of `fits` bytes and refuses one that is twice as large.
fn await_size_limit(cluster: &Cluster, queue: &Queue, fits: usize) -> Result<()> {
    for queue in cluster.nodes().map(|node| queue.via(node.address())) {
        eventually(|| queue.produce(0, &["x".repeat(fits)]))?;
        // A node other than the one that was asked may hear of a change a moment later.
        let refusal = until("a refusal", || Ok(queue.produce(0, &["x".repeat(2 * fits)]).err()))?;
        assert_refused(Err::<(), _>(refusal), MessageTooLarge);
    }
    Ok(())
}

#[test]
fn group_topic_and_broker_settings_hold_on_every_node_and_after_a_total_outage() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let node = cluster.node(1).address();
        let (plain, roomy, strict) =
            (Queue::create(node, 1)?, Queue::create(node, 1)?, Queue::create(node, 1)?);
        plain.connect()?.set(Resource::Cluster, &[("message.max.bytes", "2000")])?;
        roomy.set_topic("max.message.bytes", "8000")?;
        strict.set(DELIVERY_LIMIT, "2")?;
        let all_hold = |cluster: &Cluster| {
            await_size_limit(cluster, &plain, 1500)?;
            await_size_limit(cluster, &roomy, 6000)?;
            let (stored, mut member) = (strict.produce_insistently(0, "doomed")?, strict.join()?);
            for count in 1..=2 {
                let held = member.take()?;
                assert_eq!(held, delivered(std::slice::from_ref(&stored), count));
                member.acknowledge(&held, Ack::Release)?;
            }
            assert_eq!(strict.drain(&mut member)?, []);
            member.close(&[])
        };
        all_hold(cluster)?;

        cluster.ids().into_iter().try_for_each(|id| cluster.kill(id))?;
        start_all(cluster)?;
        all_hold(cluster)?;

        roomy.connect()?.unset(Resource::Topic(&roomy.topic.name), "max.message.bytes")?;
        await_size_limit(cluster, &roomy, 1500)
    });
}
