//! Nodes die, stop and come back.

mod abandoned;
mod broken_link;
mod damaged;
mod five_nodes;
mod frozen;
mod held_jobs;
mod lifecycle;
mod long_jobs;
mod lost_home;
mod planned_stop;
mod producers;
mod proxy;
mod snapshot;
mod survivors;
mod total_outage;
mod undisturbed;
mod wiped;

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::Connection;
use bailee_rig::{Cluster, NodeId};

const SHARE_COORDINATORS: usize = 12;

/// Enough partitions to fall on several share coordinators, and so on several leaders.
const SPREAD: i32 = 12;
/// Partitions are dealt to the share coordinators in runs of eight.
const ON_EVERY_COORDINATOR: i32 = 8 * SHARE_COORDINATORS as i32;

/// For a record that is held through many waits.
const ENDLESS_LOCK: &str = "600000";

/// Longer than the two missed heartbeats after which a member counts as gone.
const PROBATION: Duration = Duration::from_secs(5);

/// New topics go to the share coordinators in turn.
fn queue_on_every_coordinator(node: SocketAddr) -> Result<Vec<Queue>> {
    (0..SHARE_COORDINATORS).map(|_| Queue::create(node, 1)).collect()
}

/// Waits until `witness` lists `node` among the living, or no longer does.
fn await_listing(witness: SocketAddr, node: NodeId, listed: bool) -> Result<()> {
    eventually(|| {
        let brokers = Connection::open(witness)?.metadata()?.brokers;
        let is_listed = brokers.iter().any(|broker| *broker.node_id == node as i32);
        ensure!(is_listed == listed, "{witness} lists {brokers:?}");
        Ok(())
    })
}

/// The documented step: empties a stopped node's data folder, and starts it again.
fn rebuild(cluster: &mut Cluster, id: NodeId) -> Result<()> {
    let folder = cluster.node(id).data_dir();
    fs::remove_dir_all(folder)?;
    fs::create_dir(folder)?;
    cluster.start(id)?;
    cluster.wait_ready(id)
}
