//! The shapes of work on which fairness is measured.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;

/// What a shape is judged by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gauge {
    /// The share of the workers' time that went into jobs, from the first send to the last job's end.
    UntilDone,
    /// The same until the last job's start. After that, unequal jobs or workers leave some idle
    /// under any queue.
    UntilBegun,
    /// The same from a second after the first send, with more jobs than can be done in time.
    Steady,
    /// Only the time until the last job without a cost is done.
    QuickJobs,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub name: &'static str,
    about: &'static str,
    pub librdkafka: bool,
    /// How many workers take how many times a job's cost.
    pub workers: &'static [(usize, u32)],
    /// How many of them are replaced each second.
    pub turnover: usize,
    pub poll_cost: Duration,
    /// How many jobs cost how many milliseconds. All are sent at once.
    pub jobs: &'static [(usize, u64)],
    pub shuffled: bool,
    /// Jobs are dealt to these partitions in turn.
    pub deal: &'static [i32],
    pub gauge: Gauge,
    /// The measurement ends after this at the latest.
    pub limit: Duration,
}

const BURST: Shape = Shape {
    name: "burst",
    about: "240 jobs of 50 ms, 12 idle workers, 3 partitions",
    librdkafka: false,
    workers: &[(12, 1)],
    turnover: 0,
    poll_cost: Duration::ZERO,
    jobs: &[(240, 50)],
    shuffled: false,
    deal: &[0, 1, 2],
    gauge: Gauge::UntilDone,
    limit: Duration::from_secs(5),
};

const STEADY: Shape = Shape {
    name: "steady",
    about: "A backlog of 10 ms jobs, 48 workers, 2 partitions",
    workers: &[(48, 1)],
    jobs: &[(36_000, 10)],
    deal: &[0, 1],
    gauge: Gauge::Steady,
    ..BURST
};

const LONG_JOB: Shape = Shape {
    name: "long-job",
    about: "50,000 quick records behind one 10 s job, 4 workers, 1 partition",
    workers: &[(4, 1)],
    jobs: &[(1, 10_000), (50_000, 0)],
    deal: &[0],
    gauge: Gauge::QuickJobs,
    limit: Duration::from_secs(20),
    ..BURST
};

const SHAPES: &[Shape] = &[
    BURST,
    STEADY,
    LONG_JOB,
    Shape {
        name: "mixed",
        about: "209 jobs from 100 ms to 10 s, 12 workers, 3 partitions",
        jobs: &[(150, 100), (30, 300), (20, 1000), (6, 3000), (3, 10_000)],
        shuffled: true,
        gauge: Gauge::UntilBegun,
        limit: Duration::from_secs(10),
        ..BURST
    },
    Shape {
        name: "skewed",
        about: "2,400 jobs of 20 ms, 24 workers, 85% in one of 4 partitions",
        workers: &[(24, 1)],
        jobs: &[(2400, 20)],
        deal: &[0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 3],
        ..BURST
    },
    Shape {
        name: "unequal",
        about: "500 jobs of 50 ms, 12 workers of which 4 take ten times as long, 3 partitions",
        workers: &[(4, 1), (4, 10), (4, 1)],
        jobs: &[(500, 50)],
        gauge: Gauge::UntilBegun,
        ..BURST
    },
    Shape {
        name: "turnover",
        about: "A backlog of 50 ms jobs, 12 workers of which 3 are replaced each second, 3 partitions",
        turnover: 3,
        jobs: &[(3000, 50)],
        gauge: Gauge::Steady,
        ..BURST
    },
    Shape {
        name: "per-poll",
        about: "40,000 records, 4 workers that take 200 ms over a poll of any size, 3 partitions",
        poll_cost: Duration::from_millis(200),
        jobs: &[(40_000, 0)],
        deal: &[0, 1, 2],
        ..LONG_JOB
    },
    Shape { name: "librdkafka-burst", librdkafka: true, ..BURST },
    Shape { name: "librdkafka-steady", librdkafka: true, ..STEADY },
    Shape { name: "librdkafka-long-job", librdkafka: true, ..LONG_JOB },
];

impl Shape {
    pub const ALL: &[Self] = SHAPES;
}

impl ValueEnum for Shape {
    fn value_variants<'a>() -> &'a [Self] {
        SHAPES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}
