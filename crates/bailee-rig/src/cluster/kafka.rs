//! Apache Kafka, the reference that Bailee is compared with.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::node::{Node, NodeId, Readiness, Site};
use super::{HELPER, Settings};
use crate::java::{self, Classpath};
use crate::run;

/// The id of the dedicated controller, which serves no clients.
const CONTROLLER: NodeId = HELPER;

const CLUSTER_ID: &str = "YmFpbGVlLXJpZy1rYWZrYQ";

/// The collector settings of Kafka's own start script.
const JVM_OPTIONS: [&str; 6] = [
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
];
/// The start script's heap, touched up front so that no page fault is charged to a record.
const BROKER_HEAP: [&str; 3] = ["-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch"];
const CONTROLLER_HEAP: [&str; 1] = ["-Xmx512m"];

pub(super) fn provision(root: &Path, size: NodeId, overrides: &Settings) -> Result<Vec<Node>> {
    let classpath = java::kafka_server()?;
    let first = if size == 1 { 1 } else { CONTROLLER };
    let sites = (first..=size).map(|id| Site::reserve(root, id)).collect::<Result<Vec<_>>>()?;
    let shared = cluster_properties(&sites[0], size);
    let overrides: String = overrides.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    sites
        .into_iter()
        .map(|site| {
            // In a properties file the last value of a key wins.
            let properties = node_properties(&site, size) + &shared + &overrides;
            node(site, &classpath, &properties)
        })
        .collect()
}

fn node(site: Site, classpath: &Classpath, properties: &str) -> Result<Node> {
    let config = site.data_dir.with_extension("properties");
    fs::write(&config, properties)?;
    run(classpath
        .command("kafka.tools.StorageTool")
        .args(["format", "--cluster-id", CLUSTER_ID, "--config"])
        .arg(&config))?;

    let heap: &[&str] = match site.id {
        CONTROLLER => &CONTROLLER_HEAP,
        _ => &BROKER_HEAP,
    };
    let mut command = classpath.command_with(&[heap, &JVM_OPTIONS].concat(), "kafka.Kafka");
    command.arg(config);
    let readiness = Readiness::Logged("Kafka Server started");
    Ok(Node::new(site, command, readiness))
}

fn node_properties(site: &Site, size: NodeId) -> String {
    let Site { id, client, peer, .. } = site;
    let (roles, listeners) = match (*id, size) {
        (CONTROLLER, _) => ("controller", format!("CONTROLLER://{peer}")),
        (_, 1) => ("broker,controller", format!("PLAINTEXT://{client},CONTROLLER://{peer}")),
        _ => ("broker", format!("PLAINTEXT://{client}")),
    };
    let data_dir = site.data_dir.display();
    format!("node.id={id}\nprocess.roles={roles}\nlisteners={listeners}\nlog.dirs={data_dir}\n")
}

/// Replicates as Bailee does, and shrinks the internal topics from 50 partitions to start faster.
fn cluster_properties(controller: &Site, size: NodeId) -> String {
    let Site { id, peer, .. } = controller;
    let replicas = size.min(3);
    let quorum = replicas / 2 + 1;
    format!(
        "controller.quorum.voters={id}@{peer}\n\
         controller.listener.names=CONTROLLER\n\
         default.replication.factor={replicas}\n\
         min.insync.replicas={quorum}\n\
         offsets.topic.num.partitions=3\n\
         offsets.topic.replication.factor={replicas}\n\
         share.coordinator.state.topic.num.partitions=3\n\
         share.coordinator.state.topic.replication.factor={replicas}\n\
         share.coordinator.state.topic.min.isr={quorum}\n\
         transaction.state.log.num.partitions=3\n\
         transaction.state.log.replication.factor={replicas}\n\
         transaction.state.log.min.isr={quorum}\n"
    )
}
