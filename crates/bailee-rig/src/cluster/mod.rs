//! Clusters of real server processes on loopback.

mod bailee;
mod kafka;
mod nats;
mod node;
mod rabbitmq;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread;

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub use bailee::bailee_command;
pub use node::{Node, NodeId, http_status};

use crate::Usage;

/// The id of a process that serves no clients: Kafka's controller, or RabbitMQ's port mapper.
const HELPER: NodeId = 0;

/// Broker settings, by the product's own names.
type Settings = BTreeMap<String, String>;

/// Lays out the nodes of one product under a folder, without starting them.
type Provision = fn(root: &Path, size: NodeId, &Settings) -> Result<Vec<Node>>;

/// A cluster's size and settings, before it exists.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    provision: Provision,
    size: NodeId,
    settings: Settings,
    environment: BTreeMap<String, OsString>,
}

impl Builder {
    /// Gives every node a broker setting.
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    /// Gives every node an environment variable.
    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(key.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Creates the cluster with every node stopped.
    pub fn build(self) -> Result<Cluster> {
        ensure!(self.size > 0, "a cluster needs a node");
        let root = tempfile::Builder::new().prefix("bailee-rig-").tempdir()?;
        let mut nodes = (self.provision)(root.path(), self.size, &self.settings)?;
        for node in &mut nodes {
            node.command_mut().envs(&self.environment);
        }
        Ok(Cluster { nodes, root, keep: false })
    }

    /// Creates the cluster, starts every node and waits until all are ready.
    pub fn launch(self) -> Result<Cluster> {
        let mut cluster = self.build()?;
        cluster.start_all().and_then(|()| cluster.wait_all_ready()).inspect_err(|_| cluster.keep_files())?;
        Ok(cluster)
    }
}

/// Servers numbered from 1, with their data and logs in a temporary folder.
///
/// Dropping it kills them and removes the folder. During a panic the folder is kept instead, and
/// its path printed. Methods panic on a node id that the cluster does not have.
#[derive(Debug)]
pub struct Cluster {
    // Declared first, so that the processes die before their folder is removed.
    nodes: Vec<Node>,
    root: TempDir,
    keep: bool,
}

impl Cluster {
    /// `size` processes of `bailee serve`; see [`bailee_command`] for which binary.
    pub fn bailee(size: NodeId) -> Builder {
        Self::builder(bailee::provision, size)
    }

    /// `size` Apache Kafka brokers. Several get a controller of their own, as node 0, so that
    /// killing a broker costs no controller election; one alone is its own controller.
    pub fn kafka(size: NodeId) -> Builder {
        Self::builder(kafka::provision, size)
    }

    /// `size` RabbitMQ nodes, and their port mapper as node 0. Settings are those of
    /// `rabbitmq.conf`. The first use needs `micromamba`.
    pub fn rabbitmq(size: NodeId) -> Builder {
        Self::builder(rabbitmq::provision, size)
    }

    /// `size` NATS servers. Settings are those of the `jetstream` block. The first use needs Go.
    pub fn nats(size: NodeId) -> Builder {
        Self::builder(nats::provision, size)
    }

    fn builder(provision: Provision, size: NodeId) -> Builder {
        Builder { provision, size, settings: Settings::new(), environment: BTreeMap::new() }
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        let addresses: Vec<_> = self.nodes().map(|n| n.address().to_string()).collect();
        addresses.join(",")
    }

    /// The same for a client of Bailee's native API.
    pub fn api_addresses(&self) -> String {
        let addresses: Vec<_> = self.nodes().map(|n| n.api_address().to_string()).collect();
        addresses.join(",")
    }

    /// The nodes that serve clients, running or not.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|n| n.id() != HELPER)
    }

    /// The ids of [`Self::nodes`].
    pub fn ids(&self) -> Vec<NodeId> {
        self.nodes().map(Node::id).collect()
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[self.position(id)]
    }

    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        let position = self.position(id);
        &mut self.nodes[position]
    }

    fn position(&self, id: NodeId) -> usize {
        let position = self.nodes.iter().position(|node| node.id() == id);
        position.unwrap_or_else(|| panic!("the cluster has no node {id}"))
    }

    /// Starts a stopped node on its old ports and data, without waiting for it to be ready.
    pub fn start(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).start()
    }

    /// Starts every stopped node, without waiting for them to be ready.
    pub fn start_all(&mut self) -> Result<()> {
        let mut stopped = self.nodes.iter_mut().filter(|node| node.pid().is_none());
        stopped.try_for_each(Node::start)
    }

    /// Waits until the node serves clients. Fails at once, quoting its log, if it exits.
    pub fn wait_ready(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).wait_ready()
    }

    /// [`Self::wait_ready`] for every started node.
    pub fn wait_all_ready(&mut self) -> Result<()> {
        let mut started = self.nodes.iter_mut().filter(|node| node.pid().is_some());
        started.try_for_each(Node::wait_ready)
    }

    /// Sends SIGKILL. Fails if the node had already ended by itself, so no crash goes unseen.
    pub fn kill(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).kill()
    }

    /// Sends SIGTERM and waits for the exit status.
    pub fn terminate(&mut self, id: NodeId) -> Result<ExitStatus> {
        self.node_mut(id).terminate()
    }

    /// Sends SIGSTOP: the node falls silent with its connections open.
    pub fn freeze(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).living()?.freeze()
    }

    /// Sends SIGCONT.
    pub fn thaw(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).living()?.thaw()
    }

    /// The total over every started process, Kafka's controller included.
    pub fn usage(&self) -> Result<Usage> {
        self.nodes.iter().filter_map(Node::pid).map(Usage::of).sum()
    }

    /// Where the nodes that serve clients keep their data.
    pub fn data_folders(&self) -> Vec<PathBuf> {
        self.nodes().map(|node| node.data_dir().to_owned()).collect()
    }

    /// The temporary folder. A test may put its clients' logs here too.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Keeps the folder on drop and prints its path, as a panic would.
    pub fn keep_files(&mut self) {
        self.keep = true;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.keep || thread::panicking() {
            self.root.disable_cleanup(true);
            eprintln!("logs and data are kept in {}", self.root().display());
        }
    }
}
