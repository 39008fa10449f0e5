//! What workers did, checked against what was sent. Times are counted from the epoch.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Job;

/// One delivery of a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    /// The job's place in the order of sending.
    pub id: usize,
    pub job: Job,
    pub offset: i64,
    /// The producer's timestamp, which is rounded down to a millisecond.
    pub sent: Duration,
    pub began: Duration,
    pub ended: Duration,
    pub accepted: bool,
    pub slowness: u32,
}

/// A worker's time in the team.
struct Stint {
    period: Range<Duration>,
    slowness: u32,
}

pub struct Journal {
    /// In the order they began.
    pub runs: Vec<Run>,
    stints: Vec<Stint>,
}

impl Journal {
    /// Fails if any job came damaged or early or, unless it is stuck, was never accepted.
    pub(super) fn read(lines: &[String], jobs: &[Job]) -> Result<Self> {
        let mut journal = Self { runs: Vec::new(), stints: Vec::new() };
        for line in lines {
            journal.add(line, jobs).with_context(|| format!("in the journal's line `{line}`"))?;
        }
        journal.runs.sort_by_key(|run| (run.began, run.ended));
        let mut missing: Vec<_> = jobs.iter().map(|job| !job.is_stuck()).collect();
        journal.acceptances().for_each(|run| missing[run.id] = false);
        match missing.iter().position(|&missing| missing) {
            Some(id) => bail!("job {id} was never accepted"),
            None => Ok(journal),
        }
    }

    fn add(&mut self, line: &str, jobs: &[Job]) -> Result<()> {
        let time = |micros: &str| micros.parse().map(Duration::from_micros);
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["stint", slowness, hired, left] => {
                self.stints.push(Stint { period: time(hired)?..time(left)?, slowness: slowness.parse()? });
            }
            ["run", slowness, partition, offset, sent, began, ended, accepted, value] => {
                let id: usize = value.split(':').next().unwrap_or_default().parse()?;
                let job = *jobs.get(id).context("this record should not have been delivered")?;
                ensure!(value == job.value(id) && partition.parse() == Ok(job.partition), "it is damaged");
                let began = time(began)?;
                ensure!(job.due.is_none_or(|due| due <= began), "it came before {:?}", job.due);
                self.runs.push(Run {
                    id,
                    job,
                    offset: offset.parse()?,
                    sent: time(sent)?,
                    began,
                    ended: time(ended)?,
                    accepted: accepted.parse()?,
                    slowness: slowness.parse()?,
                });
            }
            _ => bail!("it has no known form"),
        }
        Ok(())
    }

    /// The first accepted run of each job. To run it again is no useful work.
    pub fn acceptances(&self) -> impl Iterator<Item = &Run> {
        let mut seen = vec![false; self.runs.iter().map(|run| run.id + 1).max().unwrap_or(0)];
        self.runs.iter().filter(move |run| run.accepted && !std::mem::replace(&mut seen[run.id], true))
    }

    /// The work that the team could have done in `window`, had nobody ever waited.
    pub fn capacity(&self, window: &Range<Duration>) -> Duration {
        self.stints.iter().map(|stint| overlap(&stint.period, window) / stint.slowness).sum()
    }
}

impl Run {
    /// The part of its job's cost that fell in `window`. A sleep that overran earns nothing more.
    pub fn work(&self, window: &Range<Duration>) -> Duration {
        overlap(&(self.began..self.began + self.job.cost * self.slowness), window) / self.slowness
    }
}

fn overlap(one: &Range<Duration>, other: &Range<Duration>) -> Duration {
    one.end.min(other.end).saturating_sub(one.start.max(other.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: Job = Job { partition: 0, key: None, due: None, cost: Duration::from_millis(10), releases: 0 };

    fn run(id: usize, slowness: u32, began_ms: u64, accepted: bool) -> String {
        let began = began_ms * 1000;
        format!("run {slowness} 0 {id} 0 {began} {} {accepted} {}", began + 99_000, JOB.value(id))
    }

    #[test]
    fn work_is_weighed_by_speed_cut_to_the_window_and_counted_once() {
        let stints = ["stint 1 0 900000".to_owned(), "stint 4 20000 900000".to_owned()];
        let runs = [run(0, 1, 0, true), run(0, 1, 50, true), run(1, 4, 80, true)];
        let journal = Journal::read(&[&stints[..], &runs].concat(), &[JOB; 2]).unwrap();
        let window = Duration::ZERO..Duration::from_millis(100);
        let work: Duration = journal.acceptances().map(|run| run.work(&window)).sum();
        assert_eq!((work.as_millis(), journal.capacity(&window).as_millis()), (15, 120));
    }

    #[test]
    fn a_job_that_is_lost_damaged_early_or_unknown_fails_the_run() {
        let refusal = |line: String, job| format!("{:#}", Journal::read(&[line], &[job]).err().unwrap());
        let later = Job { due: Some(Duration::from_millis(6)), ..JOB };
        assert!(refusal(run(0, 1, 5, false), JOB).contains("never accepted"));
        assert!(refusal(run(0, 1, 5, true) + "!", JOB).contains("damaged"));
        assert!(refusal(run(0, 1, 5, true), later).contains("came before"));
        assert!(refusal(run(1, 1, 5, true), JOB).contains("should not"));
    }
}
