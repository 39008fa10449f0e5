//! What one node knows of every node's health, its own included.

use std::collections::BTreeMap;

use bailee_proto::{Fitness, NodeId, Pulse, ReplicaId};

/// The state of the direct link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contact {
    Up,
    /// No link, but not yet known to be down.
    Unsure,
    Down,
}

pub(crate) struct Health {
    own: NodeId,
    /// Each node's latest pulse, without its claims.
    nodes: BTreeMap<NodeId, (Contact, Pulse)>,
}

impl Health {
    pub(super) fn new(own: ReplicaId, founders: &[ReplicaId]) -> Self {
        let standing =
            |contact, from: ReplicaId| (from.node(), (contact, Pulse { from, ..Pulse::default() }));
        let others = founders.iter().map(|&founder| standing(Contact::Unsure, founder));
        Self { own: own.node(), nodes: others.chain([standing(Contact::Up, own)]).collect() }
    }

    /// The linked node to send through: `node` itself, or else one that says it is linked to it. So
    /// one broken link in the cluster goes unnoticed.
    pub fn way_to(&self, node: NodeId) -> Option<NodeId> {
        if self.contact(node)? == Contact::Up {
            return Some(node);
        }
        self.linked().find(|other| self.nodes[other].1.linked.contains(&node))
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.way_to(node).is_some()
    }

    pub fn is_down(&self, node: NodeId) -> bool {
        self.contact(node) == Some(Contact::Down) && !self.is_up(node)
    }

    /// Whether this node and those it reaches are a majority of all nodes.
    pub fn has_quorum(&self) -> bool {
        self.nodes.keys().filter(|&&node| self.is_up(node)).count() > self.nodes.len() / 2
    }

    /// The data folder that the node runs on, if it is up.
    pub fn replica_of(&self, node: NodeId) -> Option<ReplicaId> {
        self.nodes.get(&node).filter(|_| self.is_up(node)).map(|(_, pulse)| pulse.from)
    }

    /// None unless the node is up, on this very data folder.
    pub fn fitness(&self, replica: ReplicaId) -> Option<Fitness> {
        (self.replica_of(replica.node())? == replica).then(|| self.nodes[&replica.node()].1.fitness())
    }

    /// Whether a replica that leads should be given up on.
    pub fn has_failed(&self, replica: ReplicaId) -> bool {
        match self.fitness(replica) {
            Some(fitness) => fitness == Fitness::Stuck,
            None => self.is_up(replica.node()) || self.is_down(replica.node()),
        }
    }

    /// Whether a quorum would be left to take over this node's clients.
    pub fn has_heirs(&self) -> bool {
        let others = self.nodes.values().map(|(_, pulse)| pulse.from).filter(|it| it.node() != self.own);
        others.filter(|&other| self.fitness(other) == Some(Fitness::Fit)).count() > self.nodes.len() / 2
    }

    pub fn disk_alarm(&self, matters: impl Fn(NodeId) -> bool) -> Option<String> {
        let mut alarms =
            self.nodes.iter().filter_map(|(&node, (_, pulse))| Some((node, pulse.disk_alarm.as_ref()?)));
        alarms.find(|&(node, _)| self.is_up(node) && matters(node)).map(|(_, alarm)| alarm.clone())
    }

    pub fn own_pulse(&self) -> Pulse {
        Pulse { linked: self.linked().collect(), ..self.nodes[&self.own].1.clone() }
    }

    pub(super) fn contact(&self, node: NodeId) -> Option<Contact> {
        self.nodes.get(&node).map(|&(contact, _)| contact)
    }

    /// Says whether that is news, like the next method.
    pub(super) fn set_contact(&mut self, node: NodeId, contact: Contact) -> bool {
        self.nodes.get_mut(&node).is_some_and(|(known, _)| std::mem::replace(known, contact) != contact)
    }

    pub(super) fn set_pulse(&mut self, pulse: Pulse) -> bool {
        let known = self.nodes.get_mut(&pulse.from.node()).filter(|(_, known)| *known != pulse);
        known.map(|(_, known)| *known = pulse).is_some()
    }

    fn linked(&self) -> impl Iterator<Item = NodeId> {
        let linked =
            self.nodes.iter().filter(|&(&node, &(contact, _))| node != self.own && contact == Contact::Up);
        linked.map(|(&node, _)| node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: [NodeId; 3] = [NodeId { id: 1 }, NodeId { id: 2 }, NodeId { id: 3 }];

    fn all_up() -> (Health, [ReplicaId; 3]) {
        let replicas = NODES.map(|node| ReplicaId::new(node, 7));
        let mut health = Health::new(replicas[0], &replicas);
        assert!(NODES[1..].iter().all(|&node| health.set_contact(node, Contact::Up)));
        (health, replicas)
    }

    #[test]
    fn a_node_is_down_only_when_no_linked_node_reaches_it_either() {
        let (mut health, [_, two, three]) = all_up();
        health.set_pulse(Pulse { from: two, linked: vec![NODES[2]], ..Pulse::default() });
        health.set_contact(NODES[2], Contact::Down);
        assert_eq!((health.way_to(NODES[2]), health.has_failed(three)), (Some(NODES[1]), false));
        health.set_contact(NODES[1], Contact::Unsure);
        assert_eq!((health.way_to(NODES[2]), health.has_failed(three)), (None, true));
        assert!(!health.has_failed(two) && !health.has_quorum());
    }

    #[test]
    fn a_replica_has_failed_once_its_node_runs_on_another_folder() {
        let (mut health, [_, two, _]) = all_up();
        health.set_pulse(Pulse { from: ReplicaId::new(NODES[1], 8), ..Pulse::default() });
        assert!(health.has_failed(two) && health.has_heirs());
    }

    #[test]
    fn nodes_that_drain_together_leave_no_heirs() {
        let (mut health, [_, two, _]) = all_up();
        health.set_pulse(Pulse { from: two, fitness: Fitness::Draining.into(), ..Pulse::default() });
        assert!(!health.has_heirs() && !health.has_failed(two));
    }
}
