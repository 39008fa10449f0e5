//! Nodes fall silent with their connections open, and then carry on.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records};
use bailee_chaos::scenario::{next_node, on_cluster};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Ack, batch, produce_request};
use bailee_rig::Cluster;

use super::{PROBATION, await_listing, queue_on_every_coordinator};

/// Longer than a leader lasts without a quorum, and shorter than a home holds a request.
const FREEZE: Duration = Duration::from_secs(3);

#[test]
fn every_coordinator_recovers_after_two_of_three_nodes_froze_under_a_produce() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queues = queue_on_every_coordinator(cluster.node(1).address())?;
        // In turn, so that every coordinator's leader is the one left awake.
        for awake in cluster.ids() {
            let mut frozen = cluster.ids();
            frozen.retain(|&id| id != awake);
            let queues: Vec<_> =
                queues.iter().map(|queue| queue.via(cluster.node(awake).address())).collect();
            let batch = batch::sequenced(queues[0].connect()?.init_producer()?, &["pending"]);
            let mut connections = queues.iter().map(Queue::connect).collect::<Result<Vec<_>>>()?;

            frozen.iter().try_for_each(|&id| cluster.freeze(id))?;
            for (queue, connection) in queues.iter().zip(&mut connections) {
                connection.send(12, &produce_request(&queue.topic, 0, batch.clone()))?;
            }
            sleep(FREEZE);
            frozen.iter().try_for_each(|&id| cluster.thaw(id))?;

            for queue in &queues {
                eventually(|| queue.connect()?.produce(&queue.topic, 0, batch.clone()))?;
                queue.produce_insistently(0, "later")?;
            }
            cluster.wait_all_ready()?;
            for queue in &queues {
                let mut member = queue.via(cluster.node(next_node(cluster, awake)).address()).join()?;
                let accepted = queue.drain(&mut member)?;
                let seen: Vec<_> = accepted.iter().map(|seen| (&*seen.record.value, seen.count)).collect();
                assert_eq!(seen, [("pending", 1), ("later", 1)], "with node {awake} awake");
                member.close(&[])?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_home_that_thaws_takes_no_lock_from_the_members_that_left_it() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let holder = || {
            queue.fill(1)?;
            let mut member = queue.join()?;
            anyhow::Ok((member.take()?, member))
        };
        let mut holders = [holder()?, holder()?, holder()?];

        cluster.freeze(1)?;
        await_listing(cluster.node(2).address(), 1, false)?;
        let queue = queue.via(cluster.node(2).address());
        queue.await_leaders()?;
        // Node 1 will find their old connections closed.
        for (_, member) in &mut holders {
            member.connection = queue.connect()?;
        }
        let [(renewed, renewing), (_, heartbeating), _silent] = &mut holders;
        renewing.acknowledge(renewed, Ack::Renew)?;
        heartbeating.heartbeat()?;
        let mut rival = queue.join()?;
        assert_eq!(queue.drain(&mut rival)?, []);

        cluster.thaw(1)?;
        await_listing(cluster.node(2).address(), 1, true)?;
        let thawed = Instant::now();
        while thawed.elapsed() < PROBATION {
            heartbeating.heartbeat()?;
            assert_eq!(rival.poll()?, []);
        }

        // Only a holder can release.
        for (held, member) in &mut holders {
            member.acknowledge(held, Ack::Release)?;
            assert_eq!(rival.take()?, delivered(&records(held), 2));
        }
        Ok(())
    });
}
