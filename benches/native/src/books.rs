//! A round's account of what was sent, stored and accepted.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub struct Books {
    /// By partition.
    ledgers: Vec<Ledger>,
    produced: u64,
    latest_produce: Instant,
    longest_gap: Duration,
    pub latencies: Vec<Duration>,
}

#[derive(Clone, Default)]
struct Ledger {
    is_accepted: Vec<bool>,
    accepted: u32,
}

impl Books {
    pub fn new(partitions: u32) -> Self {
        let (ledgers, latest_produce) = (vec![Ledger::default(); partitions as usize], Instant::now());
        Self { ledgers, produced: 0, latest_produce, longest_gap: Duration::ZERO, latencies: Vec::new() }
    }

    /// Gives so many records their positions.
    pub fn send(&mut self, partition: u32, records: u32) -> Range<u32> {
        let is_accepted = &mut self.ledgers[partition as usize].is_accepted;
        let first = is_accepted.len() as u32;
        is_accepted.resize((first + records) as usize, false);
        first..first + records
    }

    pub fn note_stored(&mut self, records: u32) {
        (self.longest_gap, self.latest_produce) = (self.longest_gap(), Instant::now());
        self.produced += u64::from(records);
    }

    /// With no fault in a round, no record may be accepted twice.
    pub fn accept(&mut self, partition: u32, position: u32) -> Result<()> {
        let ledger = &mut self.ledgers[partition as usize];
        let is_accepted = ledger.is_accepted.get_mut(position as usize).context("a record was never sent")?;
        ensure!(!std::mem::replace(is_accepted, true), "{partition}:{position} was accepted twice");
        ledger.accepted += 1;
        Ok(())
    }

    pub fn outstanding(&self, partition: u32) -> u32 {
        let ledger = &self.ledgers[partition as usize];
        ledger.is_accepted.len() as u32 - ledger.accepted
    }

    pub fn accepted(&self) -> u64 {
        self.ledgers.iter().map(|ledger| u64::from(ledger.accepted)).sum()
    }

    pub fn produced(&self) -> u64 {
        self.produced
    }

    pub fn longest_gap(&self) -> Duration {
        self.longest_gap.max(self.latest_produce.elapsed())
    }

    /// Forgets the latencies and the gaps so far.
    pub fn mark(&mut self) {
        (self.longest_gap, self.latest_produce) = (Duration::ZERO, Instant::now());
        self.latencies.clear();
    }

    /// p50, p90, p99, p99.9 and the highest.
    pub fn percentiles(&mut self) -> Result<[Duration; 5]> {
        ensure!(!self.latencies.is_empty(), "no record has been delivered since the mark");
        self.latencies.sort_unstable();
        Ok([500, 900, 990, 999, 1000]
            .map(|part| self.latencies[(self.latencies.len() * part).div_ceil(1000) - 1]))
    }
}
