use bailee_chaos::native::Flow;
use bailee_chaos::scenario::start_all;
use bailee_client::Error;

use super::*;

/// Hurts each of the nodes in turn, under clients that were told of only one.
fn nothing_is_repeated_or_refused(nodes: &[NodeId], hurt: fn(&mut Cluster, NodeId) -> Result<()>) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let flow = Flow::start(cluster, TOPIC)?;
        for &node in nodes {
            let address = cluster.node(node).api_address().to_string();
            assert!(flow.nodes()?.contains(&address), "no client is at node {node}");
            hurt(cluster, node)?;
            flow.await_more(1000)?;
            assert!(!flow.nodes()?.contains(&address));
            if cluster.node(node).pid().is_some() {
                cluster.thaw(node)?;
            }
            start_all(cluster)?;
        }
        let tally = flow.finish()?;
        assert_eq!((tally.repeats, tally.errors), (Vec::new(), Vec::new()));
        Ok(())
    });
}

#[test]
fn when_each_node_is_killed() {
    nothing_is_repeated_or_refused(&[1, 2, 3], Cluster::kill);
}

#[test]
fn when_a_node_is_stopped() {
    nothing_is_repeated_or_refused(&[1], |cluster, node| cluster.terminate(node).map(drop));
}

#[test]
fn when_a_node_is_frozen() {
    nothing_is_repeated_or_refused(&[1], Cluster::freeze);
}

#[test]
fn a_verdict_waits_out_a_total_outage_and_a_call_gives_up() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        let lease = consumer.recv().await?;
        cluster.kill(1)?;
        let accepting = lease.accept();
        let impatient = client.clone().with_timeout(Duration::from_millis(300));
        assert!(matches!(impatient.admin().group(GROUP).await, Err(Error::Unavailable(_))));
        assert!(matches!(Client::connect(cluster.api_addresses()).await, Err(Error::Unreachable { .. })));
        start_all(cluster)?;
        accepting.await?;
        fill(&client, ["b"]).await?;
        assert_eq!(consumer.recv().await?.text()?, "b");
        Ok(())
    });
}
