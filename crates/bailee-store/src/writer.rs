//! The one thread that writes. Whatever waited during an fsync shares the next.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::{io, thread};

use futures::FutureExt;
use futures::channel::oneshot;
use rocksdb::WriteBatch;

use crate::db::{Changes, Db};

/// A group stops growing here, so that votes and acknowledgements do not wait behind a long write.
const MAX_GROUP_BYTES: usize = 8 << 20;

struct Job {
    change: Box<dyn FnOnce(&mut Changes) + Send>,
    done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// Its queue has no limit of its own: a leader has one entry under way and a few on each link, and
/// every other caller waits for its write.
pub(crate) struct Writer {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<thread::JoinHandle<()>>,
    /// Rises when a write begins and when it ends.
    steps: Arc<AtomicU64>,
}

/// Resolves when a write is on disk. The write happens whether or not this is awaited.
pub struct Written(oneshot::Receiver<io::Result<()>>);

impl Writer {
    pub fn start(db: Arc<Db>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let steps = Arc::<AtomicU64>::default();
        let counted = steps.clone();
        let thread =
            thread::Builder::new().name("bailee-writer".into()).spawn(move || run(&db, &queue, &counted))?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread), steps })
    }

    pub fn under_way(&self) -> Option<u64> {
        Some(self.steps.load(Ordering::Relaxed)).filter(|steps| steps % 2 == 1)
    }

    pub fn write(&self, change: impl FnOnce(&mut Changes) + Send + 'static) -> Written {
        let (done, written) = oneshot::channel();
        self.write_then(change, move |result| drop(done.send(result)));
        Written(written)
    }

    /// Calls `done` on the writer's thread.
    pub fn write_then(
        &self,
        change: impl FnOnce(&mut Changes) + Send + 'static,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let job = Job { change: Box::new(change), done: Box::new(done) };
        if let Some(Err(mpsc::SendError(job))) = self.jobs.as_ref().map(|jobs| jobs.send(job)) {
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

fn run(db: &Db, queue: &mpsc::Receiver<Job>, steps: &AtomicU64) {
    let mut last_bytes = 0;
    let mut waiting = Vec::new();
    // After a failed write or fsync nothing is known of what is on disk, so none may succeed.
    let mut failure = None;
    while let Ok(first) = queue.recv() {
        let mut batch = WriteBatch::with_capacity_bytes(last_bytes);
        for job in std::iter::once(first).chain(queue.try_iter()) {
            (job.change)(&mut Changes { db, batch: &mut batch });
            waiting.push(job.done);
            if batch.size_in_bytes() >= MAX_GROUP_BYTES {
                break;
            }
        }
        last_bytes = batch.size_in_bytes();
        if failure.is_none() && !batch.is_empty() {
            steps.fetch_add(1, Ordering::Relaxed);
            failure = db.write(batch).err().map(|error| error.to_string());
            steps.fetch_add(1, Ordering::Relaxed);
        }
        for done in waiting.drain(..) {
            done(failure.clone().map_or(Ok(()), |failure| Err(io::Error::other(failure))));
        }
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
