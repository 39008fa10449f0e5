use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Short enough to time a node's start with.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Polls `check` until it yields a value or an error. `what` completes "timed out waiting for".
pub fn wait_for<T>(what: &str, timeout: Duration, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + timeout;
    loop {
        if let Some(value) = check()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "timed out after {timeout:?} waiting for {what}");
        thread::sleep(POLL_INTERVAL);
    }
}
