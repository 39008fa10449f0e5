//! The latest log entries of all coordinators, in memory.
//!
//! Replication, `apply` and workers that keep up all read from here. It also makes an entry readable
//! before it is written, so only written ones are ever evicted.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use bailee_proto::{BatchId, CoordinatorId, Entry, LogId};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

const MAX_BYTES: usize = 32 << 20;
/// Charged for each entry's allocations.
const ENTRY_OVERHEAD_BYTES: usize = 1024;
/// A part this large fills much of the buffer that it arrived in.
const SHARED_FROM_BYTES: usize = 128 << 10;

/// Copies the entry's small parts. Each would else keep a whole network buffer alive, which during a
/// snapshot transfer is a megabyte or more.
pub(crate) fn detach(mut entry: Entry) -> Arc<Entry> {
    if let Some(proposal) = &mut entry.proposal {
        let parts = proposal.batches.iter_mut().map(|batch| &mut batch.data).chain([&mut proposal.round]);
        for part in parts.filter(|part| part.len() < SHARED_FROM_BYTES) {
            *part = Bytes::copy_from_slice(part);
        }
    }
    Arc::new(entry)
}

#[derive(Default)]
pub(crate) struct Tail(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_index: BTreeMap<(CoordinatorId, u64), Arc<Entry>>,
    /// Oldest first, each with its size.
    written: VecDeque<(CoordinatorId, LogId, usize)>,
    written_bytes: usize,
    /// How many of `written` were there at the last call of `age`.
    old: usize,
}

impl Tail {
    pub fn insert(&self, coordinator: CoordinatorId, entries: &[Arc<Entry>]) {
        self.0
            .lock()
            .by_index
            .extend(entries.iter().map(|entry| ((coordinator, entry.id.index), entry.clone())));
    }

    pub fn mark_written(&self, coordinator: CoordinatorId, entries: &[Arc<Entry>]) {
        let mut tail = self.0.lock();
        for entry in entries {
            let bytes = entry.encoded_len() + ENTRY_OVERHEAD_BYTES;
            tail.written.push_back((coordinator, entry.id, bytes));
            tail.written_bytes += bytes;
        }
        while tail.written_bytes > MAX_BYTES {
            tail.evict_oldest();
        }
    }

    pub fn remove(&self, coordinator: CoordinatorId, indexes: Range<u64>) {
        let keys = (coordinator, indexes.start)..(coordinator, indexes.end);
        self.0.lock().by_index.extract_if(keys, |_, _| true).for_each(drop);
    }

    pub fn age(&self) {
        let mut tail = self.0.lock();
        while tail.old > 0 {
            tail.evict_oldest();
        }
        tail.old = tail.written.len();
    }

    pub fn entry(&self, coordinator: CoordinatorId, index: u64) -> Option<Arc<Entry>> {
        self.0.lock().by_index.get(&(coordinator, index)).cloned()
    }

    pub fn batch(&self, coordinator: CoordinatorId, id: BatchId) -> Option<Bytes> {
        let entry =
            self.entry(coordinator, id.position.index).filter(|entry| entry.id.term == id.position.term)?;
        let batches = &entry.proposal.as_ref()?.batches;
        let place = batches.binary_search_by_key(&id.position.slot, |batch| batch.slot).ok()?;
        Some(batches[place].data.clone())
    }
}

impl Entries {
    fn evict_oldest(&mut self) {
        let Some((coordinator, id, bytes)) = self.written.pop_front() else { return };
        self.written_bytes -= bytes;
        self.old = self.old.saturating_sub(1);
        // A later leader's entry may have taken the index, and may not be written yet.
        if self.by_index.get(&(coordinator, id.index)).is_some_and(|entry| entry.id == id) {
            self.by_index.remove(&(coordinator, id.index));
        }
    }
}

#[cfg(test)]
mod tests {
    use bailee_proto::{Proposal, SlottedBatch};

    use super::*;

    #[test]
    fn a_small_entry_lets_go_of_the_buffer_that_it_arrived_in() {
        let buffer = Bytes::from(vec![7; 1 << 20]);
        let batches = vec![SlottedBatch { data: buffer.slice(100..300), ..SlottedBatch::default() }];
        let proposal = Some(Proposal { round: buffer.slice(..100), batches });
        let entry = Entry { proposal, ..Entry::default() };
        let encoded = entry.encode_to_vec();
        let kept = detach(entry);
        assert!(buffer.is_unique());
        assert_eq!(kept.encode_to_vec(), encoded);
    }
}
