//! The thread that turns deletions into free disk space, which RocksDB would do only much later.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::db::Db;

/// Lets the coordinators' deletions, which come close together, share a pass.
const GATHERING: Duration = Duration::from_secs(1);
/// A pass may rewrite every key, so the thread rests this many times as long as it worked.
const REST_FACTOR: u32 = 5;

pub(crate) struct Reclaimer {
    requests: Option<mpsc::SyncSender<()>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Reclaimer {
    pub fn start(db: Arc<Db>) -> io::Result<Self> {
        let (requests, queue) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name("bailee-reclaim".into()).spawn(move || run(&db, &queue))?;
        Ok(Self { requests: Some(requests), thread: Some(thread) })
    }

    pub fn wake(&self) {
        // If the queue is full, a pass is coming anyway.
        let _ = self.requests.as_ref().map(|requests| requests.try_send(()));
    }
}

impl Drop for Reclaimer {
    /// Waits for the thread, so that the database is closed and can be opened again.
    fn drop(&mut self) {
        self.requests = None;
        drop(self.thread.take().map(thread::JoinHandle::join));
    }
}

fn run(db: &Db, requests: &mpsc::Receiver<()>) {
    let mut rested_at = Instant::now();
    while requests.recv().is_ok() {
        let start = rested_at.max(Instant::now() + GATHERING);
        loop {
            match requests.recv_timeout(start.saturating_duration_since(Instant::now())) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        if let Err(error) = db.reclaim() {
            tracing::warn!("cannot reclaim disk space: {error}");
        }
        rested_at = Instant::now() + REST_FACTOR * start.elapsed();
    }
}
