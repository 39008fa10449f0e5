//! The figures that tables, targets and charts take from a round.

use crate::flow::results::{Round, Series};
use crate::statistics::Spread;

#[derive(Clone, Copy)]
pub struct Figure {
    /// With its unit.
    pub heading: &'static str,
    pub more_is_better: bool,
    of: fn(&Round) -> Option<f64>,
}

pub const RATE: Figure =
    Figure { heading: "Records/s", more_is_better: true, of: |round| Some(round.records_per_second) };
pub const BROKER_CPU: Figure = cost("Broker CPU, µs/record", |it| Some(it.brokers?.cpu_micros_per_record));
pub const CLIENT_CPU: Figure = cost("Client CPU, µs/record", |it| Some(it.client_cpu_micros_per_record));
pub const MEMORY: Figure = cost("Node's peak RSS, MB", |it| Some(it.brokers?.peak_rss_bytes as f64 / 1e6));
pub const WRITTEN: Figure = cost("Written, B/record", |it| it.written_bytes_per_record);
pub const READ: Figure = cost("Read from disk, B/record", |it| Some(it.brokers?.read_bytes_per_record));
pub const BYSTANDERS: Figure = cost("Bystanders, % of a core", |it| Some(it.bystanders_percent));
pub const P50: Figure = cost("p50, ms", |it| Some(it.latency?.p50));
pub const P90: Figure = cost("p90, ms", |it| Some(it.latency?.p90));
pub const P99: Figure = cost("p99, ms", |it| Some(it.latency?.p99));
pub const P999: Figure = cost("p99.9, ms", |it| Some(it.latency?.p999));
pub const SLOWEST: Figure = cost("Max, ms", |it| Some(it.latency?.max));
pub const GAP: Figure = cost("Longest produce gap, ms", |it| Some(it.gap_millis));
pub const SLOWEST_RATE: Figure = Figure {
    heading: "Slowest 10 s, records/s",
    of: |it| Some(it.endurance?.slowest_records_per_second),
    ..RATE
};
pub const PRODUCED: Figure =
    Figure { heading: "Produced, MB", of: |it| Some(it.endurance?.produced_bytes / 1e6), ..RATE };
pub const DISK: Figure = cost("Node's peak disk, MB", |it| Some(it.endurance?.peak_disk_bytes? as f64 / 1e6));

const fn cost(heading: &'static str, of: fn(&Round) -> Option<f64>) -> Figure {
    Figure { heading, more_is_better: false, of }
}

impl Figure {
    pub fn spread(self, series: &Series) -> Option<Spread> {
        series.spread(self.of)
    }

    pub fn median(self, series: &Series) -> Option<f64> {
        Some(self.spread(series)?.median)
    }
}

/// To three significant digits, which is more than a second run would repeat.
pub fn rounded(value: f64) -> String {
    if !value.is_normal() {
        return value.to_string();
    }
    let scientific = format!("{value:.2e}");
    let value: f64 = scientific.parse().expect("it was a number");
    let text = format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize);
    let (mut end, mut text) = (text.find('.').unwrap_or(text.len()), text);
    while end > 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits() {
        let texts = [1_234_567.0, 999.7, 99.97, 12.34, 0.8567, 0.0].map(rounded);
        assert_eq!(texts, ["1,230,000", "1,000", "100", "12.3", "0.857", "0"]);
    }
}
