use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records};
use bailee_chaos::scenario::{next_node, on_cluster, on_stopped, start_all};
use bailee_chaos::wait::{eventually, until};
use bailee_chaos::wire::Ack;
use bailee_rig::{Cluster, Node};

fn await_status(node: &Node, path: &str, status: u16) -> Result<()> {
    let what = format!("{status} from {path} of node {}", node.id());
    until(&what, || Ok((node.http_status(path).ok() == Some(status)).then_some(())))
}

#[test]
fn nodes_form_a_cluster_in_any_order() {
    for order in [[1, 2, 3], [3, 2, 1], [2, 3, 1]] {
        on_stopped(Cluster::bailee(3), |cluster| {
            for id in order {
                cluster.start(id)?;
                await_status(cluster.node(id), "/healthz", 200)?;
            }
            cluster.wait_all_ready()?;
            let queue = Queue::create(cluster.node(order[0]).address(), 3)?;
            let stored = queue.fill(5)?;
            assert_eq!(queue.via(cluster.node(order[2]).address()).read_back()?, stored);
            Ok(())
        });
    }
}

#[test]
fn a_node_is_healthy_while_it_runs_and_ready_only_with_a_quorum() {
    on_stopped(Cluster::bailee(3), |cluster| {
        cluster.start(1)?;
        await_status(cluster.node(1), "/healthz", 200)?;
        assert_eq!(cluster.node(1).http_status("/readyz")?, 503);

        start_all(cluster)?;
        cluster.kill(2)?;
        cluster.kill(3)?;
        await_status(cluster.node(1), "/readyz", 503)?;
        assert_eq!(cluster.node(1).http_status("/healthz")?, 200);

        cluster.start(2)?;
        await_status(cluster.node(1), "/readyz", 200)
    });
}

#[test]
fn a_rolling_restart_by_sigterm_exits_cleanly_and_loses_nothing() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 3)?;
        let mut stored = Vec::new();
        for id in cluster.ids() {
            stored.extend(queue.via(cluster.node(id).address()).fill(5)?);
            assert_eq!(cluster.terminate(id)?.code(), Some(0));
            let survivor = queue.via(cluster.node(next_node(cluster, id)).address());
            stored.sort();
            assert_eq!(eventually(|| survivor.read_back())?, stored);
            start_all(cluster)?;
        }
        Ok(())
    });
}

#[test]
fn a_lone_node_keeps_records_and_their_states_over_sigterm() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let stored = queue.produce(0, &["accepted", "released"])?;
        let mut member = queue.join()?;
        let held = member.take()?;
        assert_eq!(records(&held), stored);
        member.acknowledge(&held[..1], Ack::Accept)?;
        member.acknowledge(&held[1..], Ack::Release)?;

        // The member stays connected, which must not keep the node from ending.
        assert_eq!(cluster.terminate(1)?.code(), Some(0));
        start_all(cluster)?;
        assert_eq!(queue.remaining()?, delivered(&stored[1..], 2));
        assert_eq!(queue.read_back()?, stored);
        Ok(())
    });
}
