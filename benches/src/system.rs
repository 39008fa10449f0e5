//! The systems under test: how each is configured, and which client drives it.

use std::env;

use anyhow::Result;
use bailee_chaos::scenario::start_all;
use bailee_rig::{Builder, Cluster, NodeId};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::client::StockClient;
use crate::driver::Driver;
use crate::peers;

const NODES: NodeId = 3;

/// Has the stock clients log in detail; see `chaos/README.md`.
const TRACE: &str = "CHAOS_CLIENT_TRACE";

#[derive(
    Clone, Copy, Debug, Display, Hash, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Deserialize, Serialize,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum System {
    /// Bailee on its defaults, which fsync on a quorum before confirming
    Bailee,
    /// The same, through its native API and `bailee-client`
    BaileeNative,
    /// The build of Bailee that --baseline names
    #[value(skip)]
    Baseline,
    /// Apache Kafka, which replicates before confirming and does not fsync
    Kafka,
    /// The same cluster, switched to fsync every write
    KafkaFsync,
    /// RabbitMQ's quorum queues, which fsync on a quorum
    Rabbitmq,
    /// NATS JetStream, which replicates before confirming and does not fsync
    Nats,
    /// NATS JetStream with sync_interval: always
    NatsFsync,
}

impl System {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Bailee | Self::BaileeNative | Self::Baseline)
    }

    pub fn is_kafka(self) -> bool {
        matches!(self, Self::Kafka | Self::KafkaFsync)
    }

    /// If so, it is another system but for one setting.
    pub fn is_fsync_variant(self) -> bool {
        matches!(self, Self::KafkaFsync | Self::NatsFsync)
    }

    pub fn speaks_kafka(self) -> bool {
        self.is_kafka() || matches!(self, Self::Bailee | Self::Baseline)
    }

    /// If so, its rate can stand still for a while and then rise again.
    pub fn runs_on_jvm(self) -> bool {
        self.is_kafka()
    }

    /// NATS calls the kernel itself, so no preloaded library can slow it.
    pub fn can_be_slowed(self) -> bool {
        !matches!(self, Self::Nats | Self::NatsFsync)
    }

    /// If so, a client talks to one node, whichever nodes lead its partitions.
    pub fn has_homes(self) -> bool {
        !self.is_peer()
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
            self.start(cluster)?;
            let mut driver = self.driver(StockClient::Java, &cluster.bootstrap())?;
            measure(cluster, &mut driver)
        })
    }

    /// What its client is given to find the cluster.
    pub fn addresses(self, cluster: &Cluster) -> String {
        if self == Self::BaileeNative { cluster.api_addresses() } else { cluster.bootstrap() }
    }

    pub fn start(self, cluster: &mut Cluster) -> Result<()> {
        start_all(cluster)?;
        let pids: Vec<_> = cluster.nodes().filter_map(|node| node.pid()).collect();
        eprintln!("{self}: serving on {}, pids {pids:?}", self.addresses(cluster));
        Ok(())
    }

    pub fn cluster(self) -> Builder {
        match self {
            Self::Bailee | Self::BaileeNative | Self::Baseline => Cluster::bailee(NODES),
            Self::Kafka | Self::KafkaFsync => Cluster::kafka(NODES)
                // The highest caps that Kafka allows. The workloads ask for all of them.
                .set("group.share.max.partition.max.record.locks", 10_000)
                .set("group.share.max.size", 1_000)
                // Kafka assigns partitions on a later heartbeat, by default 5 s after the join.
                .set("group.share.min.heartbeat.interval.ms", 1_000)
                .set("group.share.heartbeat.interval.ms", 1_000)
                // Lets the kernel size the buffers, and a follower take several large batches at once.
                .set("socket.send.buffer.bytes", -1)
                .set("socket.receive.buffer.bytes", -1)
                .set("replica.socket.receive.buffer.bytes", -1)
                .set("replica.fetch.max.bytes", 8 << 20)
                // As often as Bailee. In its own 5 minutes a flow could fill the disk.
                .set("log.retention.check.interval.ms", 60_000)
                // Frees a deleted topic's disk space before the next round is measured.
                .set("log.segment.delete.delay.ms", 1_000),
            Self::Rabbitmq => Cluster::rabbitmq(NODES),
            Self::Nats => Cluster::nats(NODES),
            Self::NatsFsync => Cluster::nats(NODES).set("sync_interval", "always"),
        }
    }

    /// Only Kafka's protocol has a choice of `client`; the others have their own.
    pub fn driver(self, client: StockClient, bootstrap: &str) -> Result<Driver> {
        let kind = match (self, client) {
            (Self::BaileeNative, _) => "native",
            (Self::Rabbitmq, _) => "rabbitmq",
            (Self::Nats | Self::NatsFsync, _) => "nats",
            (_, StockClient::Java) => "kafka",
            (_, StockClient::Librdkafka) => "librdkafka",
            (_, StockClient::FranzGo) => "franz-go",
        };
        Driver::spawn(peers::driver(kind, bootstrap)?)
    }
}
