//! Measures a cluster that has no clients.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_rig::{Cluster, Node, Usage};

/// Time for the work of starting to end before the nodes count as idle.
const SETTLE: Duration = Duration::from_secs(2);

pub struct Idle {
    /// From starting every node on an empty folder until all are ready.
    pub cluster_start: Duration,
    pub rest: Rest,
}

/// Each figure is that of the worst node.
pub struct Rest {
    /// From starting a stopped node, while the others run, until it is ready.
    pub node_restart: Duration,
    pub percent_of_core: f64,
    pub rss_bytes: u64,
}

pub fn measure(cluster: &mut Cluster, length: Duration) -> Result<Idle> {
    Ok(Idle { cluster_start: time_start(cluster)?, rest: measure_rest(cluster, length)? })
}

/// Watches a running cluster for `length`, and then restarts its nodes in turn.
pub fn measure_rest(cluster: &mut Cluster, length: Duration) -> Result<Rest> {
    thread::sleep(SETTLE);
    let before = usage_by_node(cluster)?;
    let began = Instant::now();
    thread::sleep(length);
    let after = usage_by_node(cluster)?;
    let elapsed = began.elapsed();
    let mut cpu = Duration::ZERO;
    let mut rss_bytes = 0;
    for (before, after) in before.iter().zip(&after) {
        cpu = cpu.max(after.cpu.saturating_sub(before.cpu));
        rss_bytes = rss_bytes.max(after.rss_bytes);
    }

    let mut node_restart = Duration::ZERO;
    for id in cluster.ids() {
        cluster.terminate(id)?;
        node_restart = node_restart.max(time_start(cluster)?);
    }
    Ok(Rest { node_restart, percent_of_core: 100.0 * cpu.div_duration_f64(elapsed), rss_bytes })
}

fn time_start(cluster: &mut Cluster) -> Result<Duration> {
    let began = Instant::now();
    cluster.start_all()?;
    cluster.wait_all_ready()?;
    Ok(began.elapsed())
}

fn usage_by_node(cluster: &Cluster) -> Result<Vec<Usage>> {
    cluster.nodes().map(Node::usage).collect()
}
