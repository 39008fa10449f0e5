//! With five nodes and three replicas, a home lacks some partitions.

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_cluster;
use bailee_rig::{Cluster, NodeId};

use super::ON_EVERY_COORDINATOR;

/// Each of `nodes` takes produces for every partition, and the next one delivers them.
fn each_serves_every_partition(cluster: &Cluster, queue: &Queue, nodes: &[NodeId]) -> Result<()> {
    for (&producer, &consumer) in nodes.iter().zip(nodes.iter().cycle().skip(1)) {
        let stored = queue.via(cluster.node(producer).address()).fill(2)?;
        let mut member = queue.via(cluster.node(consumer).address()).join()?;
        assert_eq!(member.accept(stored.len())?, delivered(&stored, 1), "from {producer} to {consumer}");
        member.close(&[])?;
        member.leave()?;
    }
    Ok(())
}

#[test]
fn every_node_serves_every_partition_before_and_after_a_kill() {
    on_cluster(Cluster::bailee(5), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), ON_EVERY_COORDINATOR)?;
        each_serves_every_partition(cluster, &queue, &[1, 2, 3, 4, 5])?;
        let backlog = queue.fill(1)?;

        cluster.kill(1)?;
        let queue = queue.via(cluster.node(5).address());
        queue.await_leaders()?;
        let mut member = queue.join()?;
        assert_eq!(queue.drain(&mut member)?, delivered(&backlog, 1));
        member.close(&[])?;
        each_serves_every_partition(cluster, &queue, &[2, 3, 4, 5])
    });
}
