//! Giving up the batches below a partition's start offset.
//!
//! A dead letter pins its batch simply by keeping that batch's index row. So below the start offset
//! the index has only batches that hold some group's dead letter, or one that was redriven.

use std::collections::BTreeSet;
use std::ops::Range;

use bailee_proto::{BatchSpan, Garbage, PartitionId, Position, WindowKey, garbage};
use rangemap::RangeSet;

use super::{ShareMachine, dead, index};
use crate::coordinator::Context;
use crate::rows::{Fault, Rows};

impl ShareMachine {
    /// Gives up the batches that overlap `offsets` and that nothing needs any more.
    pub(super) fn sweep(
        &mut self,
        context: &mut Context,
        partition: PartitionId,
        offsets: Range<u64>,
    ) -> Result<(), Fault> {
        let Ok(log) = self.partition(partition) else { return Ok(()) };
        let offsets = offsets.start..offsets.end.min(log.start_offset);
        if offsets.is_empty() {
            return Ok(());
        }
        let holding = |offset| index::batch_holding(context.rows, partition, offset);
        let first = holding(offsets.start)?.map_or(offsets.start, |batch| batch.first_offset);
        let end = holding(offsets.end - 1)?.map_or(offsets.end, |batch| batch.offsets().end);
        let span = first..end.min(log.start_offset);

        let mut pinned = RangeSet::new();
        for group in self.readers_of(partition.topic).collect::<Vec<_>>() {
            let key = WindowKey { group, partition };
            let dead = dead::dead_letters(context.rows, key, span.clone(), usize::MAX)?;
            pinned.extend(dead.iter().map(|dead| dead.offsets.offsets()));
            if self.windows.get(&key).is_some_and(|window| window.start_offset() < span.end) {
                let redriven = self
                    .with_window(context, key, |window, scope| window.unfinished_within(scope, span.clone()));
                pinned.extend(redriven.ok().transpose()?.into_iter().flatten());
            }
        }
        pinned.gaps(&span).try_for_each(|gap| discard_within(context, partition, gap))
    }

    /// After a snapshot, which skips the commands that would have given these batches up.
    pub(super) fn unindexed_batches(
        &self,
        rows: &dyn Rows,
        partitions: BTreeSet<PartitionId>,
    ) -> Result<Vec<Garbage>, Fault> {
        let mut garbage = Vec::new();
        for partition in partitions {
            let start_offset = self.partitions.get(&partition).map_or(u64::MAX, |log| log.start_offset);
            // Where the batches that are not accounted for begin: by position, and by offset.
            let mut unaccounted = Some((Position::default(), 0)).filter(|_| start_offset > 0);
            index::walk(rows, partition, 0, |batch| {
                if let Some((from, _)) = unaccounted.filter(|&(_, offset)| offset < batch.first_offset) {
                    garbage.push(batches(partition, from, Some(batch.position)));
                }
                let past = (after(batch.position), batch.offsets().end);
                unaccounted = (batch.offsets().end < start_offset).then_some(past);
                unaccounted.is_some()
            })?;
            garbage.extend(unaccounted.map(|(from, _)| batches(partition, from, None)));
        }
        Ok(garbage)
    }
}

/// Gives up the batches that lie wholly within `offsets`.
fn discard_within(context: &mut Context, partition: PartitionId, offsets: Range<u64>) -> Result<(), Fault> {
    let first =
        index::find(context.rows, partition, offsets.start, |row| row.batch.first_offset >= offsets.start)?;
    let Some(first) = first.map(|row| row.batch).filter(|batch| batch.offsets().end <= offsets.end) else {
        return Ok(());
    };
    // No later than need be, since the log must be purged up to there before the bytes can go.
    let until = match index::find(context.rows, partition, offsets.end - 1, |_| true)?.map(|row| row.batch) {
        Some(last) if last.offsets().end == offsets.end => after(last.position),
        next => next.map_or(context.position, |next| next.position),
    };
    context.rows.delete_range(index::prefix(partition).descendants_in(first.first_offset..offsets.end));
    context.rows.discard(batches(partition, first.position, Some(until)));
    Ok(())
}

fn after(position: Position) -> Position {
    Position { slot: position.slot + 1, ..position }
}

pub(super) fn batches(partition: PartitionId, from: Position, until: Option<Position>) -> Garbage {
    Garbage { kind: Some(garbage::Kind::Span(BatchSpan { partition, from, until })) }
}
