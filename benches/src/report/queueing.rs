//! The tables of docs/performance-queueing.md.

use std::time::Duration;

use super::{Row, median_and_range, megabytes};
use crate::fairness::{Shape, Trial};
use crate::ordering::{Busy, KEYS, Pair, WORKERS};
use crate::statistics::{Quantiles, Spread};
use crate::storm::Storm;
use crate::system::System;
use crate::waiting::Waiting;

#[derive(Default)]
pub struct Queueing {
    fairness: Vec<Row>,
    storms: Vec<Row>,
    outages: Vec<Row>,
    busy: Vec<Row>,
    ordered_bulk: Vec<Row>,
    waiting: Vec<Row>,
}

impl Queueing {
    pub(super) fn tables(&self) -> [&Vec<Row>; 6] {
        [&self.fairness, &self.storms, &self.outages, &self.busy, &self.ordered_bulk, &self.waiting]
    }

    pub fn add_fairness(&mut self, system: System, shape: &Shape, trials: &[Trial]) {
        let cell = |figure: fn(&Trial) -> Option<f64>, decimals| {
            let figures: Option<Vec<_>> = trials.iter().map(figure).collect();
            figures.map(|figures| median_and_range(&Spread::of(figures), decimals)).unwrap_or_default()
        };
        let row = vec![
            ("Shape", shape.name.to_owned()),
            ("System", system.to_string()),
            ("% of the ideal rate", cell(|trial| trial.percent, 0)),
            (
                "Seconds",
                cell(|trial| trial.seconds, 2).replace("inf", &format!(">{}", shape.limit.as_secs())),
            ),
        ];
        // Puts the systems side by side for each shape.
        let same_shape = self.fairness.iter().rposition(|other| other[0] == row[0]);
        self.fairness.insert(same_shape.map_or(self.fairness.len(), |index| index + 1), row);
    }

    pub fn add_storm(&mut self, storm: &Storm) {
        self.storms.push(vec![
            ("Storm, with", storm.remedy.to_string()),
            ("Payments", storm.payments.to_string()),
            ("Refused", storm.failed.to_string()),
            ("Dead", storm.dead.to_string()),
            ("All settled in", format!("{:.1?}", storm.drain)),
            ("% of the workers' full rate", format!("{:.0}", storm.drain_percent)),
            ("Node RSS before", megabytes(storm.rss_before as f64)),
            ("After", megabytes(storm.rss_after as f64)),
        ]);
        self.outages.extend(storm.periods.iter().map(|period| {
            vec![
                ("Outage, with", storm.remedy.to_string()),
                ("Until", format!("{:.1?}", period.until)),
                ("Retries/s", format!("{:.0}", period.retries_per_second)),
                ("Backoff allows", period.bound.map(|bound| bound.to_string()).unwrap_or_default()),
                ("Node RSS", megabytes(period.rss_bytes as f64)),
            ]
        }));
    }

    pub fn add_busy(&mut self, trials: &[Busy]) {
        let spread = |figure: fn(&Busy) -> f64| Spread::of(trials.iter().map(figure));
        self.busy.push(vec![
            ("Ordered keys", KEYS.to_string()),
            ("Released", format!("{:.1}%", spread(|busy| busy.percent_released).median)),
            ("Workers", WORKERS.to_string()),
            ("Busy", median_and_range(&spread(|busy| busy.workers), 2)),
        ]);
    }

    pub fn add_ordered_bulk(&mut self, keys: u32, pairs: &[Pair]) {
        let spread = |figure: fn(&Pair) -> f64| Spread::of(pairs.iter().map(figure));
        let percent =
            spread(|pair| 100.0 * pair.ordered.records_per_second / pair.unordered.records_per_second);
        self.ordered_bulk.push(vec![
            ("Keys in bulk", if keys == 0 { "all distinct".to_owned() } else { keys.to_string() }),
            ("Records/s, unordered", median_and_range(&spread(|pair| pair.unordered.records_per_second), 0)),
            ("Ordered", median_and_range(&spread(|pair| pair.ordered.records_per_second), 0)),
            ("%", median_and_range(&percent, 0)),
        ]);
    }

    pub fn add_waiting(&mut self, waiting: &Waiting) {
        let (Quantiles { median, p99, max, .. }, late) = (waiting.plain, waiting.lateness);
        self.waiting.push(vec![
            ("Waiting", format!("{} {}", waiting.records, waiting.reason)),
            ("Stored in", format!("{:.1?}", waiting.stored_in)),
            ("Next record, ms", millis(&[waiting.first])),
            ("Plain: median / p99 / max", millis(&[median, p99, max])),
            ("Late: min / p99 / max", millis(&[late.min, late.p99, late.max])),
            ("Node RSS before", megabytes(waiting.rss_before as f64)),
            ("After", megabytes(waiting.rss_after as f64)),
            ("Restarted", megabytes(waiting.rss_restarted as f64)),
        ]);
    }
}

fn millis(times: &[Duration]) -> String {
    let texts: Vec<_> = times.iter().map(|time| format!("{:.1}", time.as_secs_f64() * 1e3)).collect();
    texts.join(" / ")
}
