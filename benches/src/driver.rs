use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use bailee_rig::{Process, Usage};

/// Longer than the driver's own timeouts, whose messages say more.
const PATIENCE: Duration = Duration::from_secs(300);

/// A long-lived client program that produces and consumes when told to.
///
/// It reads one command per line, answers each with a number, and exits on any failure. For the
/// commands of a `round`, below, and of a `team`, in [`jobs`](crate::jobs), that is how many records'
/// acceptance the system has confirmed. A round is timed on this side, so every system is timed by
/// the same code.
pub struct Driver(Process);

impl Driver {
    pub fn spawn(mut command: Command) -> Result<Self> {
        Process::spawn(&mut command).map(Self)
    }

    /// Starts a flow through a new queue. Returns once every worker has had a record.
    pub fn start(&mut self, settings: &str) -> Result<u64> {
        self.ask(&format!("round start {settings}"))
    }

    pub fn count(&mut self) -> Result<u64> {
        self.ask("round count")
    }

    /// Stops producing, checks that every record arrived intact, and deletes the queue.
    pub fn finish(&mut self) -> Result<u64> {
        self.ask("round finish")
    }

    pub fn usage(&self) -> Result<Usage> {
        self.0.usage()
    }

    /// For a command whose answer says how many lines follow.
    pub fn ask_for_lines(&mut self, command: &str) -> Result<Vec<String>> {
        (0..self.ask(command)?).map(|_| self.0.read_line(PATIENCE)).collect()
    }

    pub fn ask(&mut self, command: &str) -> Result<u64> {
        self.0.write_line(command)?;
        let answer = self.0.read_line(PATIENCE)?;
        answer.parse().with_context(|| format!("the driver answered `{command}` with `{answer}`"))
    }
}
