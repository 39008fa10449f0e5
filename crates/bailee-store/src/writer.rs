//! The one thread that writes. Whatever waited during an fsync shares the next.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::{io, thread};

use futures::FutureExt;
use futures::channel::oneshot;
use rocksdb::WriteBatch;
use tokio::sync::mpsc;

use crate::db::{Changes, Db};
use crate::page_cache::Evictor;
use crate::segments::Appender;

/// A group stops growing here, so that votes and acknowledgements do not wait behind a long write.
const MAX_GROUP_BYTES: usize = 8 << 20;
/// From here on, writing a group's batches only once saves more than a second fsync costs.
const SEGMENT_GROUP_BYTES: usize = 256 << 10;

struct Job {
    /// As far as its caller knows.
    bytes: usize,
    change: Box<dyn FnOnce(&mut Changes) + Send>,
    done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// Its queue has no limit of its own: a leader has one entry under way and a few on each link, and
/// every other caller waits for its write.
pub(crate) struct Writer {
    jobs: Option<mpsc::UnboundedSender<Job>>,
    thread: Option<thread::JoinHandle<()>>,
    /// Rises when a write begins and when it ends.
    steps: Arc<AtomicU64>,
}

/// Resolves when a write is on disk. The write happens whether or not this is awaited.
pub struct Written(oneshot::Receiver<io::Result<()>>);

/// The writes that are not yet on disk. They are lost if this is dropped.
pub struct WriteQueue {
    db: Arc<Db>,
    jobs: mpsc::UnboundedReceiver<Job>,
    steps: Arc<AtomicU64>,
    appender: Appender,
    /// After a failed write or fsync nothing is known of what is on disk, so none may succeed.
    failure: Option<String>,
}

/// Takes the place of the writer's thread, to decide when each write happens.
pub type Pacer = Arc<dyn Fn(WriteQueue) + Send + Sync>;

impl Writer {
    pub fn start(db: Arc<Db>, pacer: Option<&Pacer>) -> io::Result<Self> {
        let ((sender, jobs), steps) = (mpsc::unbounded_channel(), Arc::<AtomicU64>::default());
        let appender = Appender::new(db.segments.clone());
        let queue = WriteQueue { db, jobs, steps: steps.clone(), appender, failure: None };
        let mut thread = None;
        match pacer {
            Some(pacer) => pacer(queue),
            None => {
                thread = Some(thread::Builder::new().name("bailee-writer".into()).spawn(move || queue.run())?)
            }
        }
        Ok(Self { jobs: Some(sender), thread, steps })
    }

    pub fn under_way(&self) -> Option<u64> {
        Some(self.steps.load(Ordering::Relaxed)).filter(|steps| steps % 2 == 1)
    }

    pub fn write(&self, change: impl FnOnce(&mut Changes) + Send + 'static) -> Written {
        self.write_sized(0, change)
    }

    /// For a write that may be large. The size of its group decides where batches go.
    pub fn write_sized(&self, bytes: usize, change: impl FnOnce(&mut Changes) + Send + 'static) -> Written {
        let (done, written) = oneshot::channel();
        self.write_then(bytes, change, move |result| drop(done.send(result)));
        Written(written)
    }

    /// Calls `done` on the writer's thread.
    pub fn write_then(
        &self,
        bytes: usize,
        change: impl FnOnce(&mut Changes) + Send + 'static,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let job = Job { bytes, change: Box::new(change), done: Box::new(done) };
        if let Some(Err(mpsc::error::SendError(job))) = self.jobs.as_ref().map(|jobs| jobs.send(job)) {
            (job.done)(Err(stopped()));
        }
    }
}

impl Drop for Writer {
    /// Waits for the thread, so that the database is closed and can be opened again.
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}

impl WriteQueue {
    /// Writes each group once `delay` has passed, until the store is dropped.
    pub async fn pace(mut self, mut delay: impl AsyncFnMut()) {
        while let Some(first) = self.jobs.recv().await {
            self.steps.fetch_add(1, Ordering::Relaxed);
            delay().await;
            self.write_group(first);
        }
    }

    fn run(mut self) {
        let mut evictor = Evictor::default();
        while let Some(first) = self.jobs.blocking_recv() {
            self.steps.fetch_add(1, Ordering::Relaxed);
            let bytes = self.write_group(first);
            evictor.note_write(&self.db, bytes);
        }
    }

    /// Returns how much of the group went into RocksDB.
    fn write_group(&mut self, first: Job) -> usize {
        let (mut announced, mut group) = (first.bytes, vec![first]);
        while announced < MAX_GROUP_BYTES
            && let Ok(job) = self.jobs.try_recv()
        {
            announced += job.bytes;
            group.push(job);
        }
        let is_large = announced >= SEGMENT_GROUP_BYTES;
        let mut batch = WriteBatch::with_capacity_bytes(announced.min(2 * MAX_GROUP_BYTES));
        let appender = is_large.then_some(&mut self.appender);
        let mut changes = Changes { db: &self.db, batch: &mut batch, appender, failure: &mut self.failure };
        let mut waiting = Vec::with_capacity(group.len());
        for Job { change, done, .. } in group {
            change(&mut changes);
            waiting.push(done);
        }
        let bytes = batch.size_in_bytes();
        if self.failure.is_none() && !batch.is_empty() {
            self.failure = self.appender.commit(|| self.db.write(batch)).err().map(|error| error.to_string());
        }
        self.steps.fetch_add(1, Ordering::Relaxed);
        for done in waiting {
            done(self.failure.clone().map_or(Ok(()), |failure| Err(io::Error::other(failure))));
        }
        bytes
    }
}

impl Future for Written {
    type Output = io::Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context).map(|result| result.unwrap_or_else(|_| Err(stopped())))
    }
}

fn stopped() -> io::Error {
    io::Error::other("the storage writer has stopped")
}
