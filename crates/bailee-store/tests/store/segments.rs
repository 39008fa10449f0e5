//! The batches of large writes, which go to files of their own.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use bailee_core::Rows;
use bailee_proto::garbage::Kind;
use bailee_proto::{BatchSpan, Entry, Garbage};
use bailee_store::{Payloads, Store};
use bytes::Bytes;
use rand::prelude::*;

use crate::disk::*;

const MIB: usize = 1 << 20;

/// An entry with a batch of each size, for partitions 0 and 1.
fn entry(index: u64, sizes: [usize; 2]) -> Entry {
    let mut entry = entries(1, index..index + 1).remove(0);
    for (batch, size) in entry.proposal.as_mut().unwrap().batches.iter_mut().zip(sizes) {
        batch.data = batch.data.repeat(size / batch.data.len() + 1).into();
    }
    entry
}

fn data(entry: &Entry, slot: u32) -> Bytes {
    entry.proposal.as_ref().unwrap().batches[slot as usize].data.clone()
}

fn segment_bytes(disk: &Disk) -> usize {
    disk.segments().iter().flat_map(fs::metadata).map(|file| file.blocks() as usize * 512).sum()
}

/// Deletes one partition's batches among `indexes`, all of which are then purged from the log.
fn discard(store: &Store, slot: u32, indexes: std::ops::Range<u64>, last: u64) {
    let (from, until) = (id(1, indexes.start).position(0), Some(id(1, indexes.end).position(0)));
    let (mut rows, log) = (store.rows(OURS).unwrap().0, store.log(OURS).unwrap());
    rows.discard(Garbage { kind: Some(Kind::Span(BatchSpan { partition: partition(slot), from, until })) });
    rows.checkpoint(applied(id(1, last))).wait();
    log.purge(id(1, last)).wait();
    log.collect_garbage().wait();
}

fn await_at_most(disk: &Disk, bytes: usize) {
    let began = Instant::now();
    while segment_bytes(disk) > bytes {
        assert!(began.elapsed() < Duration::from_secs(60), "{} bytes are left", segment_bytes(disk));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn only_large_batches_of_large_writes_go_there_and_all_are_read_back() {
    let (disk, all) = (Disk::new(), [entry(0, [100_000, 100]), entry(1, [MIB, 100]), entry(2, [MIB, MIB])]);
    for entry in &all {
        append(&disk.open().log(OURS).unwrap(), vec![entry.clone()]);
    }
    assert_eq!((disk.segments().len(), segment_bytes(&disk) / 100_000), (2, 31));
    assert_eq!(disk.open().log(OURS).unwrap().read(0..3, Payloads::Required, usize::MAX).unwrap(), all);

    disk.open().log(OURS).unwrap().truncate_after(Some(id(1, 1)), false).unwrap().wait();
    assert_eq!(indexes_with_batch(&disk.open(), 1, 0), [0, 1]);
}

#[test]
fn a_changed_file_is_damage_when_read_and_a_shortened_or_lost_one_at_the_start() {
    let disk = Disk::new();
    append(&disk.open().log(OURS).unwrap(), vec![entry(0, [MIB, 1])]);
    let path = disk.segments().remove(0);
    let mut bytes = fs::read(&path).unwrap();
    bytes[5000] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let store = disk.open();
    assert!(store.batches(OURS).read(batch_id(id(1, 0), 0)).is_err() && store.damage().is_some());
    drop(store);

    let refusal = || Store::open(path.parent().unwrap(), true).err().map(|error| error.kind());
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_eq!(refusal(), Some(ErrorKind::InvalidData));
    fs::remove_file(&path).unwrap();
    assert_eq!(refusal(), Some(ErrorKind::InvalidData));
}

#[test]
fn bytes_that_a_crash_left_are_freed_at_the_start() {
    let disk = Disk::new();
    append(&disk.open().log(OURS).unwrap(), vec![entry(0, [MIB, 1])]);
    fs::write(disk.segments()[0].with_file_name("000001.batches"), vec![1; MIB]).unwrap();
    let store = disk.open();
    await_at_most(&disk, MIB + 20_000);
    assert!(store.batches(OURS).read(batch_id(id(1, 0), 0)).unwrap().is_some());
}

#[test]
fn deleted_batches_give_their_space_back_and_their_neighbours_stay_whole() {
    for seed in 0..3 {
        let (disk, mut random) = (Disk::new(), StdRng::seed_from_u64(seed));
        let mut live = BTreeMap::new();
        // Several runs, for several files.
        for first in [0, 20, 40] {
            let mut size = || random.random_range(8..600) * 1000 + random.random_range(0..1000);
            let run: Vec<_> = (first..first + 20).map(|index| entry(index, [size(), size()])).collect();
            live.extend(run.iter().flat_map(|it| [0, 1].map(|slot| ((it.id.index, slot), data(it, slot)))));
            append(&disk.open().log(OURS).unwrap(), run);
        }
        let (store, gone) = (disk.open(), [0..random.random_range(20..59), 0..random.random_range(20..40)]);
        for (slot, indexes) in (0..).zip(gone) {
            live.retain(|&(index, of), _| of != slot || !indexes.contains(&index));
            discard(&store, slot, indexes, 59);
        }
        await_at_most(&disk, live.values().map(Bytes::len).sum::<usize>() * 13 / 10);
        assert_eq!(disk.segments().len(), 2, "seed {seed}");
        for (index, slot) in (0..60).flat_map(|index| [(index, 0), (index, 1)]) {
            let found = store.batches(OURS).read(batch_id(id(1, index), slot)).unwrap();
            assert!(found.as_ref() == live.get(&(index, slot)), "seed {seed}, entry {index}, slot {slot}");
        }
    }
}

#[test]
fn a_snapshot_keeps_only_its_own_deleted_batches_until_it_is_dropped_and_the_open_file_goes_on() {
    let (disk, old) = (Disk::new(), entry(0, [4 * MIB, 1]));
    let store = disk.open();
    let log = store.log(OURS).unwrap();
    append(&log, vec![old.clone(), entry(1, [1, 1])]);
    store.rows(OURS).unwrap().0.checkpoint(applied(id(1, 0))).wait();
    let (view, _) = store.checkpoint_view(OURS).unwrap().unwrap();
    append(&log, vec![entry(2, [8 * MIB, 1]), entry(3, [1, 1])]);
    discard(&store, 0, 0..3, 3);
    await_at_most(&disk, 4 * MIB + 20_000);
    assert!(view.batch(batch_id(old.id, 0)).unwrap() == data(&old, 0));
    drop(view);
    await_at_most(&disk, 20_000);

    let new = entry(4, [MIB, 1]);
    append(&log, vec![new.clone()]);
    drop((log, store));
    assert!(disk.open().batches(OURS).read(batch_id(new.id, 0)).unwrap() == Some(data(&new, 0)));
}
