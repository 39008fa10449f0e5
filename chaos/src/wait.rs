//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

/// How long anything that must happen may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// Repeats `step` until it yields a value. An error ends the wait.
pub fn until<T>(what: &str, step: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    bailee_rig::wait_for(what, PATIENCE, step)
}

/// Repeats `attempt` until it succeeds, and reports its last error if it never does.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}
