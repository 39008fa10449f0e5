//! One group's progress through one partition, kept as ranges.

use std::ops::Range;

use bailee_proto::parked::Until;
use bailee_proto::{
    Cause, GroupRules, History, HolderId, Lock, LockedRange, PartitionRow, Ready, ReadyRange, Stamp,
    WindowKey, WindowRow,
};
use rangemap::{RangeMap, RangeSet};

use super::aside::Aside;
use super::copies::CopyQueues;
use super::recent::Recent;
use super::{backoff, dead};
use crate::coordinator::Context;
use crate::rows::{Fault, Key, Rows};
use crate::table::Stored;

/// How many parked ranges are read at once.
const PARKED_AT_ONCE: usize = 1024;

/// Of KIP-932's four states, a record in `ready` or `aside` or at `end` or beyond is available, and
/// one in `locked` is acquired. Any other is finished and takes no memory: archived if a dead-letter
/// row covers it, and otherwise acknowledged. So a stuck record stalls nothing, however many pass it.
///
/// # Invariants
/// - `ready`, `aside` and `locked` are disjoint and below `end`, and `owed` lies within `locked`.
/// - Only a redrive brings a finished record back, or lowers a delivery count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The first offset that has been neither delivered nor admitted.
    pub(super) end: u64,
    pub(super) ready: RangeMap<u64, Ready>,
    /// How many records `ready` covers.
    pub(super) ready_records: u64,
    /// Absent in a window that has never held a record back.
    pub(super) aside: Option<Box<Aside>>,
    /// The first unfinished record that the review under way has yet to reach.
    pub(super) review_from: Option<u64>,
    /// Spans the records that were redriven from below the partition's start.
    pub(super) unswept: Option<Range<u64>>,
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
    pub log: PartitionRow,
    pub copy_queues: &'a mut CopyQueues,
    pub recent: &'a mut Recent,
}

/// What a holder said as it gave records back. A lock that just ends has none of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Release<'a> {
    /// Lets that holder repeat itself.
    pub by: Option<HolderId>,
    pub delay_ms: Option<u32>,
    pub reason: Option<&'a str>,
}

impl Scope<'_, '_> {
    /// The deadline of a lock that starts now.
    pub fn deadline_ms(&self) -> u64 {
        self.context.now.lock_ms + u64::from(self.rules.lock_ms)
    }

    fn retry_ms(&self, offsets: &Range<u64>, lock: &Lock) -> Option<u64> {
        backoff::retry_ms(&self.rules, lock.history.delivery_count, self.context.now.lock_ms, offsets.start)
    }
}

impl Window {
    pub(super) fn starting_at(offset: u64) -> Self {
        Self { end: offset, ..Self::default() }
    }

    /// The lowest unfinished offset.
    pub fn start_offset(&self) -> u64 {
        let locked = self.locked.first_range_value().map(|(offsets, _)| offsets.start);
        self.first_waiting().min(locked.unwrap_or(u64::MAX))
    }

    /// The lowest offset that is unfinished and not locked.
    pub(super) fn first_waiting(&self) -> u64 {
        let ready = self.ready.first_range_value().map(|(offsets, _)| offsets.start);
        let parked = self.aside.as_ref().and_then(|aside| aside.first_offset());
        ready.into_iter().chain(parked).min().unwrap_or(self.end)
    }

    /// The first offset that has been neither delivered nor admitted.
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

    /// How many records wait for a time or for their key.
    pub fn parked(&self) -> u64 {
        self.aside.as_ref().map_or(0, |aside| aside.records)
    }

    /// How many more records may be locked.
    pub(super) fn room(&self, rules: &GroupRules) -> u64 {
        let is_shut = rules.paused || self.sought_timestamp.is_some() || self.review_from.is_some();
        if is_shut { 0 } else { u64::from(rules.max_locks).saturating_sub(self.locked_records) }
    }

    /// How many records are free to go, room aside. Of those that are due it may count too few.
    pub(super) fn available(&self, rules: &GroupRules, log: &PartitionRow, now: Stamp) -> u64 {
        let due = self.aside.as_ref().map_or(0, |aside| aside.due_records(now));
        // A reset may have put the window beyond the log.
        let new = log.end_offset.saturating_sub(self.end);
        self.ready_records + due + if self.screened_end(rules, log).is_some() { 0 } else { new }
    }

    /// How many records of a partition that ends at `log_end` are neither accepted nor dead.
    pub fn unfinished(&self, log_end: u64) -> u64 {
        self.ready_records + self.parked() + self.locked_records + log_end.saturating_sub(self.end)
    }

    /// The first unfinished record from `offset` to the window's end.
    pub(super) fn next_unfinished(&self, scope: &Scope, offset: u64) -> Result<Option<u64>, Fault> {
        let ready = self.ready.overlapping(offset..u64::MAX).next().map(|(offsets, _)| offsets.start);
        let locked = self.locks_within(offset..u64::MAX).next().map(|(offsets, _)| offsets.start);
        let first = [ready, locked, self.next_parked(scope, offset)?].into_iter().flatten().min();
        Ok(first.map(|first| first.max(offset)))
    }

    pub(super) fn next_parked(&self, scope: &Scope, offset: u64) -> Result<Option<u64>, Fault> {
        let parked = self.aside.as_ref().map(|aside| aside.next_from(scope, offset)).transpose()?.flatten();
        Ok(parked.map(|(offsets, _)| offsets.start.max(offset)))
    }

    /// Those of `offsets` that are unfinished and below the window's end.
    pub(super) fn unfinished_within(
        &self,
        scope: &Scope,
        offsets: Range<u64>,
    ) -> Result<RangeSet<u64>, Fault> {
        let mut found: RangeSet<_> = self.locks_within(offsets.clone()).map(|(locked, _)| locked).collect();
        found.extend(self.ready.overlapping(&offsets).map(|(ready, _)| overlap(ready, &offsets)));
        if let Some(aside) = &self.aside {
            let parked = aside.overlapping(scope, offsets.clone(), usize::MAX)?;
            found.extend(parked.iter().map(|(parked, _)| overlap(parked, &offsets)));
        }
        Ok(found)
    }

    /// Finishes these records, held or not. Returns how many were unfinished.
    pub(super) fn skip(&mut self, scope: &mut Scope, offsets: Range<u64>) -> Result<u64, Fault> {
        let before = self.unfinished(offsets.end);
        if offsets.is_empty() {
            return Ok(0);
        }
        for (locked, _) in self.locks_within(offsets.clone()).collect::<Vec<_>>() {
            self.unlock(locked);
        }
        self.remove_ready(offsets.clone());
        while let Some(aside) = &mut self.aside
            && let parked = aside.overlapping(scope, offsets.clone(), PARKED_AT_ONCE)?
            && !parked.is_empty()
        {
            parked.into_iter().try_for_each(|whole| aside.drop_part(scope, whole, &offsets))?;
        }
        self.pass_keys_on(scope, offsets.clone())?;
        if let Some(first) = self.review_from {
            self.review_from = self.next_unfinished(scope, first)?;
        }
        self.end = self.end.max(offsets.end);
        Ok(before - self.unfinished(offsets.end))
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
            if lock.holder == holder
                && lock.offer_ms.is_none()
                && lock.history.delivery_count <= rules.delivery_limit
            {
                self.owed.insert(offsets.clone());
            }
        }
    }

    /// Ends the locks for which `over` is true, as if each had expired.
    pub(super) fn end_locks(&mut self, scope: &mut Scope, over: impl Fn(&Lock) -> bool) -> Result<(), Fault> {
        let ended: Vec<_> = self.locks_within(0..u64::MAX).filter(|(_, lock)| over(lock)).collect();
        ended
            .into_iter()
            .try_for_each(|(offsets, lock)| self.give_back(scope, offsets, lock, Release::default()))
    }

    /// The holder has released records that it may still be working on. They return to it alone,
    /// after the backoff.
    pub(super) fn owe_later(&mut self, scope: &Scope, offsets: Range<u64>, lock: Lock) {
        let offer_ms = scope.retry_ms(&offsets, &lock);
        self.relock(offsets.clone(), Lock { offer_ms, ..lock });
        self.owed.extend(offer_ms.is_none().then_some(offsets));
    }

    /// Cuts those waits to what the backoff now is.
    pub(super) fn hasten_offers(&mut self, scope: &Scope) {
        for (offsets, lock) in self.locks_within(0..u64::MAX).collect::<Vec<_>>() {
            if lock.offer_ms.is_some() && scope.retry_ms(&offsets, &lock) < lock.offer_ms {
                self.owe_later(scope, offsets, lock);
            }
        }
    }

    pub(super) fn owe_what_is_due(&mut self, now_ms: u64) {
        let is_due = |lock: &Lock| lock.offer_ms.is_some_and(|offer_ms| offer_ms <= now_ms);
        for (offsets, lock) in self.locks_within(0..u64::MAX).filter(|it| is_due(&it.1)).collect::<Vec<_>>() {
            self.relock(offsets.clone(), Lock { offer_ms: None, ..lock });
            self.owed.insert(offsets);
        }
    }

    /// Makes locked records available again after their backoff, unless they have had all their
    /// deliveries.
    pub(super) fn give_back(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        lock: Lock,
        release: Release,
    ) -> Result<(), Fault> {
        if lock.history.delivery_count >= scope.rules.delivery_limit {
            return self.kill(scope, offsets, lock, Cause::Exhausted, release.reason);
        }
        self.unlock(offsets.clone());
        // If it had been released already, that wait goes on.
        let retry_ms = lock.offer_ms.or(scope.retry_ms(&offsets, &lock));
        let until = match release.delay_ms.filter(|&delay_ms| delay_ms > 0) {
            // A stamp is rounded down, which must not shorten the wait.
            Some(delay_ms) => {
                let asked_ms = scope.context.now.lock_ms + 1 + u64::from(delay_ms);
                Some(Until::AskedMs(asked_ms.max(retry_ms.unwrap_or(0))))
            }
            None => retry_ms.map(Until::RetryMs),
        };
        self.place(scope, offsets, Ready { history: lock.history, released_by: release.by }, until)
    }

    /// Makes locked records available again as if this delivery had not been made.
    pub(super) fn put_back(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        lock: Lock,
    ) -> Result<(), Fault> {
        self.unlock(offsets.clone());
        let history =
            History { delivery_count: lock.history.delivery_count.saturating_sub(1), ..lock.history };
        self.place(scope, offsets, Ready { history, released_by: None }, None)
    }

    /// Ends locked records. Unless they have been buried, they are accepted.
    pub(super) fn finish(&mut self, scope: &mut Scope, offsets: Range<u64>) -> Result<(), Fault> {
        self.unlock(offsets.clone());
        self.pass_keys_on(scope, offsets)
    }

    /// Ends locked records as dead letters.
    pub(super) fn kill(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        lock: Lock,
        cause: Cause,
        reason: Option<&str>,
    ) -> Result<(), Fault> {
        dead::bury(scope, offsets.clone(), lock.history.delivery_count, cause, reason);
        self.finish(scope, offsets)
    }

    /// For records that are in no other state.
    pub(super) fn make_ready(&mut self, offsets: Range<u64>, ready: Ready) {
        self.ready_records += length(&offsets);
        self.ready.insert(offsets, ready);
    }

    pub(super) fn remove_ready(&mut self, offsets: Range<u64>) {
        let ready = self.ready.overlapping(&offsets).map(|(ready, _)| length(&overlap(ready, &offsets)));
        self.ready_records -= ready.sum::<u64>();
        self.ready.remove(offsets);
    }

    /// For records that are all locked.
    fn unlock(&mut self, offsets: Range<u64>) {
        self.locked_records -= length(&offsets);
        if !self.owed.is_empty() {
            self.owed.remove(offsets.clone());
        }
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
        self.remove_ready(offsets.clone());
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
            aside: self.aside.as_ref().map(|aside| aside.to_row()),
            review_from: self.review_from,
            unswept: self.unswept.clone().map(Into::into),
        };
        key.store(rows, &row);
    }

    fn from_row(row: WindowRow) -> Result<Self, Fault> {
        Ok(Self {
            ready_records: row.ready.iter().map(|range| length(&range.offsets.offsets())).sum(),
            aside: row.aside.map(Aside::from_row).transpose()?.map(Box::new),
            review_from: row.review_from,
            unswept: row.unswept.map(|span| span.offsets()),
            end: row.end,
            ready: row.ready.iter().map(|range| (range.offsets.offsets(), range.ready)).collect(),
            locked: row.locked.iter().map(|range| (range.offsets.offsets(), range.lock)).collect(),
            owed: row.owed.iter().map(|range| range.offsets()).collect(),
            locked_records: row.locked.iter().map(|range| length(&range.offsets.offsets())).sum(),
            begun: row.begun,
            sought_timestamp: row.sought_timestamp,
        })
    }
}

pub(super) fn length(offsets: &Range<u64>) -> u64 {
    offsets.end - offsets.start
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// What is left of `whole` on either side of `part`.
pub(super) fn beside(whole: Range<u64>, part: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let part = overlap(&whole, part);
    [whole.start..part.start, part.end..whole.end].into_iter().filter(|rest| !rest.is_empty())
}
