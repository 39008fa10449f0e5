//! One group's progress through one partition, kept as ranges.

use std::ops::Range;

use bailee_proto::{Cause, GroupRules, HolderId, Lock, LockedRange, Ready, ReadyRange, WindowKey, WindowRow};
use rangemap::{RangeMap, RangeSet};

use super::copies::CopyQueues;
use super::dead;
use crate::coordinator::Context;
use crate::rows::{Key, Rows};
use crate::table::Stored;

/// Of KIP-932's four states, a record in `ready` or at `end` or beyond is available, and one in
/// `locked` is acquired. Any other is finished and takes no memory: archived if a dead-letter row
/// covers it, and otherwise acknowledged. So a stuck record stalls nothing, however many pass it.
///
/// # Invariants
/// - `ready` and `locked` are disjoint and below `end`, and `owed` lies within `locked`.
/// - A finished record never returns, so the start offset never decreases.
/// - A record's delivery count never decreases.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The first offset that has never been delivered.
    pub(super) end: u64,
    pub(super) ready: RangeMap<u64, Ready>,
    pub(super) locked: RangeMap<u64, Lock>,
    /// Locked records to be offered to their own holder again.
    pub(super) owed: RangeSet<u64>,
    /// How many records `locked` covers.
    pub(super) locked_records: u64,
    /// A record has been delivered, or an operator has set the start. Until then, as in Kafka, the
    /// group is described as having no start offset.
    pub(super) begun: bool,
    /// Nothing is delivered until a `Seek` has found the first record of this time.
    pub(super) sought_timestamp: Option<i64>,
}

/// What a window is changed with.
pub(super) struct Scope<'a, 'b> {
    pub context: &'a mut Context<'b>,
    pub key: WindowKey,
    pub rules: GroupRules,
    pub copy_queues: &'a mut CopyQueues,
}

impl Scope<'_, '_> {
    /// The deadline of a lock that starts now.
    pub fn deadline_ms(&self) -> u64 {
        self.context.now.lock_ms + u64::from(self.rules.lock_ms)
    }
}

impl Window {
    pub(super) fn starting_at(offset: u64) -> Self {
        Self { end: offset, ..Self::default() }
    }

    /// The lowest unfinished offset.
    pub fn start_offset(&self) -> u64 {
        let first_ready = self.ready.first_range_value().map_or(self.end, |(offsets, _)| offsets.start);
        self.locked.first_range_value().map_or(first_ready, |(offsets, _)| first_ready.min(offsets.start))
    }

    /// The first offset that has never been delivered.
    pub fn end_offset(&self) -> u64 {
        self.end
    }

    /// How many records are locked.
    pub fn locked(&self) -> u64 {
        self.locked_records
    }

    pub fn locks(&self) -> impl Iterator<Item = (&Range<u64>, &Lock)> {
        self.locked.iter()
    }

    /// How many more records may be locked.
    pub(super) fn room(&self, rules: &GroupRules) -> u64 {
        let cap = if self.sought_timestamp.is_some() { 0 } else { rules.max_locks };
        u64::from(cap).saturating_sub(self.locked_records)
    }

    /// How many records could be acquired if the partition ended at `log_end`.
    pub(super) fn acquirable(&self, rules: &GroupRules, log_end: u64) -> u64 {
        let ready: u64 = self.ready.iter().map(|(offsets, _)| length(offsets)).sum();
        // A reset may have put the window beyond the log.
        self.room(rules).min(ready + log_end.saturating_sub(self.end))
    }

    /// How many records below `end` are neither accepted nor dead.
    pub(super) fn unfinished_before(&self, end: u64) -> u64 {
        let tracked = self.ready.iter().map(|(at, _)| at).chain(self.locked.iter().map(|(at, _)| at));
        let below = |offsets: &Range<u64>| offsets.end.min(end).saturating_sub(offsets.start);
        tracked.map(below).sum::<u64>() + end.saturating_sub(self.end)
    }

    /// Finishes every record below `offset`, held or not. Returns how many were unfinished.
    pub(super) fn skip_to(&mut self, offset: u64) -> u64 {
        let unfinished = self.unfinished_before(offset);
        if offset > 0 {
            for (offsets, _) in self.locks_within(0..offset).collect::<Vec<_>>() {
                self.unlock(offsets);
            }
            self.ready.remove(0..offset);
        }
        self.end = self.end.max(offset);
        unfinished
    }

    /// The locks on `offsets`, cut to fit.
    pub(super) fn locks_within(&self, offsets: Range<u64>) -> impl Iterator<Item = (Range<u64>, Lock)> {
        self.locked.overlapping(offsets.clone()).map(move |(range, lock)| (overlap(range, &offsets), *lock))
    }

    /// What `holder` is to be offered again.
    pub(super) fn owed_to(&self, holder: HolderId) -> impl Iterator<Item = (Range<u64>, Lock)> {
        let owed = self.owed.iter().flat_map(|offsets| self.locks_within(offsets.clone()));
        owed.filter(move |(_, lock)| lock.holder == holder)
    }

    /// The holder may have lost its acknowledgements, or never have seen its records. Only it can
    /// tell, so it gets them again, even once beyond the delivery limit.
    pub(super) fn owe_everything_to(&mut self, holder: HolderId, rules: &GroupRules) {
        for (offsets, lock) in self.locked.iter() {
            if lock.holder == holder && lock.history.delivery_count <= rules.delivery_limit {
                self.owed.insert(offsets.clone());
            }
        }
    }

    /// Ends the locks for which `over` is true, as if each had expired.
    pub(super) fn end_locks(&mut self, scope: &mut Scope, over: impl Fn(&Lock) -> bool) {
        let ended: Vec<_> = self.locks_within(0..u64::MAX).filter(|(_, lock)| over(lock)).collect();
        for (offsets, lock) in ended {
            self.give_back(scope, offsets, lock, None);
        }
    }

    /// Makes locked records available again, unless they have had all their deliveries.
    pub(super) fn give_back(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        lock: Lock,
        by: Option<HolderId>,
    ) {
        if lock.history.delivery_count >= scope.rules.delivery_limit {
            self.archive(scope, offsets, lock, Cause::Exhausted);
        } else {
            self.unlock(offsets.clone());
            self.ready.insert(offsets, Ready { history: lock.history, released_by: by });
        }
    }

    pub(super) fn archive(&mut self, scope: &mut Scope, offsets: Range<u64>, lock: Lock, cause: Cause) {
        self.unlock(offsets.clone());
        dead::bury(scope, offsets, lock.history.delivery_count, cause);
    }

    /// Finishes records, all of which are locked.
    pub(super) fn unlock(&mut self, offsets: Range<u64>) {
        self.locked_records -= length(&offsets);
        self.owed.remove(offsets.clone());
        self.locked.remove(offsets);
    }

    /// Replaces the lock on records, all of which are locked, and which their holder now has.
    pub(super) fn relock(&mut self, offsets: Range<u64>, lock: Lock) {
        self.owed.remove(offsets.clone());
        self.locked.insert(offsets, lock);
    }

    /// Locks records, all of which are available.
    pub(super) fn lock(&mut self, offsets: Range<u64>, lock: Lock) {
        self.locked_records += length(&offsets);
        self.end = self.end.max(offsets.end);
        self.begun = true;
        self.ready.remove(offsets.clone());
        self.locked.insert(offsets, lock);
    }
}

impl Stored for Window {
    type Row = WindowRow;

    fn store(&self, key: Key, rows: &mut dyn Rows) {
        let ready =
            self.ready.iter().map(|(offsets, &ready)| ReadyRange { offsets: offsets.clone().into(), ready });
        let locked =
            self.locked.iter().map(|(offsets, &lock)| LockedRange { offsets: offsets.clone().into(), lock });
        let owed = self.owed.iter().map(|offsets| offsets.clone().into());
        let row = WindowRow {
            end: self.end,
            ready: ready.collect(),
            locked: locked.collect(),
            owed: owed.collect(),
            begun: self.begun,
            sought_timestamp: self.sought_timestamp,
        };
        key.store(rows, &row);
    }

    fn from_row(row: WindowRow) -> Self {
        Self {
            end: row.end,
            ready: row.ready.iter().map(|range| (range.offsets.offsets(), range.ready)).collect(),
            locked: row.locked.iter().map(|range| (range.offsets.offsets(), range.lock)).collect(),
            owed: row.owed.iter().map(|range| range.offsets()).collect(),
            locked_records: row.locked.iter().map(|range| length(&range.offsets.offsets())).sum(),
            begun: row.begun,
            sought_timestamp: row.sought_timestamp,
        }
    }
}

pub(super) fn length(offsets: &Range<u64>) -> u64 {
    offsets.end - offsets.start
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
