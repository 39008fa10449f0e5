//! What Bailee aims for, and whether a run met it. A target whose figures the run lacks is left out.

use super::figure::*;
use super::flows::megabytes_per_second;
use super::{Row, find};
use crate::flow::catalog::{FLOWS, HEADLINE};
use crate::flow::cloud;
use crate::flow::results::Series;
use crate::system::System;

use Bound::{AtLeast, AtMost, Below};

const MET: &str = "met";
const MISSED: &str = "**missed**";

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Below(f64),
}

/// A name, and the systems of which the best counts.
type Rivals = (&'static str, fn(System) -> bool);
const ANY_PEER: Rivals = ("the best peer", System::is_peer);
const KAFKA: Rivals = ("Kafka", System::is_kafka);
const RABBITMQ: Rivals = ("RabbitMQ", |system| system == System::Rabbitmq);

pub fn table(results: &[Series]) -> Vec<Row> {
    let run = Run(results);
    // Two rounds of consensus cannot take less.
    let two_rounds = 2e3 * (cloud::FSYNC + 2 * cloud::LINK).as_secs_f64();
    let rows = [
        run.against("bulk", RATE, AtLeast(2.0), ANY_PEER),
        run.against("bulk-1k", RATE, AtLeast(2.0), ANY_PEER),
        run.against("releases", RATE, AtLeast(3.0), KAFKA),
        run.against("one-at-a-time", RATE, AtLeast(2.5), KAFKA),
        run.against("one-at-a-time", BROKER_CPU, AtMost(0.5), ANY_PEER),
        run.against("latency", P50, Below(1.0), RABBITMQ),
        run.against("latency", P99, Below(1.0), RABBITMQ),
        run.against("bulk", BROKER_CPU, AtMost(1.0 / 3.0), ANY_PEER),
        run.native("bulk", AtLeast(2.0)),
        run.native("one-at-a-time", AtLeast(2.0)),
        run.memory(Below(300.0)),
        run.alone("one-partition", "MB/s", AtLeast(100.0), |it| Some(megabytes_per_second(it)?.median)),
        run.beside("many-workers", BROKER_CPU, AtMost(2.0), "one-at-a-time"),
        run.beside("many-partitions", BROKER_CPU, AtMost(2.0), "bulk"),
        run.beside("many-groups", BROKER_CPU, AtMost(2.0), "bulk"),
        run.alone("backlog", GAP.heading, Below(1000.0), |it| GAP.median(it)),
        run.alone("sustained", GAP.heading, Below(1000.0), |it| GAP.median(it)),
        // Which only retention can bring about.
        run.alone("sustained", "Node's peak disk over bytes produced", Below(1.0), |it| {
            Some(DISK.median(it)? / PRODUCED.median(it)?)
        }),
        run.beside("cloud-bulk", RATE, AtLeast(0.8), "bulk"),
        run.alone("cloud-latency", P50.heading, Below(two_rounds), |it| P50.median(it)),
    ];
    let failed = results
        .iter()
        .filter(|it| matches!(it.system, System::Bailee | System::BaileeNative) && it.failure.is_some());
    let failures =
        failed.map(|it| cells(&it.workload, "Every round", "Passes".into(), "Failed".into(), MISSED));
    rows.into_iter().flatten().chain(failures).collect()
}

struct Run<'a>(&'a [Series]);

impl Run<'_> {
    fn bailee(&self, workload: &str) -> Option<&Series> {
        find(self.0, workload, System::Bailee)
    }

    fn against(&self, workload: &str, figure: Figure, bound: Bound, rivals: Rivals) -> Option<Row> {
        self.compare(self.bailee(workload)?, figure, bound, rivals)
    }

    fn native(&self, workload: &str, bound: Bound) -> Option<Row> {
        let mut figure = RATE;
        figure.heading = "Records/s, native";
        self.compare(find(self.0, workload, System::BaileeNative)?, figure, bound, ANY_PEER)
    }

    /// Our median over that of the best rival.
    fn compare(&self, ours: &Series, figure: Figure, bound: Bound, (name, is_rival): Rivals) -> Option<Row> {
        let workload = ours.workload.as_str();
        let rivals = || self.0.iter().filter(|series| series.workload == workload && is_rival(series.system));
        let medians = rivals().filter_map(|series| Some((series.system, figure.median(series)?)));
        let sign = if figure.more_is_better { 1.0 } else { -1.0 };
        let (best, theirs) = medians.max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))?;
        let ratio = figure.median(ours)? / theirs;
        let doubt = |series: &Series| match series.failure {
            Some(_) => Some(format!("; {} failed", series.system)),
            None => series.warm_up.cut_short.then(|| format!("; {} was still warming", series.system)),
        };
        let doubts: String = rivals().filter_map(doubt).collect();
        let texts = [&format!("× {name}")[..], &format!("× {best}{doubts}")];
        let mut row = row(workload, figure.heading, bound, ratio, texts);
        // A rival that was not seen at its best might have won.
        if let Some((_, result)) = row.last_mut().filter(|(_, result)| result == MET && !doubts.is_empty()) {
            *result = "undecided".to_owned();
        }
        Some(row)
    }

    /// Bailee's median over its own in a simpler workload.
    fn beside(&self, workload: &str, figure: Figure, bound: Bound, simple: &str) -> Option<Row> {
        let ratio = figure.median(self.bailee(workload)?)? / figure.median(self.bailee(simple)?)?;
        Some(row(workload, figure.heading, bound, ratio, [&format!("× its `{simple}`"), "×"]))
    }

    fn alone(&self, workload: &str, what: &str, bound: Bound, of: fn(&Series) -> Option<f64>) -> Option<Row> {
        Some(row(workload, what, bound, of(self.bailee(workload)?)?, ["", ""]))
    }

    /// The highest of any round of the headline.
    fn memory(&self, bound: Bound) -> Option<Row> {
        let flows = FLOWS.iter().filter(|flow| flow.group == HEADLINE);
        let peaks = flows.filter_map(|flow| Some((flow.name, MEMORY.spread(self.bailee(flow.name)?)?.max)));
        let (workload, peak) = peaks.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(row(HEADLINE, MEMORY.heading, bound, peak, ["", &format!(" in `{workload}`")]))
    }
}

/// The two texts follow the bound and the value.
fn row(workload: &str, what: &str, bound: Bound, value: f64, [of_bound, of_value]: [&str; 2]) -> Row {
    let (words, limit, met) = match bound {
        AtLeast(limit) => ("At least", limit, value >= limit),
        AtMost(limit) => ("At most", limit, value <= limit),
        Below(limit) => ("Below", limit, value < limit),
    };
    let target = format!("{words} {}{of_bound}", (limit * 100.0).round() / 100.0);
    cells(workload, what, target, format!("{}{of_value}", rounded(value)), if met { MET } else { MISSED })
}

fn cells(workload: &str, what: &str, target: String, measured: String, result: &str) -> Row {
    vec![
        ("Workload", format!("`{workload}`")),
        ("Figure", what.to_owned()),
        ("Target", target),
        ("Measured", measured),
        ("Result", result.to_owned()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::results::{Cost, Round, WarmUp};

    fn bulk(system: System, records_per_second: f64, cpu_micros_per_record: f64) -> Series {
        let brokers = Some(Cost { cpu_micros_per_record, peak_rss_bytes: 100_000_000, ..Cost::default() });
        let rounds = vec![Round { records_per_second, brokers, ..Round::default() }];
        let (workload, settings) = ("bulk".to_owned(), String::new());
        Series { workload, system, settings, warm_up: WarmUp::default(), rounds, failure: None }
    }

    fn verdicts(results: &[Series]) -> Vec<String> {
        table(results).iter().map(|row| format!("{}: {}", row[3].1, row[4].1)).collect()
    }

    #[test]
    fn each_figure_has_its_own_best_peer_and_a_baseline_is_none() {
        let mut results = [
            bulk(System::Bailee, 900.0, 1.0),
            bulk(System::Baseline, 800.0, 1.0),
            bulk(System::Kafka, 400.0, 4.0),
            bulk(System::Nats, 100.0, 2.0),
        ];
        assert_eq!(verdicts(&results), ["2.25× kafka: met", "0.500× nats: **missed**", "100 in `bulk`: met"]);
        results[2].failure = Some("lost a record".to_owned());
        assert_eq!(verdicts(&results)[0], "9.00× nats; kafka failed: undecided");
        results[0].failure = results[2].failure.take();
        assert_eq!(verdicts(&results), ["Failed: **missed**"]);
    }
}
