//! The layout of every key, which is part of the storage format. Numbers are big-endian.
//!
//! | Family | Key | Value |
//! |---|---|---|
//! | meta | `run` | How often the node has started |
//! | meta | coordinator, `v` | `Vote` |
//! | meta | coordinator, `p` | The last purged `LogId` |
//! | meta | coordinator, `c` | `Checkpoint` |
//! | meta | coordinator, `g` or `s`, log index, checkpoint's index | `GarbageList` of single batches or of spans, to delete once that log index is purged |
//! | log | coordinator, log index | `Entry`, without the bytes of its batches |
//! | rows | coordinator, generation, the state machine's key | The state machine's value |
//! | batches | coordinator, topic id, partition, log index, term, slot | The producer's bytes |
//! | batches | 255, and then the same | The `BatchPlace` of bytes that are in a segment instead |

use std::ops::Range;

use bailee_proto::{BatchId, CoordinatorId};

pub(crate) const RUN: &[u8] = b"run";
/// No coordinator's id begins with it.
const PLACE: u8 = 255;
/// Enough for most keys.
pub(crate) const ROOM: usize = 64;

fn key(coordinator: CoordinatorId, parts: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(ROOM);
    key.extend(coordinator.id.to_be_bytes());
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

pub(crate) fn vote(coordinator: CoordinatorId) -> Vec<u8> {
    key(coordinator, &[b"v"])
}

pub(crate) fn purged(coordinator: CoordinatorId) -> Vec<u8> {
    key(coordinator, &[b"p"])
}

pub(crate) fn checkpoint(coordinator: CoordinatorId) -> Vec<u8> {
    key(coordinator, &[b"c"])
}

pub(crate) fn garbage(coordinator: CoordinatorId, heap: u8, due: u64, checkpoint: u64) -> Vec<u8> {
    key(coordinator, &[&[heap], &due.to_be_bytes(), &checkpoint.to_be_bytes()])
}

/// The log index at which a key that [`garbage`] made is due.
pub(crate) fn garbage_due(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, |indexes| (u128::from_be_bytes(indexes) >> 64) as u64)
}

pub(crate) fn entry(coordinator: CoordinatorId, index: u64) -> Vec<u8> {
    key(coordinator, &[&index.to_be_bytes()])
}

pub(crate) fn entries(coordinator: CoordinatorId, indexes: Range<u64>) -> Range<Vec<u8>> {
    entry(coordinator, indexes.start)..entry(coordinator, indexes.end)
}

/// The state machine's part of a key that [`row`] made.
pub(crate) fn own_part(row: &[u8]) -> &[u8] {
    &row[2 * size_of::<u32>()..]
}

pub(crate) fn row(coordinator: CoordinatorId, generation: u32, row: &[u8]) -> Vec<u8> {
    key(coordinator, &[&generation.to_be_bytes(), row])
}

pub(crate) fn generation(coordinator: CoordinatorId, generation: u32) -> Range<Vec<u8>> {
    row(coordinator, generation, &[])..row(coordinator, generation + 1, &[])
}

pub(crate) fn batch(coordinator: CoordinatorId, BatchId { partition, position }: BatchId) -> Vec<u8> {
    let (topic, index) = (partition.topic.to_be_bytes(), partition.index.to_be_bytes());
    let entry = (position.index.to_be_bytes(), position.term.to_be_bytes());
    key(coordinator, &[&topic, &index, &entry.0, &entry.1, &position.slot.to_be_bytes()])
}

/// Takes a key that [`batch`] made.
pub(crate) fn place(batch: &[u8]) -> Vec<u8> {
    [&[PLACE], batch].concat()
}

pub(crate) fn places() -> Range<Vec<u8>> {
    vec![PLACE]..vec![PLACE; 2]
}
