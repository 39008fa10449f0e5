//! Measures Bailee and its peers.
//!
//! A [`System`] is a cluster and the stock client that drives it; a [`flow`] or a [`Workload`] is
//! what that client does. `docs/benchmark.md` gives the method.

mod catch_up;
mod client;
mod driver;
mod failover;
mod fairness;
mod flow;
mod gauges;
mod idle;
mod jobs;
mod native;
mod options;
mod ordering;
mod peers;
mod queueing;
mod report;
mod scale;
mod statistics;
mod storm;
mod svg;
mod system;
mod waiting;
mod workload;

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::failover::Case;
use crate::options::Options;
use crate::report::Report;
use crate::system::System;
use crate::workload::Workload;

fn main() -> Result<()> {
    let options = Options::parse();
    options.check()?;
    let out = options.out();
    fs::create_dir_all(&out).with_context(|| format!("creating {}", out.display()))?;

    let mut report = Report::default();
    let mut outcome = Ok(());
    if options.report.is_empty() {
        outcome = measure_all(&options, &mut report);
    } else {
        report.flows = flow::results::load(&options.report)?;
    }
    // A late failure should not cost the figures of a long run.
    print!("{report}");
    for (name, svg) in report.charts()? {
        save_chart(&out.join(name), &svg)?;
    }
    if !report.failover.is_empty() {
        save_chart(&options.chart(), &failover::chart::draw(&report.failover)?)?;
    }
    outcome?;
    ensure!(report.failures().is_empty(), "some measurements failed; the last table says why");
    Ok(())
}

fn measure_all(options: &Options, report: &mut Report) -> Result<()> {
    for (workload, system) in options.workloads() {
        if let Err(error) = measure(workload, system, options, report) {
            eprintln!("{system}, {workload} failed: {error:#}");
            report.add_failure(workload, system, &error);
        }
    }
    if !options.flows().is_empty() {
        let file = options.out().join(format!("rounds-{}.json", UNIX_EPOCH.elapsed()?.as_secs()));
        eprintln!("the rounds are saved in {}", file.display());
        flow::measure(options, &mut report.flows, &file)?;
    }
    Ok(())
}

fn measure(workload: Workload, system: System, options: &Options, report: &mut Report) -> Result<()> {
    let round = options.round();
    match workload {
        Workload::Idle => {
            eprintln!("{system}, {workload}:");
            report.add_idle(system, &system.with_cluster(|cluster| idle::measure(cluster, round))?);
        }
        Workload::Scale => {
            eprintln!("{system}, {workload}:");
            let topics = options.topics.into();
            let measure = |cluster: &mut _| scale::measure(cluster, topics, options.rounds, round);
            report.add_scale(&system.with_cluster(measure)?);
        }
        Workload::Failover => {
            for &client in &options.clients {
                let cases = options.faults.iter().map(|&fault| Case { fault, client, system });
                for case in cases.filter(|case| case.is_possible()) {
                    report.failover.insert(case, case.measure(&options.failover_plan())?);
                }
            }
        }
        Workload::CatchUp => {
            for &client in &options.clients {
                eprintln!("{system}, {workload}, {client}:");
                let measure =
                    |cluster: &mut _| catch_up::measure(cluster, client, options.missed_bytes(), round);
                report.add_catch_up(client, &system.with_cluster(measure)?);
            }
        }
        Workload::Fairness => queueing::measure_fairness(system, options, &mut report.queueing)?,
        Workload::Native => report.native = native::measure(options)?,
        Workload::Storm => queueing::measure_storms(&options.queueing, &mut report.queueing)?,
        Workload::Ordering => queueing::measure_ordering(options, &mut report.queueing)?,
        Workload::Delays => queueing::measure_delays(&options.queueing, &mut report.queueing)?,
    }
    Ok(())
}

fn save_chart(path: &Path, svg: &str) -> Result<()> {
    fs::write(path, svg).with_context(|| format!("writing {}", path.display()))?;
    eprintln!("drew {}", path.display());
    Ok(())
}
