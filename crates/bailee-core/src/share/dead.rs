//! Dead letters: the ranges that a group rejected or exhausted, keyed by their last offset.

use std::ops::Range;

use bailee_proto::{Cause, CopyRow, DeadRange, WindowKey};

use super::copies;
use super::window::{Scope, beside, overlap};
use crate::rows::{Fault, Key, Rows, Tag, scan_while};

fn prefix(window: WindowKey) -> Key {
    Key::new(Tag::Dead).partition(window.partition).number(window.group.id)
}

fn store(rows: &mut dyn Rows, window: WindowKey, dead: &DeadRange) {
    prefix(window).number(dead.offsets.end - 1).store(rows, dead);
}

pub(super) fn bury(
    scope: &mut Scope,
    offsets: Range<u64>,
    delivery_count: u32,
    cause: Cause,
    reason: Option<&str>,
) {
    let (died_wall_ms, reason) = (scope.context.now.wall_ms, reason.map(str::to_owned));
    let dead =
        DeadRange { offsets: offsets.into(), delivery_count, cause: cause.into(), died_wall_ms, reason };
    store(scope.context.rows, scope.key, &dead);
    if scope.rules.copies_dead {
        let WindowKey { group, partition } = scope.key;
        copies::enqueue(scope.copy_queues, scope.context.rows, group, &CopyRow { partition, dead });
    }
}

/// Forgets the dead letters below `end`. Returns the first of them, if there was one.
pub(super) fn discard_before(rows: &mut dyn Rows, window: WindowKey, end: u64) -> Result<Option<u64>, Fault> {
    let Some(first) = dead_letters(rows, window, 0..end, 1)?.pop() else { return Ok(None) };
    rows.delete_range(prefix(window).descendants_in(0..end));
    if let Some(mut cut) = dead_letters(rows, window, end..end, 1)?.pop() {
        cut.offsets.first = end;
        store(rows, window, &cut);
    }
    Ok(Some(first.offsets.first))
}

/// Forgets the dead letters among `offsets`, up to `limit` ranges of them, and says which they were.
pub(super) fn take(
    rows: &mut dyn Rows,
    window: WindowKey,
    offsets: Range<u64>,
    limit: usize,
) -> Result<Vec<Range<u64>>, Fault> {
    let mut taken = Vec::new();
    for dead in dead_letters(rows, window, offsets.clone(), if offsets.is_empty() { 0 } else { limit })? {
        let (whole, part) = (dead.offsets.offsets(), overlap(&dead.offsets.offsets(), &offsets));
        rows.delete(prefix(window).number(whole.end - 1).0);
        for rest in beside(whole, &part) {
            store(rows, window, &DeadRange { offsets: rest.into(), ..dead.clone() });
        }
        taken.push(part);
    }
    Ok(taken)
}

/// The first `limit` dead ranges that overlap `offsets`.
pub fn dead_letters(
    rows: &dyn Rows,
    window: WindowKey,
    offsets: Range<u64>,
    limit: usize,
) -> Result<Vec<DeadRange>, Fault> {
    let mut found = Vec::new();
    scan_while(rows, prefix(window).descendants_from(offsets.start), |_, dead: DeadRange| {
        let wanted = dead.offsets.first < offsets.end && found.len() < limit;
        if wanted {
            found.push(dead);
        }
        Ok(wanted)
    })?;
    Ok(found)
}
