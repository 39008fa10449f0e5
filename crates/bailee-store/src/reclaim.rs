//! The thread that turns deletions into free disk space, which RocksDB would do only much later.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::db::Db;
use crate::holes;
use crate::pins::View;

/// Exists from the start of a pass to its end, so that a restart takes it up again.
const UNFINISHED_FILE: &str = "RECLAIMING";
/// Lets the coordinators' deletions, which come close together, share a pass.
const GATHERING: Duration = Duration::from_secs(1);
/// A pass may rewrite every key, so the thread rests this many times as long as it worked.
const REST_FACTOR: u32 = 5;
/// Between looks at whether a snapshot transfer still needs deleted batches.
const VIEW_LOOK: Duration = Duration::from_millis(100);
/// How much of the stored batches must be dead before it is worth freeing, and on a nearly full disk.
const DEAD_SHARE: f64 = 0.2;
const DEAD_SHARE_WHEN_SHORT: f64 = 0.02;

pub(crate) struct Reclaimer {
    requests: Option<mpsc::SyncSender<()>>,
    thread: Option<thread::JoinHandle<()>>,
    is_short: Arc<AtomicBool>,
}

struct Worker {
    db: Arc<Db>,
    unfinished: PathBuf,
    is_short: Arc<AtomicBool>,
}

impl Reclaimer {
    pub fn start(db: Arc<Db>, folder: &Path) -> io::Result<Self> {
        let worker = Worker { db, unfinished: folder.join(UNFINISHED_FILE), is_short: Arc::default() };
        let (is_short, was_interrupted) = (worker.is_short.clone(), worker.unfinished.exists());
        let (requests, queue) = mpsc::sync_channel(1);
        let thread =
            thread::Builder::new().name("bailee-reclaim".into()).spawn(move || worker.run(&queue))?;
        let reclaimer = Self { requests: Some(requests), thread: Some(thread), is_short };
        if was_interrupted {
            reclaimer.wake();
        }
        Ok(reclaimer)
    }

    pub fn wake(&self) {
        // If the queue is full, a pass is coming anyway.
        let _ = self.requests.as_ref().map(|requests| requests.try_send(()));
    }

    pub fn set_short_of_space(&self, is_short: bool) {
        if !self.is_short.swap(is_short, Ordering::Relaxed) && is_short {
            self.wake();
        }
    }
}

impl Drop for Reclaimer {
    /// Waits for the thread, so that the database is closed and can be opened again.
    fn drop(&mut self) {
        self.requests = None;
        drop(self.thread.take().map(thread::JoinHandle::join));
    }
}

impl Worker {
    fn run(self, requests: &mpsc::Receiver<()>) {
        // A crash leaves bytes that nothing refers to.
        warn_if_failed(holes::free_waste(&self.db, DEAD_SHARE));
        let (mut rested_at, mut views) = (Instant::now(), Vec::new());
        while await_cause(requests, &views).is_some() {
            // Only a reminder, so a disk too full for it must not stop the pass.
            drop(fs::File::create(&self.unfinished));
            if pause(requests, rested_at.max(Instant::now() + GATHERING)).is_none() {
                return;
            }
            let dead_share =
                if self.is_short.load(Ordering::Relaxed) { DEAD_SHARE_WHEN_SHORT } else { DEAD_SHARE };
            let start = Instant::now();
            views = self.db.views().iter().map(Arc::downgrade).collect();
            // Segments first, since they need no free space.
            let freed = holes::free_waste(&self.db, dead_share).and(self.db.reclaim(dead_share));
            if freed.is_ok() && views.is_empty() {
                drop(fs::remove_file(&self.unfinished));
            }
            warn_if_failed(freed);
            rested_at = Instant::now() + REST_FACTOR * start.elapsed();
        }
    }
}

fn warn_if_failed(freed: io::Result<()>) {
    if let Err(error) = freed {
        tracing::warn!("cannot reclaim disk space: {error}");
    }
}

/// Waits for a request, or for the end of a view that kept space from the last pass. None if the
/// store has closed.
fn await_cause(requests: &mpsc::Receiver<()>, views: &[Weak<View>]) -> Option<()> {
    if views.is_empty() {
        return requests.recv().ok();
    }
    while views.iter().all(|view| view.strong_count() > 0) && !pause(requests, Instant::now() + VIEW_LOOK)? {}
    Some(())
}

/// Says whether a pass was asked for meanwhile, or None if the store has closed.
fn pause(requests: &mpsc::Receiver<()>, until: Instant) -> Option<bool> {
    let mut was_asked = false;
    loop {
        match requests.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(()) => was_asked = true,
            Err(RecvTimeoutError::Timeout) => return Some(was_asked),
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
}
