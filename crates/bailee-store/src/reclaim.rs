//! The thread that turns deletions into free disk space, which RocksDB would do only much later.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::db::Db;
use crate::holes::Waste;

/// Exists from the start of a pass to its end, so that a restart takes it up again.
const UNFINISHED_FILE: &str = "RECLAIMING";
/// Lets the coordinators' deletions, which come close together, share a pass.
const GATHERING: Duration = Duration::from_secs(1);
/// A pass may rewrite every key, so the thread rests this many times as long as it worked.
const REST_FACTOR: u32 = 5;
/// Between looks at whether a snapshot transfer still needs deleted batches.
const PIN_LOOK: Duration = Duration::from_millis(100);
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
        let mut rested_at = Instant::now();
        let mut is_wanted = false;
        while std::mem::take(&mut is_wanted) || requests.recv().is_ok() {
            // Only a reminder, so a disk too full for it must not stop the pass.
            drop(fs::File::create(&self.unfinished));
            if pause(requests, rested_at.max(Instant::now() + GATHERING)).is_none() {
                return;
            }
            let dead_share =
                if self.is_short.load(Ordering::Relaxed) { DEAD_SHARE_WHEN_SHORT } else { DEAD_SHARE };
            let (start, mut waited) = (Instant::now(), Duration::ZERO);
            let wait = || {
                waited += PIN_LOOK;
                pause(requests, Instant::now() + PIN_LOOK).map(|was_asked| is_wanted |= was_asked)
            };
            // These first, since they need no free space.
            let Some(freed) = self.free_segments(dead_share, wait).transpose() else { return };
            match freed.and(self.db.reclaim(dead_share)) {
                Ok(()) => drop(fs::remove_file(&self.unfinished)),
                Err(error) => tracing::warn!("cannot reclaim disk space: {error}"),
            }
            rested_at = Instant::now() + REST_FACTOR * start.elapsed().saturating_sub(waited);
        }
    }

    /// None if `wait` says that the store has closed.
    fn free_segments(&self, dead_share: f64, mut wait: impl FnMut() -> Option<()>) -> io::Result<Option<()>> {
        let mut next = Some(0);
        while let Some(first) = next {
            let waste = Waste::find(&self.db, first, dead_share)?;
            while !waste.is_empty() && self.db.is_pinned_before(waste.unused_from) {
                if wait().is_none() {
                    return Ok(None);
                }
            }
            next = waste.resume_at;
            waste.free(&self.db)?;
        }
        Ok(Some(()))
    }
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
