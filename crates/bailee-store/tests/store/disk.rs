//! A database that outlives each opening, and log entries to put in it.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::thread;

use bailee_proto::{
    Applied, BatchId, CoordinatorId, Entry, LogId, PartitionId, Proposal, SlottedBatch, TopicId,
};
use bailee_store::{Log, Store};
use tempfile::TempDir;

pub const OURS: CoordinatorId = CoordinatorId { id: 1 };
/// Its keys come right after ours.
pub const NEIGHBOUR: CoordinatorId = CoordinatorId { id: 2 };

pub struct Disk(TempDir);

impl Disk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        let files = self.0.path().read_dir().unwrap().flatten().map(|file| file.path());
        files.filter(|path| path.extension().is_some_and(|it| it == "batches")).collect()
    }

    /// Everything from the previous opening must have been dropped, so nothing is left in memory.
    pub fn open(&self) -> Store {
        Store::open(self.0.path(), false).unwrap()
    }
}

/// The store's own thread does the work, so its futures need no runtime.
pub trait Wait<T>: Future<Output = io::Result<T>> + Sized {
    fn wait(self) -> T {
        let mut future = pin!(self);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => return result.unwrap(),
                Poll::Pending => thread::yield_now(),
            }
        }
    }
}

impl<T, F: Future<Output = io::Result<T>>> Wait<T> for F {}

pub fn partition(index: u32) -> PartitionId {
    TopicId::from(7).partition(index)
}

pub fn id(term: u64, index: u64) -> LogId {
    LogId { term, index }
}

pub fn applied(last: LogId) -> Applied {
    Applied { last: Some(last), ..Applied::default() }
}

/// Each has a batch for partition 0 and one for partition 1, in the slots of those numbers.
pub fn entries(term: u64, indexes: Range<u64>) -> Vec<Entry> {
    let entry = |index| {
        let batch = |slot| SlottedBatch {
            partition: partition(slot),
            slot,
            data: format!("batch {term} {index} {slot}").into(),
        };
        let proposal =
            Proposal { round: format!("round {term} {index}").into(), batches: vec![batch(0), batch(1)] };
        Entry { id: id(term, index), proposal: Some(proposal), membership: None }
    };
    indexes.map(entry).collect()
}

pub fn batch_id(entry: LogId, slot: u32) -> BatchId {
    BatchId { partition: partition(slot), position: entry.position(slot) }
}

pub fn append(log: &Log, entries: Vec<Entry>) {
    let (done, written) = mpsc::channel();
    log.append(entries.into_iter(), move |result| drop(done.send(result)));
    written.recv().unwrap().unwrap();
}

/// Which of the first ten indexes still have our batch of this term and slot.
pub fn indexes_with_batch(store: &Store, term: u64, slot: u32) -> Vec<u64> {
    let batches = store.batches(OURS);
    (0..10).filter(|&index| batches.read(batch_id(id(term, index), slot)).unwrap().is_some()).collect()
}
