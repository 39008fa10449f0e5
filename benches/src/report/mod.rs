//! The results, as Markdown tables and charts.

mod chart;
mod figure;
mod flows;
mod queueing;
mod targets;

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

pub use self::queueing::Queueing;
use crate::catch_up::CatchUp;
use crate::client::StockClient;
use crate::failover::{Case, Outcome};
use crate::flow::results::Series;
use crate::idle::{Idle, Rest};
use crate::scale::{Latency, Scale};
use crate::statistics::Spread;
use crate::system::System;
use crate::workload::Workload;

const BYTES_PER_MB: f64 = 1e6;

/// Each cell, under its column's heading.
pub type Row = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Report {
    pub flows: Vec<Series>,
    failures: Vec<Row>,
    idle: Vec<Row>,
    scale: Vec<Row>,
    calls: Vec<Row>,
    catch_up: Vec<Row>,
    pub failover: BTreeMap<Case, Outcome>,
    pub queueing: Queueing,
    pub native: [Vec<Row>; 2],
}

impl Report {
    pub fn add_failure(&mut self, workload: Workload, system: System, error: &anyhow::Error) {
        self.failures.push(failure_row(&workload.to_string(), system, &format!("{error:#}")));
    }

    pub fn failures(&self) -> Vec<Row> {
        let row = |it: &Series| Some(failure_row(&it.workload, it.system, it.failure.as_ref()?));
        self.failures.iter().cloned().chain(self.flows.iter().filter_map(row)).collect()
    }

    /// Those of the flows, each with its file's name.
    pub fn charts(&self) -> Result<Vec<(&'static str, String)>, fmt::Error> {
        chart::draw_all(&self.flows)
    }

    pub fn add_idle(&mut self, system: System, idle: &Idle) {
        let mut row = vec![("Idle system", system.to_string())];
        row.extend(rest_cells(&idle.rest));
        row.push(("New cluster ready", format!("{:.2?}", idle.cluster_start)));
        self.idle.push(row);
    }

    pub fn add_catch_up(&mut self, client: StockClient, catch_up: &CatchUp) {
        self.catch_up.push(vec![
            ("Missed", megabytes(catch_up.bytes as f64)),
            ("Caught up in", format!("{:.1?}", catch_up.took)),
            ("Then carries the quorum in", format!("{:.1?}", catch_up.quorum)),
            ("Its peak RSS", megabytes(catch_up.peak_rss_bytes as f64)),
            ("Others' peak RSS", megabytes(catch_up.others_peak_rss_bytes as f64)),
            ("Client", client.to_string()),
            ("Others' p99 before", format!("{:.1?}", catch_up.p99_before)),
            ("During", format!("{:.1?}", catch_up.p99_during)),
        ]);
    }

    pub fn add_scale(&mut self, scale: &Scale) {
        let mut row = vec![
            ("Topics", scale.topics.to_string()),
            ("Partitions", scale.partitions.to_string()),
            ("Groups", scale.groups.to_string()),
            ("Share-partitions", scale.share_partitions.to_string()),
        ];
        row.extend(rest_cells(&scale.rest));
        row.push(("All killed, until all lag is read", format!("{:.2?}", scale.recovery)));
        self.scale.push(row);
        self.calls.extend(scale.latencies.iter().map(|Latency { call, millis }| {
            vec![("Call", (*call).to_owned()), ("Latency, ms", median_and_range(millis, 1))]
        }));
    }
}

fn find<'a>(results: &'a [Series], workload: &str, system: System) -> Option<&'a Series> {
    results.iter().find(|series| series.workload == workload && series.system == system)
}

fn failure_row(workload: &str, system: System, error: &str) -> Row {
    let why = error.lines().next().unwrap_or_default().replace('|', "\\|");
    vec![("Failed workload", format!("`{workload}`")), ("System", system.to_string()), ("Why", why)]
}

fn failover_row((case, outcome): (&Case, &Outcome)) -> Row {
    let (all, others) = (&outcome.tally, &outcome.others_tally);
    let with_others = |all: &[_], others: &[_]| format!("{} ({})", all.len(), others.len());
    vec![
        ("Fault", case.fault.to_string()),
        ("Client", case.client.to_string()),
        ("System", case.system.to_string()),
        ("Longest delay: before", outcome.before.to_string()),
        ("Hurt", outcome.hurt.to_string()),
        ("Others", outcome.others.map(|delay| delay.to_string()).unwrap_or_default()),
        ("Repeats (others')", with_others(&all.repeats, &others.repeats)),
        ("Doubly held jobs", format!("{} of {}", all.doubly_held.len(), outcome.jobs)),
        ("Uncounted", all.uncounted.len().to_string()),
        ("Ack errors (others')", with_others(&all.ack_errors, &others.ack_errors)),
        ("Produce errors", all.produce_errors.len().to_string()),
    ]
}

fn rest_cells(rest: &Rest) -> Row {
    vec![
        ("RSS of a node", megabytes(rest.rss_bytes as f64)),
        ("CPU of a node", format!("{:.1}%", rest.percent_of_core)),
        ("Restarted node ready", format!("{:.2?}", rest.node_restart)),
    ]
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failover = self.failover.iter().map(failover_row).collect();
        let (flows, targets) = (flows::tables(&self.flows), targets::table(&self.flows));
        let others = [&targets, &self.idle, &self.scale, &self.calls, &failover, &self.catch_up];
        for rows in flows
            .iter()
            .chain(others)
            .chain(self.queueing.tables())
            .chain(&self.native)
            .chain([&self.failures()])
        {
            let Some(first) = rows.first() else { continue };
            // Leaves out the columns for which nothing was measured.
            let columns = || (0..first.len()).filter(|&at| rows.iter().any(|row| !row[at].1.is_empty()));
            let mut table = Table::new();
            table
                .load_preset(ASCII_MARKDOWN)
                .set_header(columns().map(|at| first[at].0))
                .add_rows(rows.iter().map(|row| columns().map(|at| &row[at].1)));
            writeln!(formatter, "\n{table}")?;
        }
        Ok(())
    }
}

fn median_and_range(spread: &Spread, decimals: usize) -> String {
    spread.show(|value| format!("{value:.decimals$}"))
}

fn megabytes(bytes: f64) -> String {
    format!("{:.0} MB", bytes / BYTES_PER_MB)
}
