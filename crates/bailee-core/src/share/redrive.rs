//! An operator's ends for dead letters: back to the group, or discarded.

use std::ops::Range;

use bailee_proto::{DeadRanges, DeadSettled, History, ReadDead, Ready, Reason, SettleDead, WindowKey};

use super::window::{Scope, Window, length, overlap};
use super::{ShareMachine, dead};
use crate::coordinator::{Context, Stop};
use crate::rows::{Fault, Rows};

/// Of one command or answer.
const MAX_RANGES: usize = 2048;

impl ShareMachine {
    pub fn read_dead(&self, rows: &dyn Rows, read: &ReadDead) -> Result<DeadRanges, Fault> {
        let (offsets, limit) = (read.offsets.offsets(), MAX_RANGES.min(read.limit as usize));
        let mut ranges = dead::dead_letters(rows, read.window, offsets.clone(), limit)?;
        for dead in &mut ranges {
            dead.offsets = overlap(&dead.offsets.offsets(), &offsets).into();
        }
        ranges.retain(|dead| dead.offsets.first < dead.offsets.end);
        Ok(DeadRanges { ranges })
    }

    pub(super) fn settle_dead(
        &mut self,
        context: &mut Context,
        settle: &SettleDead,
    ) -> Result<DeadSettled, Stop> {
        let (key, offsets) = (settle.window, settle.offsets.offsets());
        if offsets.start > offsets.end {
            return Err(Reason::InvalidRequest.because("a range of offsets ends before it begins").into());
        }
        let uncopied = if settle.redrive { None } else { self.first_uncopied(context.rows, key, &offsets)? };
        let taken =
            dead::take(context.rows, key, offsets.start..uncopied.unwrap_or(offsets.end), MAX_RANGES)?;
        let (Some(first), Some(last)) = (taken.first(), taken.last()) else {
            return Ok(DeadSettled { records: 0, resume_at: uncopied });
        };
        let span = first.start..last.end;
        let records = taken.iter().map(length).sum();
        let settled =
            DeadSettled { records, resume_at: (taken.len() == MAX_RANGES).then_some(span.end).or(uncopied) };
        if settle.redrive {
            self.with_window(context, key, |window, scope| window.revive_dead(scope, taken))??;
        } else {
            self.sweep(context, key.partition, span)?;
        }
        Ok(settled)
    }

    /// The first dead letter whose copy may still be queued. A discard stops there, or the copy could
    /// find its record gone.
    fn first_uncopied(
        &self,
        rows: &dyn Rows,
        key: WindowKey,
        offsets: &Range<u64>,
    ) -> Result<Option<u64>, Fault> {
        let Some((_, oldest)) = self.copies(rows, key.group, 1)?.pop() else { return Ok(None) };
        let dead = dead::dead_letters(rows, key, offsets.clone(), MAX_RANGES)?;
        let first = dead.iter().find(|dead| dead.died_wall_ms >= oldest.dead.died_wall_ms);
        Ok(first.map(|dead| dead.offsets.first.max(offsets.start)))
    }

    /// Below the partition's start, redriven records pin their batches until the last is finished.
    pub(super) fn sweep_redriven(&mut self, context: &mut Context, key: WindowKey) -> Result<(), Fault> {
        let (Some(window), Some(log)) = (self.windows.get(&key), self.partitions.get(&key.partition)) else {
            return Ok(());
        };
        let Some(span) = window.unswept.clone().filter(|_| window.start_offset() >= log.start_offset) else {
            return Ok(());
        };
        self.windows.get_or_default(key).unswept = None;
        self.sweep(context, key.partition, span)
    }
}

impl Window {
    fn revive_dead(&mut self, scope: &mut Scope, ranges: Vec<Range<u64>>) -> Result<(), Fault> {
        // Only a review can tell their keys, and put them ahead of later records.
        let needs_review = scope.rules.ordered || self.review_from.is_some();
        if needs_review {
            self.review_from = Some(0);
        }
        for offsets in ranges {
            if offsets.start < scope.log.start_offset {
                let span = self.unswept.get_or_insert(offsets.clone());
                *span = span.start.min(offsets.start)..span.end.max(offsets.end);
            }
            let history = History { delivery_count: 0, cohort: offsets.clone().into() };
            self.place(scope, offsets, Ready { history, released_by: None }, None)?;
        }
        if needs_review {
            self.begin_review(scope);
        }
        Ok(())
    }
}
