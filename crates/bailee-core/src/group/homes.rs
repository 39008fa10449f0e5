//! Which node is each client's home.
//!
//! Clients hash to slots, and the table of slots is replicated, so every node gives a client the
//! same answer. A slot moves only off a dead node: librdkafka and franz-go drop their connections,
//! and with them their acknowledgements, when a healthy address changes.

use bailee_proto::{NodeId, NodeRow, RegisterNode};

use super::GroupMachine;

const SLOTS: usize = 256;

impl GroupMachine {
    /// The nodes that are not known to be dead.
    pub fn living_nodes(&self) -> impl Iterator<Item = (NodeId, &NodeRow)> {
        self.nodes.iter().filter(|(_, node)| node.alive).map(|(&id, node)| (id, node))
    }

    /// As it last registered.
    pub fn node(&self, node: NodeId) -> Option<&NodeRow> {
        self.nodes.get(&node)
    }

    /// Whether the node is alive or has slots, so that its death would change something.
    pub fn is_counted_on(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|node| node.alive) || self.homes.get().slots.contains(&node)
    }

    /// The home of the clients with this hash.
    pub fn home(&self, client_hash: u32) -> Option<NodeId> {
        self.homes.get().slots.get(client_hash as usize % SLOTS).copied()
    }

    /// Rises whenever some client's home changes.
    pub fn homes_epoch(&self) -> u32 {
        self.homes.get().epoch
    }

    pub(super) fn seat_founders(&mut self, nodes: &[NodeId]) {
        if self.homes.get().slots.is_empty() {
            self.homes.get_mut().slots = nodes.iter().copied().cycle().take(SLOTS).collect();
        }
    }

    pub(super) fn register_node(&mut self, register: RegisterNode) {
        self.nodes.insert(register.node, register.into());
    }

    /// Deals the node's slots to the living nodes that have fewest.
    pub(super) fn bury_node(&mut self, dead: NodeId) {
        if let Some(node) = self.nodes.get_mut(&dead) {
            node.alive = false;
        }
        let slots = &self.homes.get().slots;
        let load = |node| slots.iter().filter(|&&slot| slot == node).count();
        let mut heirs: Vec<_> = self.living_nodes().map(|(node, _)| (load(node), node)).collect();
        if heirs.is_empty() || load(dead) == 0 {
            return;
        }
        let homes = self.homes.get_mut();
        homes.epoch += 1;
        for slot in homes.slots.iter_mut().filter(|slot| **slot == dead) {
            if let Some((load, heir)) = heirs.iter_mut().min() {
                *load += 1;
                *slot = *heir;
            }
        }
    }
}
