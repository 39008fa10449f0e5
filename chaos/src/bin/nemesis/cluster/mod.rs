//! The cluster under test, and the levers that a nemesis has on it.

mod containers;
pub mod damage;
mod machine;
mod processes;
mod proxy;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use bailee_rig::NodeId;

pub use containers::Containers;
pub use machine::{Disk, Machine};
pub use processes::Processes;

/// Checkpoints come often, and a node that was away at all needs a snapshot.
const SETTINGS: [&str; 3] =
    ["bailee.checkpoint.interval.ms=50", "bailee.log.keep.ms=0", "bailee.drain.timeout.ms=10000"];

/// The end of a link at which all clients sit. Nodes are numbered from 1.
pub const CLIENTS: NodeId = 0;

/// One direction between two ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    pub cut: bool,
    pub delay_ms: u64,
    pub loss_percent: u32,
}

/// By sender and receiver. A link that is not listed is sound.
pub type Links = BTreeMap<(NodeId, NodeId), Link>;

/// Killing, terminating or pausing a node that is not running does nothing.
pub trait Cluster {
    /// Where clients reach the node.
    fn address(&self, node: NodeId) -> SocketAddr;
    /// Where it serves gRPC. No proxy stands before it.
    fn api_address(&self, node: NodeId) -> SocketAddr;
    fn machine(&self, node: NodeId) -> &Machine;
    /// All that the node has printed, over all its runs.
    fn log(&self, node: NodeId) -> String;
    /// From its start until it is killed or its exit is taken.
    fn is_running(&self, node: NodeId) -> bool;
    fn is_ready(&self, node: NodeId) -> bool;

    fn start(&mut self, node: NodeId) -> Result<()>;
    fn kill(&mut self, node: NodeId) -> Result<()>;
    /// Asks the node to stop, and does not wait.
    fn terminate(&mut self, node: NodeId) -> Result<()>;
    fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()>;
    /// If the node has ended: whether that was an orderly stop, and the last that it printed.
    fn take_exit(&mut self, node: NodeId) -> Result<Option<(bool, String)>>;

    fn set_links(&mut self, links: Links) -> Result<()>;
}
