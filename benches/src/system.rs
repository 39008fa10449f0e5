//! The systems under test: how each is configured, and which client drives it.

use std::process::Command;

use anyhow::Result;
use bailee_rig::{Builder, Cluster, NodeId, java};
use clap::ValueEnum;
use strum::Display;

const NODES: NodeId = 3;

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

    pub fn cluster(self) -> Builder {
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

    /// A program that speaks the protocol of [`Driver`](crate::driver::Driver).
    pub fn driver(self, cluster: &Cluster) -> Result<Command> {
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
