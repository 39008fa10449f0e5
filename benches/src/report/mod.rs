//! The results, as Markdown tables.

mod queueing;

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

pub use self::queueing::Queueing;
use crate::catch_up::CatchUp;
use crate::client::StockClient;
use crate::failover::{Case, Outcome};
use crate::flow::{Flow, Round, WarmUp};
use crate::idle::{Idle, Rest};
use crate::scale::{Latency, Scale};
use crate::statistics::Spread;
use crate::system::System;
use crate::workload::Workload;

const BYTES_PER_MB: f64 = 1e6;

/// Each cell, under its column's heading.
type Row = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Report {
    flows: Vec<Row>,
    idle: Vec<Row>,
    scale: Vec<Row>,
    calls: Vec<Row>,
    catch_up: Vec<Row>,
    pub failover: BTreeMap<Case, Outcome>,
    pub queueing: Queueing,
}

impl Report {
    pub fn add_flow(&mut self, system: System, workload: Workload, flow: &Flow) {
        let spread = |figure: fn(&Round) -> f64| Spread::of(flow.rounds.iter().map(figure));
        let rate = spread(|round| round.records_per_second);
        let broker_cpu = spread(|round| round.brokers.cpu_micros_per_record);
        let client_cpu = spread(|round| round.client.cpu_micros_per_record);
        let broker_rss = spread(|round| round.brokers.rss_bytes as f64);
        let client_rss = spread(|round| round.client.rss_bytes as f64);
        self.flows.push(vec![
            ("Workload", workload.to_string()),
            ("System", system.to_string()),
            ("Records/s", median_and_range(&rate, 0)),
            ("Broker CPU, µs/record", median_and_range(&broker_cpu, 2)),
            ("Client CPU, µs/record", format!("{:.2}", client_cpu.median)),
            ("Broker RSS, all nodes", megabytes(broker_rss.max)),
            ("Client RSS", megabytes(client_rss.max)),
            ("Warm-up", describe(&flow.warm_up)),
        ]);
        // Puts the systems side by side for each workload.
        self.flows.sort();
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
        let tables = [&self.flows, &self.idle, &self.scale, &self.calls, &failover, &self.catch_up];
        for rows in tables.into_iter().chain(self.queueing.tables()) {
            let Some(first) = rows.first() else { continue };
            let mut table = Table::new();
            table
                .load_preset(ASCII_MARKDOWN)
                .set_header(first.iter().map(|(heading, _)| heading))
                .add_rows(rows.iter().map(|row| row.iter().map(|(_, cell)| cell)));
            writeln!(formatter, "\n{table}")?;
        }
        Ok(())
    }
}

fn median_and_range(Spread { min, median, max }: &Spread, decimals: usize) -> String {
    if min == max {
        return format!("{median:.decimals$}");
    }
    format!("{median:.decimals$} ({min:.decimals$}-{max:.decimals$})")
}

fn megabytes(bytes: f64) -> String {
    format!("{:.0} MB", bytes / BYTES_PER_MB)
}

fn describe(warm_up: &WarmUp) -> String {
    match (warm_up.took.as_secs(), warm_up.levelled_off) {
        (0, _) => "none".to_owned(),
        (seconds, true) => format!("{seconds} s"),
        (seconds, false) => format!("{seconds} s, cut short"),
    }
}
