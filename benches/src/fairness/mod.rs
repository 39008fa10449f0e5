//! Measures how evenly work reaches workers that run on their client's default settings.

mod shape;

use std::iter::repeat_n;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use bailee_rig::{Cluster, python};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use self::shape::Gauge;
pub use self::shape::Shape;
use crate::driver::Driver;
use crate::jobs::{Job, Jobs, Journal, Setup, now};

const SECOND: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(50);

pub struct Trial {
    /// Of the ideal rate.
    pub percent: Option<f64>,
    /// From the first send until the jobs that the gauge counts are done, or infinity if they were
    /// not within the limit.
    pub seconds: Option<f64>,
}

/// Every system gets the same jobs for the same `seed`.
pub fn measure(cluster: &Cluster, driver: &mut Driver, shape: &Shape, seed: u32) -> Result<Trial> {
    let partitions = shape.deal.iter().max().context("the shape has no partitions")? + 1;
    let setup = Setup { partitions, poll_cost: shape.poll_cost, ..Setup::default() };
    let other_team = shape.librdkafka.then(|| librdkafka_team(cluster)).transpose()?;
    let mut jobs = Jobs::open(cluster, driver, other_team, &setup)?;
    shape.workers.iter().try_for_each(|&(count, slowness)| jobs.hire(count, slowness))?;
    let dealt = deal(shape, seed);
    let awaited = dealt.iter().filter(|job| counts(shape, job)).count();
    jobs.await_workers()?;

    let began = now();
    jobs.send(dealt)?;
    let mut next_turnover = began + SECOND;
    while now() < began + shape.limit && jobs.confirmed()? < awaited {
        if shape.turnover > 0 && now() >= next_turnover {
            jobs.dismiss(shape.turnover)?;
            jobs.hire(shape.turnover, 1)?;
            next_turnover += SECOND;
        }
        sleep(LOOK);
    }
    let cutoff = now();
    let queue = jobs.queue.clone();
    let journal = jobs.finish()?;
    queue.connect()?.delete_topic(&queue.topic.name)?;

    let trial = judge(shape, &journal, cutoff).context("the shape has no jobs")?;
    let show = |figure: Option<f64>, unit| figure.map(|it| format!("{it:.2}{unit}, ")).unwrap_or_default();
    eprintln!("  {}{}all arrived", show(trial.percent, "%"), show(trial.seconds, " s"));
    Ok(trial)
}

fn librdkafka_team(cluster: &Cluster) -> Result<Driver> {
    let mut command = python::command(concat!(env!("CARGO_MANIFEST_DIR"), "/python/team.py"))?;
    command.arg(cluster.bootstrap());
    Driver::spawn(command)
}

fn deal(shape: &Shape, seed: u32) -> Vec<Job> {
    let mut costs: Vec<_> = shape
        .jobs
        .iter()
        .flat_map(|&(count, millis)| repeat_n(Duration::from_millis(millis), count))
        .collect();
    if shape.shuffled {
        costs.shuffle(&mut StdRng::seed_from_u64(seed.into()));
    }
    let job = |(cost, &partition)| Job { partition, cost, ..Job::default() };
    costs.into_iter().zip(shape.deal.iter().cycle()).map(job).collect()
}

fn counts(shape: &Shape, job: &Job) -> bool {
    shape.gauge != Gauge::QuickJobs || job.cost.is_zero()
}

/// Nothing after `cutoff` counts, since the workers were hurried then.
fn judge(shape: &Shape, journal: &Journal, cutoff: Duration) -> Option<Trial> {
    let counted = || journal.acceptances().filter(|run| counts(shape, &run.job));
    let sent = journal.runs.iter().map(|run| run.sent).min()?;
    let begun = counted().map(|run| run.began).max()?;
    let done = counted().map(|run| run.ended).max()?;

    let percent = |from: Duration, until: Duration| {
        let window = from..until.min(cutoff);
        let work: Duration = counted().map(|run| run.work(&window)).sum();
        Some(100.0 * work.div_duration_f64(journal.capacity(&window)))
    };
    let seconds = Some(if done <= cutoff { (done - sent).as_secs_f64() } else { f64::INFINITY });
    Some(match shape.gauge {
        Gauge::UntilDone => Trial { percent: percent(sent, done), seconds },
        Gauge::UntilBegun => Trial { percent: percent(sent, begun), seconds: None },
        Gauge::Steady => Trial { percent: percent(sent + SECOND, cutoff), seconds: None },
        Gauge::QuickJobs => Trial { percent: None, seconds },
    })
}
