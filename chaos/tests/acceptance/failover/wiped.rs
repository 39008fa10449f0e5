//! A node comes back on an empty data folder.

use bailee_chaos::queue::{LOCK_DURATION, Queue};
use bailee_chaos::record::{delivered, records};
use bailee_chaos::scenario::{next_node, on_cluster};
use bailee_chaos::wire::Ack;
use bailee_rig::{Builder, Cluster};

use super::{ENDLESS_LOCK, ON_EVERY_COORDINATOR, rebuild};

#[test]
fn wiping_each_of_three_nodes_in_turn_loses_nothing() {
    wiping_each_node_in_turn_loses_nothing(Cluster::bailee(3));
}

#[test]
fn wiping_each_of_five_nodes_in_turn_loses_nothing_with_the_log_purged() {
    let builder = Cluster::bailee(5).set("bailee.checkpoint.interval.ms", 50).set("bailee.log.keep.ms", 0);
    wiping_each_node_in_turn_loses_nothing(builder);
}

fn wiping_each_node_in_turn_loses_nothing(builder: Builder) {
    on_cluster(builder, |cluster| {
        let bulk = Queue::create(cluster.node(1).address(), ON_EVERY_COORDINATOR)?;
        let mut stored = bulk.fill(3)?;
        let jobs = Queue::create(bulk.node, 1)?;
        jobs.set(LOCK_DURATION, ENDLESS_LOCK)?;
        jobs.produce(0, &["accepted", "released", "held"])?;
        let mut holder = jobs.join()?;
        let taken = holder.hold(3)?;
        holder.acknowledge(&taken[..1], Ack::Accept)?;
        holder.acknowledge(&taken[1..2], Ack::Release)?;

        for id in cluster.ids() {
            // From the second turn on, these writes need the node that was rebuilt last.
            cluster.kill(id)?;
            let survivor = bulk.via(cluster.node(next_node(cluster, id)).address());
            survivor.await_leaders()?;
            stored.extend(survivor.fill(1)?);
            rebuild(cluster, id)?;
        }

        stored.sort();
        for node in cluster.nodes() {
            assert_eq!(bulk.via(node.address()).read_back()?, stored, "through node {}", node.id());
        }
        let mut rival = jobs.join()?;
        assert_eq!(jobs.drain(&mut rival)?, delivered(&records(&taken[1..2]), 2));
        // Only a holder can release.
        holder.connection = jobs.connect()?;
        holder.acknowledge(&taken[2..], Ack::Release)?;
        assert_eq!(rival.take()?, delivered(&records(&taken[2..]), 2));
        Ok(())
    });
}
