//! What a node is started with.

use std::collections::BTreeMap;
use std::time::Duration;

use bailee_proto::{Address, GroupPolicy, NodeId};

#[derive(Clone, Debug)]
pub struct Config {
    pub node: NodeId,
    /// The peer address of every founding node, this one's too.
    pub seeds: BTreeMap<NodeId, String>,
    /// Where clients reach this node.
    pub advertised: Address,
    /// The same for the clients of its second listener, if it has one.
    pub internal_advertised: Option<Address>,
    /// The same two for the API port.
    pub api_advertised: Option<Address>,
    pub internal_api_advertised: Option<Address>,
    /// For a cluster that this node founds.
    pub share_coordinators: u32,
    /// In force for the whole cluster while this node leads the group coordinator.
    pub group_policy: GroupPolicy,
    pub log: LogPolicy,
}

/// How long each coordinator's log is kept. A replica that falls further behind gets a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct LogPolicy {
    pub checkpoint_interval: Duration,
    pub keep_for: Duration,
    /// Counts the batches that entries refer to.
    pub keep_bytes: u64,
}
