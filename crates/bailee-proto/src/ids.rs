//! Behaviour of the identifiers.

use std::fmt;
use std::ops::RangeInclusive;

use crate::{
    Address, BatchId, CoordinatorId, LogId, NodeId, PartitionId, Position, ReplicaId, SlottedBatch, TopicId,
};

macro_rules! display_id {
    ($($id:ident),+) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.id.fmt(f)
            }
        }
    )+};
}

display_id!(NodeId, CoordinatorId);

/// `HOST:PORT`, with an IPv6 address in brackets.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl CoordinatorId {
    pub const GROUP: Self = Self { id: 0 };
}

impl ReplicaId {
    pub fn new(node: NodeId, nonce: u32) -> Self {
        Self { id: u64::from(node.id) << 32 | u64::from(nonce) }
    }

    pub fn node(self) -> NodeId {
        NodeId { id: (self.id >> 32) as u32 }
    }
}

impl From<u64> for ReplicaId {
    fn from(id: u64) -> Self {
        Self { id }
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:08x}", self.node(), self.id as u32)
    }
}

impl TopicId {
    pub fn partition(self, index: u32) -> PartitionId {
        PartitionId { topic: self, index }
    }

    /// Every partition that the topic could have.
    pub fn partitions(self) -> RangeInclusive<PartitionId> {
        self.partition(0)..=self.partition(u32::MAX)
    }

    pub fn to_be_bytes(self) -> [u8; 16] {
        u128::from(self).to_be_bytes()
    }
}

impl From<u128> for TopicId {
    fn from(id: u128) -> Self {
        Self { high: (id >> 64) as u64, low: id as u64 }
    }
}

impl From<TopicId> for u128 {
    fn from(id: TopicId) -> Self {
        u128::from(id.high) << 64 | u128::from(id.low)
    }
}

impl LogId {
    pub fn position(self, slot: u32) -> Position {
        Position { index: self.index, term: self.term, slot }
    }
}

impl SlottedBatch {
    pub fn id(&self, entry: LogId) -> BatchId {
        BatchId { partition: self.partition, position: entry.position(self.slot) }
    }
}
