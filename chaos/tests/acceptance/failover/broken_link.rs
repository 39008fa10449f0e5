//! Nodes 1 and 2 lose each other, and both still reach node 3.

use anyhow::Result;
use bailee_chaos::scenario::{on_stopped, start_all};
use bailee_chaos::stock::{Client, Traffic, id_at_home};
use bailee_rig::{Cluster, NodeId, bailee_command};

use super::PROBATION;
use super::proxy::Proxy;
use super::undisturbed::{assert_undisturbed, crews_at, flows_at, hand_out};

#[test]
fn a_link_that_falls_silent_goes_unnoticed() {
    goes_unnoticed(Client::Python, Proxy::fall_silent);
}

#[test]
fn a_link_that_refuses_connections_goes_unnoticed() {
    goes_unnoticed(Client::Go, Proxy::close);
}

/// Has node `from` reach node `to` through a proxy.
fn divert(cluster: &mut Cluster, from: NodeId, to: NodeId) -> Result<Proxy> {
    let direct = cluster.node(to).peer_address();
    let proxy = Proxy::to(direct)?;
    let (command, mut diverted) = (cluster.node_mut(from).command_mut(), bailee_command()?);
    for argument in command.get_args() {
        diverted.arg(argument.to_string_lossy().replace(&direct.to_string(), &proxy.address().to_string()));
    }
    *command = diverted;
    Ok(proxy)
}

/// One for each node. It fails if a node was taken for dead, since that node has then lost its clients.
fn ids_at_each_home(cluster: &Cluster) -> Result<Vec<String>> {
    cluster.ids().into_iter().map(|home| id_at_home(cluster, home, "probe")).collect()
}

fn goes_unnoticed(client: Client, break_link: fn(&Proxy)) {
    on_stopped(Cluster::bailee(3), |cluster| {
        let link = [divert(cluster, 1, 2)?, divert(cluster, 2, 1)?];
        start_all(cluster)?;
        let ids = ids_at_each_home(cluster)?;
        let flows = flows_at(cluster, client, &[1, 2])?;
        let mut traffic = Traffic { flows, crews: crews_at(cluster, client, &[1, 2])? };
        hand_out(&mut traffic, "job")?;
        let carried = || link.iter().map(Proxy::bytes_carried).sum::<usize>();
        let before = carried();
        traffic.await_steady_flows()?;
        traffic.run_until("the nodes to use the link", |_| carried() > before)?;

        link.iter().for_each(break_link);
        traffic.run_for(PROBATION)?;
        assert_undisturbed(traffic, cluster.node(2).address())?;
        assert_eq!(ids_at_each_home(cluster)?, ids);
        assert!(cluster.nodes().all(|node| node.is_ready()));
        Ok(())
    });
}
