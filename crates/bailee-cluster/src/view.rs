//! What a node can tell its broker beyond the catalogue: of its peers, its disk and its replicas.

use std::io;

use bailee_core::{Rows, ShareMachine};
use bailee_proto::{CoordinatorId, NodeId};
use bailee_store::Space;
use tokio::sync::watch;

use crate::raft::Shared;
use crate::replica::Rules;
use crate::{Node, founding};

pub struct Placement {
    /// None during an election.
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
}

/// This node's copy of a share coordinator, which may be behind.
pub struct ShareReplica {
    pub id: CoordinatorId,
    state: Shared<ShareMachine>,
}

impl ShareReplica {
    /// Nothing is applied meanwhile, so be brief.
    pub fn read<T>(&self, read: impl FnOnce(&ShareMachine, &dyn Rows) -> T) -> T {
        let state = self.state.lock();
        read(state.coordinator.machine(), &state.rows)
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.state.watch_applied()
    }
}

impl Node {
    /// Whether this node has heard from `node` lately.
    pub fn reaches(&self, node: NodeId) -> bool {
        self.peers.health().is_up(node)
    }

    pub fn reaches_all(&self) -> bool {
        self.peers.are_all_up()
    }

    /// Whether this node was frozen, starved or cut off just now, so that its clients may have given
    /// up on it.
    pub fn was_out_of_touch(&self) -> bool {
        self.peers.was_out_of_touch()
    }

    pub async fn until_cut_off(&self) {
        self.peers.until(|health| !health.has_quorum()).await;
    }

    /// Only a hint: a deposed leader may not know it yet.
    pub fn leads(&self, coordinator: CoordinatorId) -> bool {
        self.peers.leaders.current(coordinator) == Some(self.id())
    }

    pub async fn until_leading(&self, coordinator: CoordinatorId) {
        let mut leaders = self.peers.leaders.watch(coordinator);
        drop(leaders.wait_for(|leader| leader.is_some_and(|leader| leader.node == self.id())).await);
    }

    pub fn placement(&self, coordinator: CoordinatorId) -> Placement {
        let leader = self.peers.leaders.current(coordinator).filter(|&leader| self.reaches(leader));
        Placement { leader, replicas: founding::nodes_of(&self.charter, coordinator) }
    }

    pub fn share_coordinators(&self) -> impl Iterator<Item = CoordinatorId> + use<> {
        founding::coordinators(&self.charter).filter(|&id| id != CoordinatorId::GROUP)
    }

    pub fn share_replicas(&self) -> impl Iterator<Item = ShareReplica> {
        self.replicas.values().filter_map(|replica| match &replica.rules {
            Rules::Share(state) => Some(ShareReplica { id: replica.id, state: state.clone() }),
            Rules::Group(_) => None,
        })
    }

    pub fn disk_space(&self) -> io::Result<Space> {
        self.store.space()
    }

    /// Tells every node why this one has no room for more records, or that it has again.
    pub fn set_disk_alarm(&self, alarm: Option<String>) {
        self.store.set_short_of_space(alarm.is_some());
        self.peers.announce(|pulse| pulse.disk_alarm = alarm);
    }

    /// The alarm of a living node that would have to store the coordinator's records.
    pub fn disk_alarm(&self, coordinator: CoordinatorId) -> Option<String> {
        self.peers.health().disk_alarm(|node| founding::nodes_of(&self.charter, coordinator).contains(&node))
    }
}
