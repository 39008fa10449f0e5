//! The real nodes and Raft groups, for operators and for clients that fail over by themselves.

use std::time::Duration;

use bailee_cluster::within;
use bailee_proto::{CoordinatorId, NodeId, NodeRow, ReadReplication, Replication};
use futures::future::join_all;

use crate::Broker;

/// The status is wanted most when there is no leader to wait for.
const LEADER_PATIENCE: Duration = Duration::from_secs(1);

pub struct NodeStatus {
    pub id: NodeId,
    pub is_up: bool,
    /// None if it has never started.
    pub listing: Option<NodeRow>,
}

pub struct CoordinatorStatus {
    pub id: CoordinatorId,
    pub replicas: Vec<NodeId>,
    /// None if no leader answered.
    pub replication: Option<Replication>,
}

impl Broker {
    /// From this node's own knowledge.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        let status = |id| NodeStatus {
            id,
            is_up: self.node.reaches(id),
            listing: self.node.catalogue(|catalogue| catalogue.node(id).cloned()),
        };
        self.node.node_ids().map(status).collect()
    }

    pub async fn coordinators(&self) -> Vec<CoordinatorStatus> {
        let status = async |id| CoordinatorStatus {
            id,
            replicas: self.node.placement(id).replicas,
            replication: within(LEADER_PATIENCE, self.node.ask(id, || ReadReplication {})).await.ok(),
        };
        join_all([CoordinatorId::GROUP].into_iter().chain(self.node.share_coordinators()).map(status)).await
    }
}
