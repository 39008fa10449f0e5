//! Admission: how a window learns the keys and due times inside batches, which `apply` cannot read.
//!
//! A window that may have to hold records back is *screened*. It takes no new record straight from
//! the log, but only by an `Admit`, which its leader makes a little ahead of the workers.
//!
//! When the reasons to wait change, a *review* drops them all and admits the unfinished records
//! again. The window grants nothing meanwhile.

use std::ops::Range;

use bailee_proto::parked::Until;
use bailee_proto::{Admit, AdmittedBatch, GroupRules, History, IndexRow, PartitionRow, Ready, WindowKey};

use super::aside::MAX_READY_RANGES;
use super::window::{Scope, Window, overlap};
use super::{ShareMachine, backoff, index, shelf};
use crate::rows::{Fault, Rows};

/// An admission takes no further batch once it has this many records, or bytes to read.
const ADMIT_RECORDS: u64 = 4096;
const ADMIT_BYTES: u64 = 4 << 20;
/// Here it stops even inside a batch.
pub(super) const MAX_ADMIT_RECORDS: u64 = 2 * ADMIT_RECORDS;
/// Fewer locks than this may all be on stuck keys.
const BUSY_LOCKS: u64 = 8;

/// What the next `Admit` of a window must cover.
pub struct Admission {
    pub window: WindowKey,
    pub offsets: Range<u64>,
    pub batches: Vec<IndexRow>,
    pub needs_keys: bool,
}

impl ShareMachine {
    /// The windows that are ready for an `Admit`.
    pub fn admitting(&self) -> impl Iterator<Item = WindowKey> {
        self.watch.admitting.iter().copied()
    }

    /// If the window's next admission would spill lines that its workers may be about to shorten: a
    /// count that rises with each record that they finish.
    pub fn progress_of_long_lines(&self, key: WindowKey) -> Option<u64> {
        let (window, rules) = (self.windows.get(&key)?, self.rules.get(&key.group)?);
        let is_busy = window.review_from.is_none() && window.locked() >= BUSY_LOCKS;
        (is_busy && window.has_long_lines(rules)).then(|| window.end - window.unfinished(0))
    }

    pub fn next_admission(&self, rows: &dyn Rows, key: WindowKey) -> Result<Option<Admission>, Fault> {
        let (Some(window), Some(rules), Some(log)) =
            (self.windows.get(&key), self.rules.get(&key.group), self.partitions.get(&key.partition))
        else {
            return Ok(None);
        };
        let Some(wanted) = window.wanted_admission(rules, log) else { return Ok(None) };
        let (mut batches, mut reach, mut bytes) = (Vec::new(), wanted.start, 0);
        index::walk_rows(rows, key.partition, wanted.start, |row| {
            // Below the partition's start, the index has gaps.
            let is_next = row.batch.first_offset <= reach;
            if is_next {
                (reach, bytes) = (row.batch.offsets().end, bytes + u64::from(row.batch.bytes));
                batches.push(row);
            }
            is_next && reach < wanted.end.min(wanted.start + ADMIT_RECORDS) && bytes < ADMIT_BYTES
        })?;
        let offsets = wanted.start..reach.min(wanted.end).min(wanted.start + MAX_ADMIT_RECORDS);
        Ok(Some(Admission { window: key, offsets, batches, needs_keys: rules.ordered }))
    }
}

/// Whether records that were set aside under the old rules may wait differently under the new.
pub(super) fn calls_for_review(old: &GroupRules, new: &GroupRules) -> bool {
    old.ordered != new.ordered
        || old.delay_ms != new.delay_ms
        || new.backoff_ms < old.backoff_ms
        || new.backoff_max_ms < old.backoff_max_ms
}

/// Whether every new record needs an admission, and not only one with a due time.
pub(super) fn screens_all(rules: &GroupRules) -> bool {
    rules.ordered || rules.delay_ms > 0
}

impl Window {
    /// Where the records end that must be admitted, if there are any.
    pub(super) fn screened_end(&self, rules: &GroupRules, log: &PartitionRow) -> Option<u64> {
        let end = if screens_all(rules) { u64::MAX } else { log.timed_end };
        (self.end < end).then_some(end)
    }

    pub(super) fn wanted_admission(&self, rules: &GroupRules, log: &PartitionRow) -> Option<Range<u64>> {
        if let Some(first) = self.review_from {
            return Some(first..self.end);
        }
        let wanted = self.end..self.screened_end(rules, log)?.min(log.end_offset);
        let has_room = self.ready_records < ADMIT_RECORDS.max(rules.max_locks.into())
            && self.ready.len() < MAX_READY_RANGES / 2;
        // Lines grow beyond memory only to find work for someone who has none.
        let is_cheap = !self.has_long_lines(rules);
        let is_wanted = has_room && (is_cheap || self.ready_records == 0) && self.sought_timestamp.is_none();
        (is_wanted && !wanted.is_empty()).then_some(wanted)
    }

    /// Whether the largest admission could spill them.
    fn has_long_lines(&self, rules: &GroupRules) -> bool {
        let links = self.aside.as_ref().map_or(0, |aside| aside.lines.links.len());
        links > 0 && links + MAX_ADMIT_RECORDS > shelf::capacity(rules) as u64
    }

    pub(super) fn begin_review(&mut self, scope: &mut Scope) {
        if let Some(aside) = &mut self.aside {
            aside.forget_reasons(scope);
        }
        self.review_from = Some(self.start_offset()).filter(|&first| first < self.end);
    }

    pub(super) fn admit(&mut self, scope: &mut Scope, admit: &Admit) -> Result<(), Fault> {
        let lacks_keys = scope.rules.ordered && admit.batches.iter().any(|batch| batch.key_hashes.is_empty());
        let first = self.review_from.unwrap_or(self.end);
        if admit.first_offset != first || lacks_keys || self.sought_timestamp.is_some() {
            return Ok(());
        }
        let mut reach = first;
        for batch in &admit.batches {
            let contents = Contents { offsets: reach..reach + u64::from(batch.records), batch };
            reach = contents.offsets.end;
            if self.review_from.is_some() {
                self.review(scope, &contents)?;
            } else {
                self.end = reach;
                let history = History { delivery_count: 0, cohort: contents.offsets.clone().into() };
                let ready = Ready { history, released_by: None };
                self.line_up(scope, &contents, contents.offsets.clone())?;
                self.place_by_contents(scope, &contents, contents.offsets.clone(), ready)?;
            }
        }
        if self.review_from.is_some() {
            self.review_from = self.next_unfinished(scope, reach)?;
        }
        Ok(())
    }

    fn review(&mut self, scope: &mut Scope, contents: &Contents) -> Result<(), Fault> {
        let span = &contents.offsets;
        let mut waiting: Vec<_> = self
            .ready
            .overlapping(span)
            .map(|(offsets, &ready)| (overlap(offsets, span), ready, None))
            .collect();
        self.remove_ready(span.clone());
        if let Some(aside) = &mut self.aside {
            for (whole, parked) in aside.overlapping(scope, span.clone(), usize::MAX)? {
                waiting.push((overlap(&whole, span), parked.ready, parked.until));
                aside.take_part(scope, whole, span)?;
            }
        }
        let locked = self.locks_within(span.clone()).map(|(offsets, _)| offsets);
        let unfinished: rangemap::RangeSet<_> = locked.chain(waiting.iter().map(|it| it.0.clone())).collect();
        for offsets in unfinished {
            self.line_up(scope, contents, offsets)?;
        }

        self.review_from = Some(span.end);
        for (offsets, ready, until) in waiting {
            let count = ready.history.delivery_count;
            if count == 0 {
                self.place_by_contents(scope, contents, offsets, ready)?;
                continue;
            }
            let afresh = backoff::retry_ms(&scope.rules, count, scope.context.now.lock_ms, offsets.start);
            let until = match until {
                Some(Until::RetryMs(time_ms)) => afresh.map(|afresh| Until::RetryMs(afresh.min(time_ms))),
                Some(Until::AskedMs(_)) => until,
                _ => None,
            };
            self.place(scope, offsets, ready, until)?;
        }
        Ok(())
    }

    fn line_up(&mut self, scope: &mut Scope, contents: &Contents, offsets: Range<u64>) -> Result<(), Fault> {
        if scope.rules.ordered {
            let lines = &mut self.aside.get_or_insert_default().lines;
            for (run, key_hash) in contents.runs(&contents.batch.key_hashes, offsets, |key_hash| key_hash) {
                if key_hash != 0 {
                    lines.join(scope, key_hash, run)?;
                }
            }
        }
        Ok(())
    }

    /// For records that have never been delivered.
    fn place_by_contents(
        &mut self,
        scope: &mut Scope,
        contents: &Contents,
        offsets: Range<u64>,
        ready: Ready,
    ) -> Result<(), Fault> {
        let now_ms = scope.context.clocks.wall_ms;
        // After a clock that ran ahead, append times stay ahead. They are also rounded down.
        let appended_ms = contents.batch.appended_wall_ms.min(now_ms) + 1;
        let delayed_ms =
            if scope.rules.delay_ms > 0 { appended_ms + u64::from(scope.rules.delay_ms) } else { 0 };
        let due = |due_ms: u64| Some(due_ms.max(delayed_ms)).filter(|&due_ms| due_ms > now_ms);
        for (run, due_ms) in contents.runs(&contents.batch.due_ms, offsets, due) {
            self.place(scope, run, ready, due_ms.map(Until::DueMs))?;
        }
        Ok(())
    }
}

struct Contents<'a> {
    offsets: Range<u64>,
    batch: &'a AdmittedBatch,
}

impl Contents<'_> {
    /// Cuts `offsets` where the `meaning` of their `items` changes. An empty list means all 0.
    fn runs<T: PartialEq>(
        &self,
        items: &[u64],
        offsets: Range<u64>,
        meaning: impl Fn(u64) -> T,
    ) -> Vec<(Range<u64>, T)> {
        let place = |offset| (offset - self.offsets.start) as usize;
        let Some(items) = items.get(place(offsets.start)..place(offsets.end)) else {
            return vec![(offsets, meaning(0))];
        };
        let mut end = offsets.start;
        let run = |items: &[u64]| {
            end += items.len() as u64;
            (end - items.len() as u64..end, meaning(items[0]))
        };
        items.chunk_by(|&a, &b| meaning(a) == meaning(b)).map(run).collect()
    }
}
