//! Who leads each coordinator, by the leaders' own claims.
//!
//! This serves nodes that have no replica as well as those that have. It is only a hint for routing:
//! a node that no longer leads declines what it is sent.

use std::collections::BTreeMap;

use bailee_proto::{Charter, Claim, CoordinatorId, NodeId};
use tokio::sync::watch;

use crate::founding;

#[derive(Clone, Copy)]
pub(crate) struct Leader {
    pub node: NodeId,
    term: u64,
}

pub(crate) struct Leaders(BTreeMap<CoordinatorId, watch::Sender<Option<Leader>>>);

impl Leaders {
    pub(super) fn new(charter: &Charter) -> Self {
        Self(founding::coordinators(charter).map(|id| (id, watch::Sender::new(None))).collect())
    }

    pub fn current(&self, coordinator: CoordinatorId) -> Option<NodeId> {
        self.0[&coordinator].borrow().map(|leader| leader.node)
    }

    pub fn watch(&self, coordinator: CoordinatorId) -> watch::Receiver<Option<Leader>> {
        self.0[&coordinator].subscribe()
    }

    pub(super) fn observe(&self, coordinator: CoordinatorId, node: NodeId, term: u64) {
        let Some(known) = self.0.get(&coordinator) else { return };
        known.send_if_modified(|known| {
            let is_newer = known.is_none_or(|known| known.term < term);
            if is_newer {
                *known = Some(Leader { node, term });
            }
            is_newer
        });
    }

    pub(super) fn claims_of(&self, node: NodeId) -> Vec<Claim> {
        let claim = |(&coordinator, known): (_, &watch::Sender<Option<Leader>>)| {
            known
                .borrow()
                .filter(|leader| leader.node == node)
                .map(|leader| Claim { coordinator, term: leader.term })
        };
        self.0.iter().filter_map(claim).collect()
    }
}
