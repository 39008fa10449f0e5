//! A coordinator's rows: the last checkpoint in RocksDB, under the changes made since.
//!
//! Changes reach the disk only at a checkpoint, together with the log position they reflect. After
//! a crash the log replays the rest.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Bound, ControlFlow, Range};

use bailee_core::{Rows, Visitor};
use bailee_proto::{Applied, Checkpoint, CoordinatorId, Garbage};
use bytes::Bytes;
use itertools::{EitherOrBoth, Itertools};
use rangemap::RangeSet;

use crate::db::Family;
use crate::{Store, Written, garbage, keys};

pub struct RowStore {
    pub(crate) store: Store,
    pub(crate) coordinator: CoordinatorId,
    /// The copy of the rows that reads see.
    pub(crate) generation: u32,
    /// The copy that the last checkpoint names.
    checkpointed_generation: u32,
    pending: Pending,
}

#[derive(Clone, Default)]
struct Pending {
    /// Deleted before any of `rows` were written.
    ranges: RangeSet<Vec<u8>>,
    /// None for a deleted row.
    rows: BTreeMap<Vec<u8>, Option<Bytes>>,
    garbage: Vec<Garbage>,
}

impl RowStore {
    pub(crate) fn open(store: Store, coordinator: CoordinatorId) -> io::Result<(Self, Applied)> {
        let checkpoint: Checkpoint =
            store.db.load(Family::Meta, &keys::checkpoint(coordinator))?.unwrap_or_default();
        let generation = checkpoint.generation;
        let rows = Self {
            store,
            coordinator,
            generation,
            checkpointed_generation: generation,
            pending: Pending::default(),
        };
        Ok((rows, checkpoint.applied))
    }

    /// Writes the changes and `applied` in one step. Make no change until it is written, and then
    /// call [`RowStore::checkpointed`].
    pub fn checkpoint(&self, applied: Applied) -> Written {
        let Self { coordinator, generation, checkpointed_generation, .. } = *self;
        let Pending { ranges, rows, garbage } = self.pending.clone();
        let bytes = rows.iter().map(|(row, value)| row.len() + value.as_ref().map_or(0, Bytes::len)).sum();
        self.store.writer.write_sized(bytes, move |changes| {
            let key = |row: &[u8]| keys::row(coordinator, generation, row);
            for range in ranges {
                changes.delete_range(Family::Rows, key(&range.start)..key(&range.end));
            }
            for (row, value) in rows {
                match value {
                    Some(value) => changes.put(Family::Rows, &key(&row), &value),
                    None => changes.delete(Family::Rows, &key(&row)),
                }
            }
            if let Some(last) = applied.last {
                garbage::keep(changes, coordinator, last.index, garbage);
            }
            if checkpointed_generation != generation {
                changes.delete_range(Family::Rows, keys::generation(coordinator, checkpointed_generation));
            }
            changes.store(Family::Meta, &keys::checkpoint(coordinator), &Checkpoint { applied, generation });
        })
    }

    pub fn checkpointed(&mut self) {
        self.pending = Pending::default();
        self.checkpointed_generation = self.generation;
    }

    /// Reads from the copy that [`RowStore::copy_from`] made. The next checkpoint makes that durable.
    pub fn switch_to_copy(&mut self) {
        self.generation += 1;
        self.pending.ranges.clear();
        self.pending.rows.clear();
    }

    fn key(&self, row: &[u8]) -> Vec<u8> {
        keys::row(self.coordinator, self.generation, row)
    }

    fn is_in_deleted_range(&self, key: &[u8]) -> bool {
        !self.pending.ranges.is_empty() && self.pending.ranges.contains(&key.to_vec())
    }
}

impl Rows for RowStore {
    fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>> {
        match self.pending.rows.get(key) {
            Some(value) => Ok(value.clone()),
            None if self.is_in_deleted_range(key) => Ok(None),
            None => self.store.db.get(Family::Rows, &self.key(key), None),
        }
    }

    fn scan(&self, range: Range<&[u8]>, visit: &mut Visitor) -> io::Result<()> {
        let pending =
            self.pending.rows.range::<[u8], _>((Bound::Included(range.start), Bound::Excluded(range.end)));
        // Stepping over a deleted range would read every row in it.
        let deleted =
            (!self.pending.ranges.is_empty()).then(|| self.pending.ranges.get(&range.start.to_vec()));
        let start = deleted.flatten().map_or(range.start, |deleted| range.end.min(&deleted.end));
        let stored = self.store.db.scan(Family::Rows, self.key(start)..self.key(range.end), None);
        stored.process_results(|stored| {
            let stored = stored.filter(|(key, _)| !self.is_in_deleted_range(keys::own_part(key)));
            let mut merged = pending
                .merge_join_by(stored, |(pending, _), (stored, _)| pending[..].cmp(keys::own_part(stored)));
            let _ = merged.try_for_each(|row| match row {
                EitherOrBoth::Left((key, value)) | EitherOrBoth::Both((key, value), _) => {
                    value.as_ref().map_or(ControlFlow::Continue(()), |value| visit(key, value))
                }
                EitherOrBoth::Right((key, value)) => visit(keys::own_part(&key), &value),
            });
        })
    }

    fn put(&mut self, key: Vec<u8>, value: Bytes) {
        self.pending.rows.insert(key, Some(value));
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.pending.rows.insert(key, None);
    }

    fn delete_range(&mut self, keys: Range<Vec<u8>>) {
        if !keys.is_empty() {
            self.pending.rows.extract_if(keys.clone(), |_, _| true).for_each(drop);
            self.pending.ranges.insert(keys);
        }
    }

    fn discard(&mut self, garbage: Garbage) {
        self.pending.garbage.push(garbage);
    }
}
