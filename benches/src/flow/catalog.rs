//! The flows. Every system gets the same settings; docs/benchmark.md says what they mean.

use crate::client::StockClient;
use crate::system::System;

// Of a key's values the last wins. Prefixed settings are those of Kafka's clients and groups.
const COMMON: &str = "partitions=6 record.bytes=100 keys=0 \
    producer.acks=all producer.enable.idempotence=true \
    group.share.auto.offset.reset=earliest group.share.partition.max.record.locks=10000";
const BULK: &str = "workers=6 commit.sync=false backlog=40000 burst=2000 \
    producer.batch.size=262144 producer.buffer.memory=67108864 consumer.max.poll.records=5000";
/// Small enough a backlog for the producer's buffer to hold it.
const KILOBYTE: &str = "record.bytes=1000 backlog=8000 burst=500";
const LARGE: &str = "producer.batch.size=1040000 producer.max.request.size=8388608 \
    consumer.max.partition.fetch.bytes=8388608";
const ONE_AT_A_TIME: &str = "workers=24 commit.sync=true backlog=200 burst=50 \
    consumer.share.acquire.mode=record_limit consumer.max.poll.records=1";
/// One partition, since on six Kafka's latency is several times longer.
const PACED: &str =
    "partitions=1 workers=6 commit.sync=false backlog=200 burst=1 rate=500 producer.linger.ms=0";
const TEXT: &str = "payload=text";

pub const HEADLINE: &str = "headline";
const CLIENTS: &str = "clients";
const SIZES: &str = "sizes";
const CODECS: &str = "codecs";
const CROWDS: &str = "crowds";
const DISK: &str = "disk";
const CLOUD: &str = "cloud";

/// In the order of a run, which lets it stop each peer as early as it can.
#[rustfmt::skip]
pub const FLOWS: &[Flow] = &[
    any(HEADLINE, "bulk", "100 B records to 6 workers", &[BULK]),
    any(HEADLINE, "bulk-1k", "1 KB records to 6 workers", &[BULK, KILOBYTE]),
    any(HEADLINE, "releases", "As bulk, with a fifth of the records released once", &[BULK, "release.every=5"]),
    any(HEADLINE, "one-at-a-time", "24 workers that each take and commit one record at a time", &[ONE_AT_A_TIME]),
    any(HEADLINE, "latency", "Produce to delivery at 500 records/s", &[PACED]),

    any(SIZES, "100k", "100 KB records", &[BULK, LARGE, "record.bytes=100000 backlog=80 burst=10"]),
    any(SIZES, "1m", "1 MB records", &[BULK, LARGE, "record.bytes=1000000 backlog=8 burst=1"]),
    any(CLIENTS, "unbatched", "24 senders that each wait for every confirmation",
        &[BULK, "senders=24 burst=1 producer.linger.ms=0"]),
    kafka(CLIENTS, "python", "As bulk, with confluent-kafka", &[BULK]).by(StockClient::Librdkafka),
    kafka(CLIENTS, "go", "As bulk, with franz-go", &[BULK]).by(StockClient::FranzGo),

    kafka(CODECS, "gzip", "As bulk, with text in gzip", &[BULK, TEXT, "producer.compression.type=gzip"]),
    kafka(CODECS, "snappy", "As bulk, with text in snappy", &[BULK, TEXT, "producer.compression.type=snappy"]),
    kafka(CODECS, "lz4", "As bulk, with text in lz4", &[BULK, TEXT, "producer.compression.type=lz4"]),
    kafka(CODECS, "zstd", "As bulk, with text in zstd", &[BULK, TEXT, "producer.compression.type=zstd"]),

    kafka(CROWDS, "one-partition", "As bulk-1k, on one partition",
        &[BULK, KILOBYTE, LARGE, "partitions=1 backlog=40000"]),
    kafka(CROWDS, "many-workers", "As one-at-a-time, with 1,000 workers on one partition",
        &[ONE_AT_A_TIME, "partitions=1 workers=1000 backlog=4000 burst=500"]),
    kafka(CROWDS, "many-partitions", "As bulk, on 1,000 partitions",
        &[BULK, "partitions=1000 backlog=1000 burst=500 producer.batch.size=65536 producer.buffer.memory=134217728"]),
    kafka(CROWDS, "many-groups", "As bulk, read by 50 groups of one worker", &[BULK, "groups=50 workers=1"]),

    kafka(DISK, "backlog", "Draining 1 KB records from a cold cache, while more come", &[BULK, KILOBYTE])
        .shaped(Shape::Backlog),
    kafka(DISK, "sustained", "As bulk, for minutes on end, while retention deletes",
        &[BULK, "topic.retention.bytes=134217728 topic.segment.bytes=67108864"]).shaped(Shape::Sustained),

    any(CLOUD, "cloud-bulk", "As bulk, with slow disks and links", &[BULK]),
    any(CLOUD, "cloud-one-at-a-time", "As one-at-a-time, with slow disks and links", &[ONE_AT_A_TIME]),
    any(CLOUD, "cloud-latency", "As latency, with slow disks and links", &[PACED]),
];

/// A producer and workers on one topic.
#[derive(Debug, PartialEq)]
pub struct Flow {
    pub group: &'static str,
    pub name: &'static str,
    pub about: &'static str,
    pub shape: Shape,
    /// For the systems that speak Kafka's protocol.
    pub client: StockClient,
    needs_kafka_protocol: bool,
    settings: &'static [&'static str],
}

/// What a measured round is like. Those of the warm-up are always steady.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Steady,
    Backlog,
    Sustained,
}

const fn any(
    group: &'static str,
    name: &'static str,
    about: &'static str,
    settings: &'static [&'static str],
) -> Flow {
    let (shape, client) = (Shape::Steady, StockClient::Java);
    Flow { group, name, about, shape, client, needs_kafka_protocol: false, settings }
}

const fn kafka(
    group: &'static str,
    name: &'static str,
    about: &'static str,
    settings: &'static [&'static str],
) -> Flow {
    Flow { needs_kafka_protocol: true, ..any(group, name, about, settings) }
}

impl Flow {
    /// Panics unless [`FLOWS`] has it.
    pub fn named(name: &str) -> &'static Self {
        FLOWS.iter().find(|flow| flow.name == name).unwrap_or_else(|| panic!("no flow is named {name}"))
    }

    const fn by(self, client: StockClient) -> Self {
        Self { client, ..self }
    }

    const fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub fn is_in_cloud(&self) -> bool {
        self.group == CLOUD
    }

    pub fn runs_on(&self, system: System) -> bool {
        (system.speaks_kafka() || !self.needs_kafka_protocol)
            && (system.can_be_slowed() || !self.is_in_cloud())
    }

    /// As a driver takes them.
    pub fn settings(&self, overrides: &[String]) -> String {
        let overrides: Vec<_> = overrides.iter().map(String::as_str).collect();
        [&[COMMON], self.settings, &overrides].concat().join(" ")
    }
}

/// The value that a driver takes for a numeric setting.
pub fn number(settings: &str, key: &str) -> Option<f64> {
    settings.rsplit(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_beats_the_flow_which_beats_the_common_settings() {
        let settings = Flow::named("bulk-1k").settings(&["workers=2".to_owned()]);
        let values = ["workers", "record.bytes", "partitions", "record"].map(|key| number(&settings, key));
        assert_eq!(values, [Some(2.0), Some(1000.0), Some(6.0), None]);
    }
}
