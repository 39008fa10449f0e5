//! Measures Bailee and its peers, one after another, on this machine.
//!
//! A [`System`] is a cluster and the stock client that drives it; a [`Workload`] is what that
//! client does. `docs/performance.md` and its neighbours give the method.

mod catch_up;
mod client;
mod driver;
mod failover;
mod fairness;
mod flow;
mod idle;
mod jobs;
mod options;
mod ordering;
mod queueing;
mod report;
mod scale;
mod statistics;
mod storm;
mod system;
mod waiting;
mod workload;

use std::fs;

use anyhow::{Context, Result};
use clap::Parser;

use crate::failover::{Case, chart};
use crate::options::Options;
use crate::report::Report;
use crate::system::System;
use crate::workload::Workload;

fn main() -> Result<()> {
    let options = Options::parse();
    let mut report = Report::default();
    let outcome = options.systems.iter().try_for_each(|&system| {
        measure(system, &options, &mut report).with_context(|| format!("measuring {system}"))
    });
    // A late failure should not cost the figures of a long run.
    print!("{report}");
    if !report.failover.is_empty() {
        let path = options.chart();
        fs::write(&path, chart::draw(&report.failover)?)
            .with_context(|| format!("writing {}", path.display()))?;
        eprintln!("\nthe chart is in {}", path.display());
    }
    outcome
}

fn measure(system: System, options: &Options, report: &mut Report) -> Result<()> {
    let schedule = options.schedule(system);
    if options.workloads().contains(&Workload::Idle) {
        let idle = system.with_cluster(|cluster| idle::measure(cluster, schedule.round))?;
        report.add_idle(system, &idle);
    }
    // Its client does not route requests, so it needs a system whose every node serves them all.
    if options.workloads().contains(&Workload::Scale) && matches!(system, System::Bailee) {
        eprintln!("{system}, {}:", Workload::Scale);
        let scale =
            system.with_cluster(|cluster| scale::measure(cluster, options.topics.into(), &schedule))?;
        report.add_scale(&scale);
    }
    if options.workloads().contains(&Workload::Failover) {
        for &client in &options.clients {
            let cases = options.faults.iter().map(|&fault| Case { fault, client, system });
            for case in cases.filter(|case| case.is_possible()) {
                report.failover.insert(case, case.measure(&options.failover_plan())?);
            }
        }
    }
    if options.workloads().contains(&Workload::CatchUp) && matches!(system, System::Bailee) {
        for &client in &options.clients {
            eprintln!("{system}, {}, {client}:", Workload::CatchUp);
            let measure =
                |cluster: &mut _| catch_up::measure(cluster, client, options.missed_bytes(), schedule.round);
            report.add_catch_up(client, &system.with_cluster(measure)?);
        }
    }
    queueing::measure(system, options, &mut report.queueing)?;

    let flows: Vec<_> = (options.workloads().iter())
        .filter_map(|workload| Some((*workload, workload.driver_settings(&options.settings)?)))
        .collect();
    if flows.is_empty() {
        return Ok(());
    }
    // One cluster and one client for all workloads, so that what has warmed up stays warm.
    system.with_driver(|cluster, driver| {
        for (workload, settings) in flows {
            eprintln!("{system}, {workload}:");
            let flow = flow::measure(cluster, driver, &settings, &schedule)?;
            report.add_flow(system, workload, &flow);
        }
        Ok(())
    })
}
