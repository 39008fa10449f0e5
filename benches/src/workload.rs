//! What the client does. Every system gets the same settings.

use clap::ValueEnum;
use strum::Display;

/// `backlog` is the most unconfirmed records a partition may have, and `burst` is how many the
/// producer adds when there is room. Records take `keys` keys in turn, or have none. Prefixed
/// settings are the client's and the broker's own.
const COMMON: &[&str] = &[
    "partitions=6",
    "record.bytes=100",
    "keys=0",
    "producer.acks=all",
    "producer.enable.idempotence=true",
    "group.share.auto.offset.reset=earliest",
    "group.share.partition.max.record.locks=10000",
];

const BULK: &[&str] = &[
    "workers=6",
    "commit.sync=false",
    "backlog=40000",
    "burst=2000",
    "producer.batch.size=262144",
    "producer.buffer.memory=67108864",
    "consumer.max.poll.records=5000",
];

const ONE_AT_A_TIME: &[&str] = &[
    "workers=24",
    "commit.sync=true",
    "backlog=200",
    "burst=50",
    "consumer.share.acquire.mode=record_limit",
    "consumer.max.poll.records=1",
];

#[derive(Clone, Copy, Debug, Display, PartialEq, ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum Workload {
    /// No client: the time to start, and what a node costs at rest
    Idle,
    /// Bailee only: describing calls, rest and restart with many topics and groups
    Scale,
    /// A stream of 100-byte records to 6 workers
    Bulk,
    /// 24 workers that each take one record and commit it before taking the next
    OneAtATime,
    /// Steady flows and long jobs, while a node or a worker is hurt
    Failover,
    /// Bailee only: a node returns after missing gigabytes
    CatchUp,
    /// How evenly work of several shapes reaches workers on default settings
    Fairness,
    /// Bailee only: payments through a downstream outage, with backoff and with a redrive
    Storm,
    /// Bailee only: busy workers, bulk rate and a stuck key under order by key
    Ordering,
    /// Bailee only: how late delayed records come, and what a mass of them costs
    Delays,
}

impl Workload {
    /// The settings of a round, of which a key's last value wins; `None` if it has no rounds.
    pub fn driver_settings(self, overrides: &[String]) -> Option<String> {
        let own = match self {
            Self::Bulk => BULK,
            Self::OneAtATime => ONE_AT_A_TIME,
            _ => return None,
        };
        let overrides: Vec<_> = overrides.iter().map(String::as_str).collect();
        Some([COMMON, own, &overrides].concat().join(" "))
    }
}
