//! A node is killed and returns, and the clients of the others notice neither.

use anyhow::{Result, ensure};
use bailee_chaos::for_each_client;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::stock::{Client, Traffic, leaders};
use bailee_chaos::wait::eventually;
use bailee_rig::{Cluster, NodeId};

use super::undisturbed::{assert_undisturbed, crews_at, flows_at, hand_out};
use super::{ON_EVERY_COORDINATOR, PROBATION};

/// It leads the group coordinator too.
const VICTIM: NodeId = 1;
const SURVIVORS: [NodeId; 2] = [2, 3];

for_each_client!(clients_of_surviving_nodes_see_no_error_and_no_repeat_at_a_kill);
fn clients_of_surviving_nodes_see_no_error_and_no_repeat_at_a_kill(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let flows = flows_at(cluster, client, &SURVIVORS)?;
        // Three queues in a row have three leaders.
        let mut traffic = Traffic { flows, crews: crews_at(cluster, client, &[2, 3, 2])? };
        hand_out(&mut traffic, "job")?;
        traffic.await_steady_flows()?;

        cluster.kill(VICTIM)?;
        traffic.run_for(PROBATION)?;
        assert_undisturbed(traffic, cluster.node(2).address())
    });
}

/// Waits until each of `nodes` leads the same number of partitions, and returns the leaders.
fn await_even_leaders(queue: &Queue, nodes: &[NodeId]) -> Result<Vec<NodeId>> {
    eventually(|| {
        let leaders = leaders(queue)?;
        let led_by = |node| leaders.iter().filter(|&leader| leader == node).count();
        ensure!(nodes.iter().all(|node| led_by(node) == leaders.len() / nodes.len()), "{leaders:?}");
        Ok(leaders)
    })
}

#[test]
fn a_returning_node_gets_its_leaderships_back_unnoticed() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let (queue, all) = (Queue::create(cluster.node(2).address(), ON_EVERY_COORDINATOR)?, cluster.ids());
        let before = await_even_leaders(&queue, &all)?;
        let mut traffic = Traffic { flows: flows_at(cluster, Client::Go, &SURVIVORS)?, crews: Vec::new() };
        traffic.await_steady_flows()?;

        let after = traffic.during(|| {
            cluster.kill(VICTIM)?;
            queue.await_leaders()?;
            ensure!(!leaders(&queue)?.contains(&VICTIM), "a dead node leads");
            start_all(cluster)?;
            await_even_leaders(&queue, &all)
        })?;
        assert_eq!(after, before);
        assert_undisturbed(traffic, cluster.node(VICTIM).address())
    });
}
