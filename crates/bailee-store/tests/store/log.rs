use bailee_proto::{Entry, ReplicaId, Vote};
use bailee_store::{Log, LogBounds, Payloads};

use crate::disk::*;

fn read_all(log: &Log) -> Vec<Entry> {
    log.read(0..u64::MAX, Payloads::Required, usize::MAX).unwrap()
}

#[test]
fn entries_batches_and_the_vote_survive_a_reopening() {
    let (disk, vote) = (Disk::new(), Vote { term: 3, candidate: ReplicaId::from(9), committed: true });
    {
        let log = disk.open().log(OURS).unwrap();
        append(&log, entries(1, 0..5));
        log.save_vote(vote).wait();
    }
    let store = disk.open();
    let (log, neighbour) = (store.log(OURS).unwrap(), store.log(NEIGHBOUR).unwrap());
    assert_eq!(read_all(&log), entries(1, 0..5));
    assert_eq!((log.bounds(), log.vote()), (LogBounds { purged: None, last: Some(id(1, 4)) }, Some(vote)));
    assert_eq!((neighbour.bounds().last, neighbour.vote()), (None, None));
    assert_eq!(
        log.read(2..5, Payloads::Required, 1).unwrap(),
        entries(1, 2..3),
        "one entry passes any limit"
    );
}

#[test]
fn truncation_removes_an_old_leaders_entries_and_their_batches() {
    let (disk, expected) = (Disk::new(), [entries(1, 0..3), entries(2, 3..4)].concat());
    {
        let store = disk.open();
        append(&store.log(NEIGHBOUR).unwrap(), entries(1, 0..6));
        let log = store.log(OURS).unwrap();
        append(&log, entries(1, 0..6));
        log.truncate_after(Some(id(1, 2)), false).unwrap().wait();
        append(&log, entries(2, 3..4));
        assert_eq!(read_all(&log), expected);
    }
    let store = disk.open();
    assert_eq!(read_all(&store.log(OURS).unwrap()), expected);
    assert_eq!(indexes_with_batch(&store, 1, 0), [0, 1, 2]);
    assert_eq!(read_all(&store.log(NEIGHBOUR).unwrap()), entries(1, 0..6));
}

#[test]
fn truncation_can_spare_the_batches() {
    let disk = Disk::new();
    {
        let log = disk.open().log(OURS).unwrap();
        append(&log, entries(1, 0..3));
        log.truncate_after(None, true).unwrap().wait();
    }
    let store = disk.open();
    assert_eq!(store.log(OURS).unwrap().bounds(), LogBounds { purged: None, last: None });
    assert_eq!(indexes_with_batch(&store, 1, 0), [0, 1, 2]);
}

#[test]
fn a_purge_removes_entries_but_leaves_their_batches() {
    let disk = Disk::new();
    {
        let log = disk.open().log(OURS).unwrap();
        append(&log, entries(1, 0..5));
        log.purge(id(1, 2)).wait();
    }
    let store = disk.open();
    let log = store.log(OURS).unwrap();
    assert_eq!(log.bounds(), LogBounds { purged: Some(id(1, 2)), last: Some(id(1, 4)) });
    assert_eq!(read_all(&log), entries(1, 3..5));
    assert_eq!(indexes_with_batch(&store, 1, 0), [0, 1, 2, 3, 4]);
}

#[test]
fn a_purge_past_the_end_leaves_an_empty_log_that_goes_on_from_there() {
    let (disk, snapshot) = (Disk::new(), Some(id(2, 7)));
    {
        let log = disk.open().log(OURS).unwrap();
        append(&log, entries(1, 0..3));
        log.purge(id(2, 7)).wait();
    }
    let log = disk.open().log(OURS).unwrap();
    assert_eq!(log.bounds(), LogBounds { purged: snapshot, last: snapshot });
    append(&log, entries(2, 8..9));
    assert_eq!(read_all(&log), entries(2, 8..9));
}
