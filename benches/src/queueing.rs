//! Runs the workloads of docs/performance-queueing.md.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use bailee_rig::Cluster;
use clap::{Args, value_parser};

use crate::driver::Driver;
use crate::fairness::{self, Shape};
use crate::flow::Subject;
use crate::flow::catalog::Flow;
use crate::options::Options;
use crate::ordering;
use crate::report::Queueing;
use crate::storm::{self, Remedy};
use crate::system::System;
use crate::waiting::{self, Reason};
use crate::workload::Workload;

#[derive(Debug, Args)]
#[command(next_help_heading = "Fairness, storm, ordering and delays")]
pub struct Plan {
    /// The shapes of the fairness workload [default: all]
    #[arg(long, value_delimiter = ',', default_value_if("quick", "true", "librdkafka-burst"))]
    shapes: Vec<Shape>,

    /// How long to warm the JVMs before fairness and ordering
    #[arg(long, default_value = "30", default_value_if("quick", "true", "0"), value_name = "SECONDS")]
    warm_seconds: u64,

    /// How long each trial of ordering and delays is measured
    #[arg(long, default_value = "5", default_value_if("quick", "true", "1"))]
    #[arg(value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    trial_seconds: u64,

    /// How long the storm's downstream service is down
    #[arg(long, default_value = "300", default_value_if("quick", "true", "3"))]
    #[arg(value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=600))]
    outage_seconds: u64,

    /// How many keys each ordered bulk stream has; 0 gives every record its own
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "0,10000",
        default_value_if("quick", "true", "10000")
    )]
    #[arg(value_parser = value_parser!(u32).range(..=i64::from(i32::MAX)))]
    keys: Vec<u32>,

    /// How many records wait for next week, or behind the stuck key
    #[arg(long, default_value = "1000000", default_value_if("quick", "true", "5000"))]
    #[arg(value_name = "RECORDS", value_parser = value_parser!(u32).range(1..))]
    waiting: u32,

    /// Why they wait
    #[arg(long, value_delimiter = ',', default_value = "unread,one-time,own-times,stuck-key")]
    #[arg(default_value_if("quick", "true", "own-times"))]
    reasons: Vec<Reason>,
}

impl Plan {
    fn trial(&self) -> Duration {
        Duration::from_secs(self.trial_seconds)
    }
}

pub fn measure_fairness(system: System, options: &Options, report: &mut Queueing) -> Result<()> {
    let plan = &options.queueing;
    let shapes = if plan.shapes.is_empty() { Shape::ALL } else { &plan.shapes };
    system.with_driver(|cluster, driver| {
        warm(cluster, driver, plan)?;
        for shape in shapes {
            eprintln!("{system}, {}, {}:", Workload::Fairness, shape.name);
            let trials = options.trials().map(|trial| fairness::measure(cluster, driver, shape, trial));
            report.add_fairness(system, shape, &trials.collect::<Result<Vec<_>>>()?);
        }
        Ok(())
    })
}

/// Both at once, since each leaves the cores mostly idle, but on clusters of their own, so that
/// their memory can be told apart.
pub fn measure_storms(plan: &Plan, report: &mut Queueing) -> Result<()> {
    eprintln!("{}, {}:", System::Bailee, Workload::Storm);
    let outage = Duration::from_secs(plan.outage_seconds);
    let run = |remedy| {
        System::Bailee.with_driver(|cluster, driver| storm::measure(cluster, driver, remedy, outage))
    };
    let storms = thread::scope(|scope| {
        let threads = [Remedy::Backoff, Remedy::Redrive].map(|remedy| scope.spawn(move || run(remedy)));
        threads.map(|thread| thread.join().expect("a storm does not panic"))
    });
    storms.iter().flatten().for_each(|storm| report.add_storm(storm));
    storms.into_iter().try_for_each(|storm| storm.map(drop))
}

pub fn measure_ordering(options: &Options, report: &mut Queueing) -> Result<()> {
    let plan = &options.queueing;
    // A debug build would take minutes to put a full backlog in order.
    let small = options.quick.then(|| "backlog=2000".to_owned());
    let settings: Vec<_> = small.into_iter().chain(options.settings.iter().cloned()).collect();
    System::Bailee.with_driver(|cluster, driver| {
        warm(cluster, driver, plan)?;
        eprintln!("{}, {}, busy workers:", System::Bailee, Workload::Ordering);
        let trials =
            options.trials().map(|trial| ordering::busy_workers(cluster, driver, plan.trial(), trial));
        report.add_busy(&trials.collect::<Result<Vec<_>>>()?);
        for &keys in &plan.keys {
            eprintln!("{}, {}, bulk with --keys {keys}:", System::Bailee, Workload::Ordering);
            let pairs =
                options.trials().map(|_| ordering::bulk(cluster, driver, keys, &settings, plan.trial()));
            report.add_ordered_bulk(keys, &pairs.collect::<Result<Vec<_>>>()?);
        }
        Ok(())
    })?;
    measure_waiting(&[Reason::StuckKey], plan, report)
}

pub fn measure_delays(plan: &Plan, report: &mut Queueing) -> Result<()> {
    measure_waiting(&[Reason::Unread, Reason::OneTime, Reason::OwnTimes], plan, report)
}

/// Each on a new cluster, so that its memory is its own.
fn measure_waiting(reasons: &[Reason], plan: &Plan, report: &mut Queueing) -> Result<()> {
    for &reason in reasons.iter().filter(|reason| plan.reasons.contains(reason)) {
        eprintln!("{}: {} records {reason}", System::Bailee, plan.waiting);
        report.add_waiting(&System::Bailee.with_driver(|cluster, driver| {
            waiting::measure(cluster, driver, reason, plan.waiting as usize, plan.trial())
        })?);
    }
    Ok(())
}

/// One flow exercises the paths taken per record, the other those taken per request.
fn warm(cluster: &Cluster, driver: &mut Driver, plan: &Plan) -> Result<()> {
    if plan.warm_seconds > 0 {
        for settings in ["bulk", "one-at-a-time"].map(|name| Flow::named(name).settings(&[])) {
            let length = Duration::from_secs(plan.warm_seconds) / 2;
            Subject::alone(cluster, driver).steady("warming", &settings, length)?;
        }
    }
    Ok(())
}
