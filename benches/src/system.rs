//! The systems under test: how each is configured, and which client drives it.

use std::env;
use std::process::Command;

use anyhow::Result;
use bailee_chaos::scenario::start_all;
use bailee_rig::{Builder, Cluster, NodeId, java};
use clap::ValueEnum;
use strum::Display;

use crate::driver::Driver;

const NODES: NodeId = 3;

/// Has the stock clients log in detail; see `chaos/README.md`.
const TRACE: &str = "CHAOS_CLIENT_TRACE";

/// A fixed heap and the throughput collector keep the client's share of the cores small.
const CLIENT_JVM: [&str; 5] = [
    "-Xms1g",
    "-Xmx1g",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseParallelGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
];

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum System {
    /// Bailee on its defaults, which fsync on a quorum before confirming
    Bailee,
    /// Apache Kafka, which replicates before confirming and does not fsync
    Kafka,
}

impl System {
    /// If so, its rate can stand still for a while and then rise again.
    pub fn runs_on_jvm(self) -> bool {
        matches!(self, Self::Kafka)
    }

    /// If so, a client talks to one node, whichever nodes lead its partitions.
    pub fn has_homes(self) -> bool {
        matches!(self, Self::Bailee)
    }

    /// Lends a new, stopped cluster, whose logs are kept if the measurement fails or is traced.
    pub fn with_cluster<T>(self, measure: impl FnOnce(&mut Cluster) -> Result<T>) -> Result<T> {
        let mut cluster = self.cluster().build()?;
        if env::var_os(TRACE).is_some() {
            cluster.keep_files();
        }
        measure(&mut cluster).inspect_err(|_| cluster.keep_files())
    }

    /// Lends a new cluster that is ready, and its client.
    pub fn with_driver<T>(self, measure: impl FnOnce(&mut Cluster, &mut Driver) -> Result<T>) -> Result<T> {
        self.with_cluster(|cluster| {
            start_all(cluster)?;
            let pids: Vec<_> = cluster.nodes().filter_map(|node| node.pid()).collect();
            eprintln!("{self}: serving on {}, pids {pids:?}", cluster.bootstrap());
            let mut driver = Driver::spawn(self.driver(cluster)?)?;
            measure(cluster, &mut driver)
        })
    }

    fn cluster(self) -> Builder {
        match self {
            Self::Bailee => Cluster::bailee(NODES),
            Self::Kafka => Cluster::kafka(NODES)
                // The highest cap that Kafka allows. The workloads' groups ask for all of it.
                .set("group.share.max.partition.max.record.locks", 10_000)
                // Kafka assigns partitions on a later heartbeat, by default 5 s after the join.
                .set("group.share.min.heartbeat.interval.ms", 1_000)
                .set("group.share.heartbeat.interval.ms", 1_000)
                // Frees a deleted topic's disk space before the next round is measured.
                .set("log.segment.delete.delay.ms", 1_000),
        }
    }

    /// A program that speaks the protocol of [`Driver`].
    fn driver(self, cluster: &Cluster) -> Result<Command> {
        match self {
            Self::Bailee | Self::Kafka => {
                let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/java");
                let classpath = java::kafka_clients()?.compile(sources)?;
                let mut command = classpath.command_with(&CLIENT_JVM, "Driver");
                command.arg(cluster.bootstrap());
                Ok(command)
            }
        }
    }
}

/// The resident memory of the node that has the most.
pub fn largest_rss(cluster: &Cluster) -> Result<u64> {
    cluster.nodes().try_fold(0, |largest, node| Ok(node.usage()?.rss_bytes.max(largest)))
}
