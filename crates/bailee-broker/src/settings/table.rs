//! Every broker and topic setting, apart from a group's numbers. Those that Kafka has keep its
//! names, and ours start with `bailee.`. A value is accepted only if Bailee meets its intent.

use std::ops::RangeInclusive;

pub(crate) struct Setting {
    pub name: &'static str,
    /// Under which a topic may override it.
    pub topic_name: Option<&'static str>,
    pub default: Option<&'static str>,
    /// May be changed while the cluster runs.
    pub live: bool,
    kind: Kind,
}

enum Kind {
    Number(RangeInclusive<i64>),
    /// A number of replicas, up to those that store each record.
    Copies,
    /// A number of replicas, up to those that have a record when it is confirmed.
    Quorum,
    OneOf(&'static [&'static str]),
    /// The one value that is accepted, and why.
    Only(&'static str, &'static str),
    Text,
}

const FLAG: Kind = Kind::OneOf(&["true", "false"]);
const ANY: Kind = Kind::Number(0..=i64::MAX);
const POSITIVE: Kind = Kind::Number(1..=i64::MAX);
/// -1 means no limit.
const LIMIT: Kind = Kind::Number(-1..=i64::MAX);
const NEVER: &str = "9223372036854775807";
const WEEK_MS: &str = "604800000";
const MAX_TEXT_BYTES: usize = 249;

const fn fixed(name: &'static str, default: &'static str, kind: Kind) -> Setting {
    Setting { name, topic_name: None, default: Some(default), live: false, kind }
}

const fn live(name: &'static str, default: &'static str, kind: Kind) -> Setting {
    Setting { live: true, ..fixed(name, default, kind) }
}

const fn topic(topic_name: &'static str, name: &'static str, default: &'static str, kind: Kind) -> Setting {
    Setting { topic_name: Some(topic_name), ..live(name, default, kind) }
}

pub(crate) const AUTO_CREATE_TOPICS: Setting = fixed("auto.create.topics.enable", "true", FLAG);
pub(crate) const PARTITIONS: Setting = fixed("num.partitions", "1", Kind::Number(1..=10_000));
pub(crate) const MAX_REQUEST_BYTES: Setting =
    fixed("socket.request.max.bytes", "104857600", Kind::Number(1024..=i32::MAX as i64));
pub(crate) const MAX_CONNECTIONS: Setting =
    fixed("max.connections", "100000", Kind::Number(1..=i32::MAX as i64));
pub(crate) const MAX_BATCH_BYTES: Setting =
    topic("max.message.bytes", "message.max.bytes", "1048588", Kind::Number(0..=32 << 20));
pub(crate) const MAX_TIME_AHEAD_MS: Setting =
    topic("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000", ANY);

pub(crate) const RETENTION_MS: Setting =
    Setting { default: None, ..topic("retention.ms", "log.retention.ms", "", LIMIT) };
pub(crate) const RETENTION_MINUTES: Setting =
    Setting { default: None, ..fixed("log.retention.minutes", "", LIMIT) };
pub(crate) const RETENTION_HOURS: Setting =
    Setting { default: None, ..fixed("log.retention.hours", "", LIMIT) };
pub(crate) const RETENTION_BYTES: Setting = topic("retention.bytes", "log.retention.bytes", "-1", LIMIT);
pub(crate) const DEFAULT_RETENTION_MS: Setting = live("bailee.default.retention.ms", WEEK_MS, LIMIT);
pub(crate) const RETENTION_CHECK_MS: Setting = fixed("log.retention.check.interval.ms", "60000", POSITIVE);
pub(crate) const MIN_FREE_BYTES: Setting =
    Setting { default: None, ..live("bailee.disk.min.free.bytes", "", ANY) };

pub(crate) const MAX_MEMBERS: Setting = fixed("group.share.max.size", "10000", Kind::Number(1..=10_000));
pub(crate) const MAX_SESSIONS: Setting =
    fixed("group.share.max.share.sessions", "100000", Kind::Number(1..=1_000_000));
pub(crate) const ASSIGNOR: Setting = fixed("group.share.assignors", "all", Kind::OneOf(&["all", "simple"]));
pub(crate) const OFFSET_RESET: Setting = fixed("bailee.share.auto.offset.reset", "latest", Kind::Text);

pub(crate) const CREATE_DEAD_LETTER_TOPICS: Setting =
    live("errors.deadletterqueue.auto.create.topics.enable", "false", FLAG);
pub(crate) const DEAD_LETTER_PREFIX: Setting =
    live("errors.deadletterqueue.topic.name.prefix", "dlq.", Kind::Text);
pub(crate) const TAKES_DEAD_LETTERS: Setting =
    topic("errors.deadletterqueue.group.enable", "bailee.deadletterqueue.group.enable", "false", FLAG);

pub(crate) const DRAIN_TIMEOUT_MS: Setting =
    fixed("bailee.drain.timeout.ms", "25000", Kind::Number(0..=86_400_000));
pub(crate) const CHECKPOINT_MS: Setting =
    fixed("bailee.checkpoint.interval.ms", "1000", Kind::Number(10..=60_000));
pub(crate) const LOG_KEEP_MS: Setting = fixed("bailee.log.keep.ms", "300000", Kind::Number(0..=86_400_000));
pub(crate) const LOG_KEEP_BYTES: Setting = fixed("bailee.log.keep.bytes", "1073741824", ANY);

pub(crate) const ALL: &[Setting] = &[
    AUTO_CREATE_TOPICS,
    PARTITIONS,
    MAX_REQUEST_BYTES,
    MAX_CONNECTIONS,
    MAX_BATCH_BYTES,
    MAX_TIME_AHEAD_MS,
    RETENTION_MS,
    RETENTION_MINUTES,
    RETENTION_HOURS,
    RETENTION_BYTES,
    DEFAULT_RETENTION_MS,
    RETENTION_CHECK_MS,
    MIN_FREE_BYTES,
    MAX_MEMBERS,
    MAX_SESSIONS,
    ASSIGNOR,
    OFFSET_RESET,
    CREATE_DEAD_LETTER_TOPICS,
    DEAD_LETTER_PREFIX,
    TAKES_DEAD_LETTERS,
    DRAIN_TIMEOUT_MS,
    CHECKPOINT_MS,
    LOG_KEEP_MS,
    LOG_KEEP_BYTES,
    // Bailee always does what these ask for.
    fixed("group.share.enable", "true", Kind::Only("true", "share groups are always on")),
    fixed("group.share.assignor.offload.enable", "true", FLAG),
    fixed("delete.topic.enable", "true", Kind::Only("true", "topics can always be deleted")),
    fixed("default.replication.factor", "1", Kind::Copies),
    fixed("share.coordinator.state.topic.replication.factor", "1", Kind::Copies),
    fixed("share.coordinator.state.topic.min.isr", "1", Kind::Quorum),
    topic("min.insync.replicas", "min.insync.replicas", "1", Kind::Quorum),
    topic("flush.messages", "log.flush.interval.messages", "1", POSITIVE),
    topic("flush.ms", "log.flush.interval.ms", "0", ANY),
    topic("cleanup.policy", "log.cleanup.policy", "delete", Kind::Only("delete", "topics are not compacted")),
    topic(
        "compression.type",
        "compression.type",
        "producer",
        Kind::Only("producer", "batches are stored as sent"),
    ),
    topic(
        "message.timestamp.type",
        "log.message.timestamp.type",
        "CreateTime",
        Kind::Only("CreateTime", "records keep their producer's timestamp"),
    ),
    topic(
        "unclean.leader.election.enable",
        "unclean.leader.election.enable",
        "false",
        Kind::Only("false", "a leader always has every confirmed record"),
    ),
    // These bound how late retention acts, and it acts on single batches.
    topic("segment.ms", "log.roll.ms", WEEK_MS, POSITIVE),
    topic("segment.jitter.ms", "log.roll.jitter.ms", "0", ANY),
    topic("segment.bytes", "log.segment.bytes", "1073741824", POSITIVE),
    // In Kafka too, these do nothing to a topic that is not compacted.
    topic("delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", ANY),
    topic("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", ANY),
    topic("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", NEVER, POSITIVE),
];

impl Setting {
    /// Checks a value that was given under `name`, for a cluster that keeps so many `copies`.
    pub fn check(&self, name: &str, value: &str, copies: u32) -> Result<(), String> {
        let (value, number) = (value.trim(), |allowed| parse_number(name, value, allowed).map(drop));
        let expected = match self.kind {
            Kind::Number(ref allowed) => return number(allowed.clone()),
            Kind::Copies => return number(1..=copies.into()),
            Kind::Quorum => return number(1..=(copies / 2 + 1).into()),
            Kind::OneOf(words) if !words.iter().any(|word| word.eq_ignore_ascii_case(value)) => {
                words.join(" or ")
            }
            Kind::Only(word, why) if !word.eq_ignore_ascii_case(value) => format!("{word}, since {why}"),
            Kind::Text if value.len() > MAX_TEXT_BYTES => format!("at most {MAX_TEXT_BYTES} bytes"),
            _ => return Ok(()),
        };
        Err(format!("{name} must be {expected}, not {value:?}"))
    }
}

pub(super) fn parse_number(name: &str, value: &str, allowed: RangeInclusive<i64>) -> Result<i64, String> {
    let number = value.trim().parse().ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| match allowed.into_inner() {
        (min, i64::MAX) => format!("{name} must be a whole number of at least {min}, not {value:?}"),
        (min, max) => format!("{name} must be a whole number from {min} to {max}, not {value:?}"),
    })
}
