//! The tables of the flows: speed, latency, cost, disk, and how far the figures can be trusted.

use super::figure::*;
use super::{Row, find};
use crate::flow::catalog::number;
use crate::flow::results::{Series, WarmUp};
use crate::statistics::Spread;
use crate::system::System;

/// Below this, the rate in bytes says little.
const LARGE_RECORD_BYTES: f64 = 1000.0;

pub fn tables(results: &[Series]) -> Vec<Vec<Row>> {
    let table = |wanted: fn(&Series) -> bool, cells: &dyn Fn(&Series) -> Row| {
        let row = |series: &Series| {
            let names =
                vec![("Workload", format!("`{}`", series.workload)), ("System", series.system.to_string())];
            [names, cells(series)].concat()
        };
        results.iter().filter(|series| wanted(series)).map(row).collect()
    };
    let survived = |series: &Series| series.failure.is_none();
    vec![
        table(|_| true, &|series| {
            let rate =
                if survived(series) { cell(RATE, series) } else { (RATE.heading, "failed".to_owned()) };
            let megabytes =
                megabytes_per_second(series).filter(|_| record_bytes(series) >= LARGE_RECORD_BYTES);
            let lead = lead(results, series).map(|lead| format!("{lead:.2}×"));
            let speed =
                vec![rate, ("MB/s", show(megabytes)), ("Bailee's rate over it", lead.unwrap_or_default())];
            [speed, cells(&[BROKER_CPU, CLIENT_CPU], series)].concat()
        }),
        table(|series| P50.spread(series).is_some(), &|series| {
            cells(&[P50, P90, P99, P999, SLOWEST], series)
        }),
        table(|series| series.workload == "backlog" && series.failure.is_none(), &|series| {
            cells(&[RATE, READ, GAP], series)
        }),
        table(|series| SLOWEST_RATE.spread(series).is_some(), &|series| {
            cells(&[RATE, SLOWEST_RATE, GAP, PRODUCED, DISK, MEMORY], series)
        }),
        table(survived, &|series| {
            let trust =
                vec![("Rounds", series.rounds.len().to_string()), ("Warm-up", describe(&series.warm_up))];
            [cells(&[MEMORY, WRITTEN, BYSTANDERS], series), trust].concat()
        }),
    ]
}

pub fn megabytes_per_second(series: &Series) -> Option<Spread> {
    series.spread(|round| Some(round.records_per_second * record_bytes(series) / 1e6))
}

fn record_bytes(series: &Series) -> f64 {
    number(&series.settings, "record.bytes").unwrap_or_default()
}

/// Nothing for a paced flow, whose rate is the sender's.
fn lead(results: &[Series], series: &Series) -> Option<f64> {
    let bailee = find(results, &series.workload, System::Bailee)?;
    let lead = RATE.median(bailee)? / RATE.median(series)?;
    (series.system != System::Bailee && P50.spread(series).is_none()).then_some(lead)
}

fn cells(figures: &[Figure], series: &Series) -> Row {
    figures.iter().map(|&figure| cell(figure, series)).collect()
}

fn cell(figure: Figure, series: &Series) -> (&'static str, String) {
    (figure.heading, show(figure.spread(series)))
}

fn show(spread: Option<Spread>) -> String {
    spread.map(|spread| spread.show(rounded)).unwrap_or_default()
}

fn describe(WarmUp { seconds, load_seconds, cut_short, records_per_second }: &WarmUp) -> String {
    if records_per_second.is_empty() {
        return "none".to_owned();
    }
    let state = if *cut_short { "cut short" } else { "level" };
    format!("{state} after {seconds:.0} s, {load_seconds:.0} s in all")
}
