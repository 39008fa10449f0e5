//! What a group can do beyond KIP-932: fair grants, backoff, delays, per-key order, pause and rate limit.
//!
//! Times are only ever lower bounds. A wait that must not end lasts an hour, and is cut short by a setting.

mod backoff;
mod changes;
mod delays;
mod fair_grants;
mod ordering;
mod pause;
mod rate_limit;
mod settings;
mod stock;
mod workers;

use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::{next_node, on_cluster, start_all};
use bailee_chaos::stock::leaders;
use bailee_chaos::wait::eventually;
use bailee_rig::Cluster;

const HOUR: &str = "3600000";

/// Partitions are dealt in runs of eight, so these fall on three share coordinators.
const SPREAD: i32 = 17;

/// Runs `scenario` on a new queue of three nodes. They checkpoint often, so a restart reads stored state.
#[track_caller]
fn on_three_nodes(partitions: i32, scenario: impl FnOnce(&mut Cluster, Queue) -> Result<()>) {
    on_cluster(Cluster::bailee(3).set("bailee.checkpoint.interval.ms", 50), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), partitions)?;
        scenario(cluster, queue)
    });
}

/// Runs `check` once the leader of partition 0 is dead, and again once all nodes have died and returned.
/// It is given the queue through a living node.
fn after_each_outage(
    cluster: &mut Cluster,
    queue: &Queue,
    mut check: impl FnMut(&Queue) -> Result<()>,
) -> Result<Queue> {
    let victim = leaders(queue)?[0];
    let queue = queue.via(cluster.node(next_node(cluster, victim)).address());
    cluster.kill(victim)?;
    await_leaders(&queue)?;
    check(&queue)?;

    cluster.ids().into_iter().filter(|id| *id != victim).try_for_each(|id| cluster.kill(id))?;
    start_all(cluster)?;
    await_leaders(&queue)?;
    check(&queue)?;
    Ok(queue)
}

/// Unlike [`Queue::await_leaders`], this appends nothing.
fn await_leaders(queue: &Queue) -> Result<()> {
    eventually(|| queue.connect()?.init_producer())?;
    (0..queue.topic.partitions).try_for_each(|partition| eventually(|| queue.offsets(partition)).map(drop))
}

#[track_caller]
fn assert_waited(since: Instant, least_ms: u64) {
    // Nodes count in whole milliseconds.
    let waited = since.elapsed() + Duration::from_millis(1);
    assert!(waited >= Duration::from_millis(least_ms), "{waited:?} passed, and not {least_ms} ms");
}
