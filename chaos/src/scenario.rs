//! Gives a test its servers.
//!
//! A scenario's error becomes a panic while the cluster still exists, so that its logs are kept.

use std::env;
use std::net::SocketAddr;

use anyhow::Result;
use bailee_rig::{Builder, Cluster, NodeId};
use kafka_protocol::messages::FindCoordinatorRequest;

use crate::queue::Queue;
use crate::wait::{eventually, until};
use crate::wire::{Connection, check};

/// Names a running one-node broker, such as Apache Kafka, that [`on_queue`] then uses instead.
const OTHER_BROKER: &str = "CHAOS_BROKER";

/// Runs `scenario` on a cluster whose nodes have yet to be started.
#[track_caller]
pub fn on_stopped(builder: Builder, scenario: impl FnOnce(&mut Cluster) -> Result<()>) {
    let mut cluster = builder.build().unwrap();
    let outcome = scenario(&mut cluster);
    // First, since a crash explains whatever else went wrong.
    for id in cluster.ids() {
        if cluster.node(id).pid().is_some() {
            cluster.node_mut(id).check_alive().unwrap();
        }
        // A debug build outlives a task's panic, which would stop a release build.
        let log = cluster.node(id).log();
        assert_eq!(log.lines().find(|line| line.contains("panicked at")), None, "node {id}");
    }
    outcome.unwrap();
}

/// Runs `scenario` on a cluster that is ready.
#[track_caller]
pub fn on_cluster(builder: Builder, scenario: impl FnOnce(&mut Cluster) -> Result<()>) {
    on_stopped(builder, |cluster| {
        start_all(cluster)?;
        scenario(cluster)
    });
}

/// Runs `scenario` on a new queue of a one-node broker.
#[track_caller]
pub fn on_queue(partitions: i32, scenario: impl FnOnce(Queue) -> Result<()>) {
    let run = |node| scenario(Queue::create(node, partitions)?);
    match env::var(OTHER_BROKER) {
        Ok(node) => warmed_up(&node).and_then(run).unwrap(),
        Err(_) => on_cluster(Cluster::bailee(1), |cluster| run(cluster.node(1).address())),
    }
}

/// Kafka sets its coordinators up only when first asked for them.
pub fn warmed_up(node: &str) -> Result<SocketAddr> {
    let node = node.parse()?;
    let mut connection = Connection::open(node)?;
    let request = FindCoordinatorRequest::default();
    eventually(|| check(connection.call(0, &request)?.error_code))?;
    eventually(|| connection.init_producer())?;
    Ok(node)
}

/// Starts the stopped nodes and waits until all are ready.
pub fn start_all(cluster: &mut Cluster) -> Result<()> {
    cluster.start_all()?;
    cluster.wait_all_ready()
}

/// The node after `id`, round the cluster.
pub fn next_node(cluster: &Cluster, id: NodeId) -> NodeId {
    id % cluster.nodes().count() as NodeId + 1
}

/// Waits until some node has logged a line with each of `words` as a whole word.
pub fn await_log_line(cluster: &Cluster, words: &[&str]) -> Result<()> {
    let has_all = |line: &str| {
        let found: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
        words.iter().all(|word| found.contains(word))
    };
    until(&format!("a log line with {words:?}"), || {
        Ok(cluster.nodes().any(|node| node.log().lines().any(has_all)).then_some(()))
    })
}
