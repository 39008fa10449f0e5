//! Keeps flows and crews going while a test or a benchmark hurts the cluster.

use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Result, bail};

use super::{Crew, Flow, Tally};
use crate::wait::PATIENCE;

/// How exactly events are timed.
const TICK: Duration = Duration::from_millis(2);

/// Records are sent, timed and answered only inside its methods, so do anything slow in
/// [`Self::during`].
#[derive(Debug, Default)]
pub struct Traffic {
    pub flows: Vec<Flow>,
    /// Those that take long jobs.
    pub crews: Vec<Crew>,
}

impl Traffic {
    /// Runs for `period`, or until `enough` says so. Says whether it did.
    pub fn watch(&mut self, period: Duration, enough: impl Fn(&Self) -> bool) -> Result<bool> {
        let began = Instant::now();
        loop {
            self.flows.iter_mut().try_for_each(Flow::step)?;
            self.crews.iter_mut().try_for_each(Crew::step)?;
            let is_enough = enough(self);
            if is_enough || began.elapsed() >= period {
                return Ok(is_enough);
            }
            thread::sleep(TICK);
        }
    }

    pub fn run_for(&mut self, period: Duration) -> Result<()> {
        self.watch(period, |_| false).map(drop)
    }

    /// `what` completes "timed out waiting for".
    pub fn run_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Result<()> {
        if !self.watch(PATIENCE, done)? {
            let flows: Vec<_> = self.flows.iter().map(Flow::progress).collect();
            bail!("timed out waiting for {what}, with flows at {flows:?} and {:?}", self.tally());
        }
        Ok(())
    }

    /// Runs for as long as `action` takes.
    pub fn during<T: Send>(&mut self, action: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.alongside(action, |_| Ok(()))
    }

    /// Like [`Self::during`], and does `meanwhile` as the action begins.
    pub fn alongside<T: Send>(
        &mut self,
        action: impl FnOnce() -> Result<T> + Send,
        meanwhile: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<T> {
        thread::scope(|scope| {
            let action = scope.spawn(action);
            meanwhile(self)?;
            self.watch(Duration::MAX, |_| action.is_finished())?;
            action.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Runs until every flow has worked off its backlog, and then what built up meanwhile.
    pub fn await_steady_flows(&mut self) -> Result<()> {
        for _ in 0..2 {
            let now = Instant::now();
            self.run_until("steady flows", |traffic| traffic.flows.iter().all(|flow| flow.has_passed(now)))?;
        }
        Ok(())
    }

    /// Runs until a worker of each crew holds a job.
    pub fn await_holders(&mut self) -> Result<()> {
        self.crews.iter_mut().for_each(Crew::hold_jobs);
        self.run_until("held jobs", |traffic| traffic.crews.iter().all(|crew| crew.holders() > 0))
    }

    /// Stops the flows and accepts the held jobs.
    pub fn wind_down(&mut self) -> Result<()> {
        self.flows.iter_mut().for_each(Flow::stop_sending);
        self.crews.iter_mut().try_for_each(Crew::finish_jobs)
    }

    /// Whether every record has arrived, and every job's acceptance is confirmed.
    pub fn is_done(&self) -> bool {
        self.flows.iter().all(Flow::is_drained) && self.crews.iter().all(Crew::is_done)
    }

    pub fn tally(&self) -> Tally {
        self.flows.iter().map(Flow::tally).chain(self.crews.iter().map(Crew::tally)).sum()
    }
}
