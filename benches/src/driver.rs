use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bailee_rig::{Process, Usage};

use crate::flow::results::Latency;

/// Longer than the driver's own timeouts, whose messages say more, and than storing a backlog takes.
const PATIENCE: Duration = Duration::from_secs(1800);

/// A long-lived client program that produces and consumes when told to.
///
/// It reads one command per line, answers each with a number, and exits on any failure. For the
/// commands of a `round`, below, and of a `team`, in [`jobs`](crate::jobs), that is how many records'
/// acceptance the system has confirmed, unless they ask for something else. A round is timed on this
/// side, so every system is timed by the same code.
pub struct Driver(Process);

impl Driver {
    pub fn spawn(mut command: Command) -> Result<Self> {
        Process::spawn(&mut command).map(Self)
    }

    /// Starts a flow through a new queue. Returns once every worker has had a record or, with
    /// `prefill`, once that is stored.
    pub fn start(&mut self, settings: &str) -> Result<u64> {
        self.ask(&format!("round start {settings}"))
    }

    pub fn count(&mut self) -> Result<u64> {
        self.ask("round count")
    }

    /// After a `prefill`, starts the workers and the paced producer.
    pub fn open(&mut self) -> Result<u64> {
        self.ask("round open")
    }

    /// Forgets the latencies and the gaps so far.
    pub fn mark(&mut self) -> Result<u64> {
        self.ask("round mark")
    }

    pub fn latencies(&mut self) -> Result<Latency> {
        let lines = self.ask_for_lines("round latencies")?;
        let millis = lines.iter().map(|micros| Ok(micros.parse::<f64>()? / 1e3));
        let [p50, p90, p99, p999, max] = millis.collect::<Result<Vec<_>>>()?[..] else {
            bail!("the driver's latencies were {lines:?}");
        };
        Ok(Latency { p50, p90, p99, p999, max })
    }

    /// How many produces the system has confirmed.
    pub fn produced(&mut self) -> Result<u64> {
        self.ask("round produced")
    }

    /// The longest time between two of them.
    pub fn gap(&mut self) -> Result<Duration> {
        self.ask("round gap").map(Duration::from_micros)
    }

    /// Switches a running Kafka.
    pub fn set_fsync(&mut self, on: bool) -> Result<u64> {
        self.ask(if on { "fsync on" } else { "fsync off" })
    }

    /// Stops producing, and checks that every record arrives intact and is accepted.
    pub fn drain(&mut self) -> Result<u64> {
        self.ask("round drain")
    }

    /// Dismisses the workers and deletes the queue.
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
