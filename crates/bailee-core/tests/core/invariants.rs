//! What holds of a window after every command.

use bailee_core::ShareMachine;
use bailee_proto::{OffsetRange, WindowKey};

use crate::replica::Replica;

/// The replica must have been saved since its last command.
pub fn check_window(replica: &Replica<ShareMachine>, key: WindowKey) {
    let machine = replica.machine();
    let (window, row) = match (machine.window(key), replica.saved_window(key)) {
        (Some(window), Some(row)) => (window, row),
        (None, None) => return assert_eq!(replica.dead(key), [], "dead letters outlive their window"),
        _ => panic!("the window and its row disagree on whether it exists"),
    };
    assert_eq!(window.end_offset(), row.end);
    assert!(row.end <= machine.end_offset(key.partition).unwrap(), "the window passes the log's end");

    let locked: Vec<_> = row.locked.iter().map(|range| range.offsets).collect();
    let mut ranges: Vec<_> = row.ready.iter().map(|range| range.offsets).chain(locked.clone()).collect();
    let first = ranges.iter().map(|range| range.first).min().unwrap_or(row.end);
    // Parked records are left to the oracle in `waiting`.
    assert!(window.start_offset() == first || (window.parked() > 0 && window.start_offset() < first));
    ranges.extend(replica.dead(key).iter().map(|dead| dead.offsets));
    ranges.sort_by_key(|range| range.first);
    assert!(ranges.iter().all(|range| range.first < range.end && range.end <= row.end), "{ranges:?}");
    assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].first), "two states overlap: {ranges:?}");

    assert_eq!(window.locked(), locked.iter().map(|range| range.end - range.first).sum::<u64>());
    let is_locked = |offset| locked.iter().any(|range| range.offsets().contains(&offset));
    assert!(row.owed.iter().flat_map(OffsetRange::offsets).all(is_locked), "an owed record is not locked");
    for (_, lock) in window.locks() {
        assert!(machine.next_expiry_ms().is_some_and(|due| due <= lock.deadline_ms), "expiry would be late");
    }
}
