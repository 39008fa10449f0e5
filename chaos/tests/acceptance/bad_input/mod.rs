//! Bad input is refused within seconds and in bounded memory, changes nothing, and stops nobody else.

mod batches;
mod frames;
mod requests;
mod startup;

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::Connection;
use bailee_rig::Cluster;

/// Well below what believing any of the claimed sizes would cost.
const MEMORY_BOUND: u64 = 400 << 20;
/// "Within seconds", with room for a debug build on a busy machine.
const PROMPTLY: Duration = Duration::from_secs(20);

/// Runs `abuse`, then checks that the node stored none of it, stayed small and goes on.
#[track_caller]
fn survives(abuse: impl FnOnce(&Queue) -> Result<()>) {
    on_cluster(Cluster::bailee(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let mut bystander = queue.connect()?;
        abuse(&queue)?;

        assert_eq!(bystander.metadata()?.topics.len(), 1);
        assert_eq!(queue.fill(1)?[0].offset, 0, "something was stored");
        let peak = peak_memory(cluster.node(1).pid().context("the node is stopped")?)?;
        assert!(peak < MEMORY_BOUND, "the node grew to {} MiB", peak >> 20);
        Ok(())
    });
}

fn impatient_connection(queue: &Queue) -> Result<Connection> {
    let connection = queue.connect()?;
    connection.set_timeout(PROMPTLY)?;
    Ok(connection)
}

/// The kernel's high-water mark, since sampling would miss a short spike.
fn peak_memory(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
}
