//! What can go wrong, when ([`plan`]), and who makes it so ([`Nemesis`]).

mod nemesis;
pub mod plan;

use std::fmt;

use bailee_rig::NodeId;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::cluster::{CLIENTS, Link};

pub use nemesis::Nemesis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
pub enum Kind {
    /// SIGKILL
    Kill,
    /// SIGSTOP
    Pause,
    /// SIGTERM and a new start, for one node after another
    Restart,
    /// A minority is cut off from the other nodes
    Halves,
    /// A partition's leader is cut off from the other nodes
    IsolateLeader,
    /// A node cannot send to the others, or cannot hear them
    OneWay,
    /// Two sides reach each other only through one node
    Bridge,
    /// Clients cannot reach some nodes
    ClientSide,
    /// Lost packets as TCP shows them: stalls, and resets between nodes
    Loss,
    /// Slow links
    Delay,
    /// A wall clock jumps by up to three days, and back
    Clock,
    /// One node dies and loses what it had not synced
    Power,
    /// Every node does, at once
    PowerAll,
    /// Writes fail with ENOSPC
    FullDisk,
    /// Syncs fail with EIO, and what they were to save is lost
    SyncError,
    /// Syncs do not return
    StalledDisk,
    /// Bits are flipped in a stopped node's files
    FlipBits,
    /// One of a stopped node's files is cut short
    Truncate,
    /// A node's data folder is emptied
    Wipe,
    /// Workers die with their records
    WorkerCrash,
}

impl Kind {
    pub fn keeps_down(self) -> bool {
        matches!(self, Self::Kill | Self::Power | Self::PowerAll | Self::Wipe) || self.damages()
    }

    pub fn damages(self) -> bool {
        matches!(self, Self::FlipBits | Self::Truncate)
    }

    pub fn fails_writes(self) -> bool {
        matches!(self, Self::FullDisk | Self::SyncError)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("no kind is skipped").get_name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: Kind,
    pub nodes: Vec<NodeId>,
    /// By kind: seconds of a jump, milliseconds of delay, percent of loss, the bridging node, the
    /// partition whose leader is meant, or whether a one-way cut is outbound (1).
    pub amount: i64,
}

impl Fault {
    pub fn hits(&self, node: NodeId) -> bool {
        self.nodes.contains(&node)
    }

    /// Adds this fault's harm to the link that carries bytes `from` one end `to` another.
    pub fn degrade(&self, from: NodeId, to: NodeId, link: &mut Link) {
        let touches = self.hits(from) || self.hits(to);
        let between_nodes = from != CLIENTS && to != CLIENTS;
        let crosses = between_nodes && self.hits(from) != self.hits(to);
        match self.kind {
            Kind::Halves | Kind::IsolateLeader => link.cut |= crosses,
            Kind::OneWay => link.cut |= crosses && self.hits(from) == (self.amount == 1),
            Kind::Bridge => link.cut |= crosses && ![from, to].contains(&(self.amount as NodeId)),
            Kind::ClientSide => link.cut |= touches && !between_nodes,
            Kind::Loss if touches => link.loss_percent = self.amount as u32,
            Kind::Delay if touches => link.delay_ms = self.amount as u64,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(kind: Kind, amount: i64) -> Vec<(NodeId, NodeId)> {
        let is_cut = |&(from, to): &(NodeId, NodeId)| {
            let mut link = Link::default();
            Fault { kind, nodes: vec![1], amount }.degrade(from, to, &mut link);
            from != to && link.cut
        };
        (0..=3).flat_map(|from| (0..=3).map(move |to| (from, to))).filter(is_cut).collect()
    }

    #[test]
    fn each_partition_has_its_shape() {
        assert_eq!(cuts(Kind::Halves, 0), [(1, 2), (1, 3), (2, 1), (3, 1)]);
        assert_eq!(cuts(Kind::OneWay, 1), [(1, 2), (1, 3)]);
        assert_eq!(cuts(Kind::OneWay, 0), [(2, 1), (3, 1)]);
        assert_eq!(cuts(Kind::Bridge, 2), [(1, 3), (3, 1)]);
        assert_eq!(cuts(Kind::ClientSide, 0), [(CLIENTS, 1), (1, CLIENTS)]);
    }
}
