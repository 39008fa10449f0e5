//! Nodes die, stop and come back.

mod abandoned;
mod five_nodes;
mod frozen;
mod held_jobs;
mod lifecycle;
mod lost_home;
mod producers;
mod snapshot;
mod total_outage;

use std::net::SocketAddr;

use anyhow::Result;
use bailee_chaos::queue::Queue;

const SHARE_COORDINATORS: usize = 12;

/// Enough partitions to fall on several share coordinators, and so on several leaders.
const SPREAD: i32 = 12;

/// New topics go to the share coordinators in turn.
fn queue_on_every_coordinator(node: SocketAddr) -> Result<Vec<Queue>> {
    (0..SHARE_COORDINATORS).map(|_| Queue::create(node, 1)).collect()
}
