//! What a consumer holds, and the verdicts that the cluster has yet to confirm.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use bailee_proto::v1::acknowledgement::Outcome;
use bailee_proto::v1::{AcknowledgeRequest, Acknowledgement, Delivery, RefusedAcknowledgement};
use bytes::Bytes;
use coarsetime::Instant;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, SetOnce};

use crate::{Error, Result};

/// These keep a request within its limits, with the longest reasons.
const MAX_ACKNOWLEDGEMENTS: usize = 4000;
const MAX_OFFSETS: u32 = 50_000;
/// How many of the latest acknowledgements are searched for one that a verdict can join.
const LOOK_BACK: usize = 4;

pub(super) type Answer = Arc<SetOnce<Result<Vec<RefusedAcknowledgement>>>>;

#[derive(Default)]
pub(super) struct Books {
    entries: Mutex<Entries>,
    /// There is a new batch or phase.
    pub news: Notify,
}

#[derive(Default)]
pub(super) struct Entries {
    pub phase: Phase,
    /// The records for which no new credit has been given.
    pub open: u32,
    pub unsent: VecDeque<Batch>,
    ending: Option<Error>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Phase {
    #[default]
    Taking,
    /// It takes no more records, and leaves once it has none.
    Stopping,
    /// It leaves whatever it has.
    Closing,
}

/// Acknowledgements that travel together.
#[derive(Default)]
pub(super) struct Batch {
    pub request: AcknowledgeRequest,
    /// The delivery that each of them is about.
    pub runs: Vec<Arc<Run>>,
    /// For the records that they settle.
    pub credit: u32,
    offsets: u32,
    pub answer: Answer,
}

/// One delivery, but for its records.
pub(super) struct Run {
    pub topic: String,
    pub partition: u32,
    pub attempt: u32,
    pub receipt: Bytes,
    pub lock: Duration,
    first_offset: u64,
    /// Changed only with the books locked.
    is_open: Box<[AtomicBool]>,
    /// How many have been handed out or put back.
    claimed: AtomicUsize,
    /// By a clock that is cheap enough to read for each record.
    arrived: Instant,
    /// When the lock last began, as time since `arrived`.
    extended_ms: AtomicU64,
    pub is_lost: AtomicBool,
}

impl Books {
    pub fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock()
    }

    pub fn enter(&self, phase: Phase) {
        let mut entries = self.lock();
        if phase > entries.phase {
            entries.phase = phase;
            self.news.notify_one();
        }
    }

    /// Returns where the answer will be, and the acknowledgement's place in it.
    pub fn settle(&self, run: &Arc<Run>, offset: u64, outcome: Outcome) -> (Answer, u32) {
        let mut entries = self.lock();
        run.close(offset);
        entries.open -= 1;
        if let Some(ending) = &entries.ending {
            return (Arc::new(SetOnce::new_with(Some(Err(ending.clone())))), 0);
        }
        if entries.unsent.is_empty() {
            self.news.notify_one();
        }
        let (batch, index) = entries.add(run, offset, outcome);
        batch.credit += 1;
        (batch.answer.clone(), index)
    }

    /// The consumer is done with a delivery, of which it did not hand out the last `records`.
    pub fn pass_over(&self, run: &Arc<Run>, records: u32) {
        let mut entries = self.lock();
        entries.open -= records;
        if entries.ending.is_none() {
            entries.put_back_rest(run);
            entries.last_batch().credit += records;
            self.news.notify_one();
        }
    }

    /// Fails every verdict from now on, and those that are still here.
    pub fn end(&self, error: &Error) {
        let mut entries = self.lock();
        entries.ending = Some(error.clone());
        entries.unsent.drain(..).for_each(|batch| drop(batch.answer.set(Err(error.clone()))));
    }

    pub fn ending(&self) -> Error {
        self.lock().ending.clone().unwrap_or(Error::Closed)
    }
}

impl Entries {
    /// Returns the records that have not been handed out, uncounted.
    pub fn put_back_rest(&mut self, run: &Arc<Run>) {
        let claimed = run.claimed.swap(run.is_open.len(), Ordering::Relaxed);
        for offset in (claimed..run.is_open.len()).map(|place| run.first_offset + place as u64) {
            run.close(offset);
            self.add(run, offset, Outcome::PutBack(()));
        }
    }

    fn last_batch(&mut self) -> &mut Batch {
        let is_full =
            |batch: &Batch| batch.runs.len() >= MAX_ACKNOWLEDGEMENTS || batch.offsets >= MAX_OFFSETS;
        if self.unsent.back().is_none_or(is_full) {
            self.unsent.push_back(Batch::default());
        }
        let last = self.unsent.len() - 1;
        &mut self.unsent[last]
    }

    pub fn add(&mut self, run: &Arc<Run>, offset: u64, outcome: Outcome) -> (&mut Batch, u32) {
        let batch = self.last_batch();
        let (all, outcome) = (&mut batch.request.acknowledgements, Some(outcome));
        let mut latest = (all.len().saturating_sub(LOOK_BACK)..all.len()).rev();
        let index =
            latest.find(|&index| Arc::ptr_eq(&batch.runs[index], run) && all[index].outcome == outcome);
        let index = index.unwrap_or_else(|| {
            all.push(Acknowledgement { receipt: run.receipt.clone(), offsets: Vec::new(), outcome });
            batch.runs.push(run.clone());
            all.len() - 1
        });
        all[index].offsets.push(offset);
        batch.offsets += 1;
        (batch, index as u32)
    }
}

impl Run {
    pub fn new(delivery: &mut Delivery) -> Self {
        Self {
            topic: std::mem::take(&mut delivery.topic),
            partition: delivery.partition,
            attempt: delivery.delivery_count,
            // A copy, so that it does not keep the whole message in memory.
            receipt: Bytes::copy_from_slice(&delivery.receipt),
            lock: delivery.lock_duration.and_then(|lock| lock.try_into().ok()).unwrap_or_default(),
            first_offset: delivery.records.first().map_or(0, |record| record.offset),
            is_open: delivery.records.iter().map(|_| AtomicBool::new(true)).collect(),
            claimed: AtomicUsize::new(0),
            arrived: Instant::now(),
            extended_ms: AtomicU64::new(0),
            is_lost: AtomicBool::new(false),
        }
    }

    /// Says whether the next record may still be handed out.
    pub fn claim_next(&self) -> bool {
        self.claimed.fetch_add(1, Ordering::Relaxed) < self.is_open.len()
    }

    fn close(&self, offset: u64) {
        self.is_open[(offset - self.first_offset) as usize].store(false, Ordering::Relaxed);
    }

    pub fn open_offsets(&self) -> impl DoubleEndedIterator<Item = u64> {
        let open = self.is_open.iter().enumerate().filter(|(_, is_open)| is_open.load(Ordering::Relaxed));
        open.map(|(place, _)| self.first_offset + place as u64)
    }

    pub fn has_open(&self) -> bool {
        // Records are mostly settled in order.
        self.open_offsets().next_back().is_some()
    }

    pub fn is_open(&self, offset: u64) -> bool {
        let is_open = self.is_open.get(offset.wrapping_sub(self.first_offset) as usize);
        is_open.is_some_and(|is_open| is_open.load(Ordering::Relaxed))
    }

    /// The lock began afresh at this time or later.
    pub fn note_extended(&self, at: Instant) {
        self.extended_ms.fetch_max(at.duration_since(self.arrived).as_millis(), Ordering::Relaxed);
    }

    /// False if another worker may have the records by now.
    pub fn is_safe(&self) -> bool {
        let extended = Duration::from_millis(self.extended_ms.load(Ordering::Relaxed));
        !self.is_lost.load(Ordering::Relaxed) && Duration::from(self.arrived.elapsed()) < extended + self.lock
    }
}
