//! Dead letters: the ranges that a group rejected or exhausted, keyed by their last offset.

use std::ops::Range;

use bailee_proto::{Cause, DeadRange, WindowKey};

use crate::coordinator::Context;
use crate::rows::{Fault, Key, Rows, Tag, scan_while};

fn prefix(window: WindowKey) -> Key {
    Key::new(Tag::Dead).partition(window.partition).number(window.group.id)
}

pub(super) fn bury(
    context: &mut Context,
    window: WindowKey,
    offsets: Range<u64>,
    delivery_count: u32,
    cause: Cause,
) {
    let key = prefix(window).number(offsets.end - 1);
    let died_wall_ms = context.now.wall_ms;
    key.store(
        context.rows,
        &DeadRange { offsets: offsets.into(), delivery_count, cause: cause.into(), died_wall_ms },
    );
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
