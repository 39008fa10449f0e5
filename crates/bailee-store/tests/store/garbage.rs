//! A discarded batch stays for as long as the log may send it to another replica.

use bailee_core::Rows;
use bailee_proto::garbage::Kind;
use bailee_proto::{BatchSpan, Garbage};

use crate::disk::*;

/// Entries 0 to 5, with `garbage` discarded in a checkpoint at entry 3.
fn disk_with(garbage: Kind) -> Disk {
    let disk = Disk::new();
    let store = disk.open();
    append(&store.log(OURS).unwrap(), entries(1, 0..6));
    let (mut rows, _) = store.rows(OURS).unwrap();
    rows.discard(Garbage { kind: Some(garbage) });
    rows.checkpoint(applied(id(1, 3))).wait();
    disk
}

/// Returns the index up to which the log then asks to be purged, and what partition 0 has left.
fn purge_and_collect(disk: &Disk, last: u64) -> (Option<u64>, Vec<u64>) {
    let store = disk.open();
    let log = store.log(OURS).unwrap();
    log.purge(id(1, last)).wait();
    let wanted = log.collect_garbage().wait();
    assert_eq!(indexes_with_batch(&store, 1, 1), [0, 1, 2, 3, 4, 5], "the other partition lost a batch");
    (wanted, indexes_with_batch(&store, 1, 0))
}

#[test]
fn a_single_batch_goes_once_its_checkpoint_is_purged() {
    let disk = disk_with(Kind::Batch(batch_id(id(1, 2), 0)));
    assert_eq!(purge_and_collect(&disk, 1), (None, vec![0, 1, 2, 3, 4, 5]));
    assert_eq!(purge_and_collect(&disk, 3), (None, vec![0, 1, 3, 4, 5]));
}

#[test]
fn a_span_asks_for_the_purge_that_frees_it() {
    let (from, until) = (id(1, 1).position(0), Some(id(1, 3).position(0)));
    let disk = disk_with(Kind::Span(BatchSpan { partition: partition(0), from, until }));
    assert_eq!(purge_and_collect(&disk, 1), (Some(3), vec![0, 1, 2, 3, 4, 5]));
    assert_eq!(purge_and_collect(&disk, 3), (None, vec![0, 3, 4, 5]));
}

#[test]
fn a_span_without_an_end_spares_what_came_after_its_checkpoint() {
    let from = id(1, 0).position(0);
    let disk = disk_with(Kind::Span(BatchSpan { partition: partition(0), from, until: None }));
    assert_eq!(purge_and_collect(&disk, 2), (Some(3), vec![0, 1, 2, 3, 4, 5]));
    assert_eq!(purge_and_collect(&disk, 5), (None, vec![4, 5]));
}
