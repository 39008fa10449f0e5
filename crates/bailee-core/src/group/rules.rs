//! The settings of a share group, under Kafka's names.

use std::collections::BTreeMap;

use bailee_proto::group_rules::Start;
use bailee_proto::{Assignor, Done, GroupPolicy, GroupRules};
use jiff::fmt::temporal::SpanParser;
use jiff::{SignedDuration, SpanRelativeTo};

use super::check_topic_name;

const SECOND: u32 = 1000;
const HOUR: u32 = 3600 * SECOND;
const DAY: u32 = 24 * HOUR;

/// The longest lock that any setting allows.
pub const MAX_LOCK_MS: u32 = 12 * HOUR;

pub const OFFSET_RESET: &str = "share.auto.offset.reset";
pub const DEAD_LETTER_TOPIC: &str = "errors.deadletterqueue.topic.name";
pub const COPY_RECORD: &str = "errors.deadletterqueue.copy.record.enable";
const MAY_RENEW: &str = "share.renew.acknowledge.enable";
const ORDERING: &str = "bailee.ordering";
const PAUSED: &str = "bailee.paused";
const FAIR_GRANTS: &str = "bailee.fair.grants";
const BACKOFF: &str = "bailee.retry.backoff.ms";
const MAX_BACKOFF: &str = "bailee.retry.backoff.max.ms";
const BY_DURATION: &str = "by_duration:";

/// The settings that are one of two words, with the default first.
const CHOICES: [(&str, [&str; 2]); 7] = [
    (ORDERING, ["none", "key"]),
    (PAUSED, ["false", "true"]),
    (FAIR_GRANTS, ["true", "false"]),
    (MAY_RENEW, ["true", "false"]),
    (COPY_RECORD, ["false", "true"]),
    // With no transactions, every record is committed.
    ("share.isolation.level", ["read_uncommitted", "read_committed"]),
    // In Kafka this only chooses the thread that computes an assignment.
    ("share.assignor.offload.enable", ["true", "false"]),
];

/// A number that a group sets as `share.NAME`. Brokers set its default as `group.share.NAME`, and
/// its bounds as `group.share.min.NAME` and `group.share.max.NAME`.
pub struct Number {
    pub name: &'static str,
    pub field: fn(&mut GroupRules) -> &mut u32,
}

pub const NUMBERS: [Number; 6] = [
    Number { name: "record.lock.duration.ms", field: |rules| &mut rules.lock_ms },
    Number { name: "delivery.count.limit", field: |rules| &mut rules.delivery_limit },
    Number { name: "partition.max.record.locks", field: |rules| &mut rules.max_locks },
    Number { name: "session.timeout.ms", field: |rules| &mut rules.session_timeout_ms },
    Number { name: "heartbeat.interval.ms", field: |rules| &mut rules.heartbeat_ms },
    Number { name: "assignment.interval.ms", field: |rules| &mut rules.assignment_interval_ms },
];

/// Bailee's own numbers, under their full names. Only groups set them.
const OWN_NUMBERS: [Number; 4] = [
    Number { name: BACKOFF, field: |rules| &mut rules.backoff_ms },
    Number { name: MAX_BACKOFF, field: |rules| &mut rules.backoff_max_ms },
    Number { name: "bailee.delivery.delay.ms", field: |rules| &mut rules.delay_ms },
    Number { name: "bailee.rate.limit", field: |rules| &mut rules.rate_limit },
];

impl Number {
    pub fn of(&self, mut rules: GroupRules) -> u32 {
        *(self.field)(&mut rules)
    }
}

/// What a broker uses unless told otherwise. Its bounds are also the widest that it may be given.
pub const DEFAULT_POLICY: GroupPolicy = {
    let defaults = GroupRules {
        lock_ms: 30 * SECOND,
        delivery_limit: 5,
        max_locks: 2000,
        session_timeout_ms: 45 * SECOND,
        heartbeat_ms: SECOND,
        may_renew: true,
        start: None,
        assignment_interval_ms: SECOND,
        copies_dead: false,
        backoff_ms: 0,
        backoff_max_ms: HOUR,
        delay_ms: 0,
        ordered: false,
        paused: false,
        rate_limit: 0,
        fair_grants: true,
    };
    GroupPolicy {
        defaults,
        min: GroupRules {
            lock_ms: SECOND,
            delivery_limit: 2,
            max_locks: 100,
            session_timeout_ms: SECOND,
            heartbeat_ms: 100,
            assignment_interval_ms: 0,
            backoff_max_ms: 0,
            ..defaults
        },
        max: GroupRules {
            lock_ms: MAX_LOCK_MS,
            delivery_limit: 1000,
            max_locks: 100_000,
            session_timeout_ms: HOUR,
            heartbeat_ms: 60 * SECOND,
            assignment_interval_ms: 60 * SECOND,
            backoff_ms: 7 * DAY,
            backoff_max_ms: 7 * DAY,
            delay_ms: 30 * DAY,
            rate_limit: 1_000_000_000,
            ..defaults
        },
        max_members: 10_000,
        assignor: Assignor::All as i32,
    }
};

/// The rules that a group's own settings give. A stored number is clamped if the bounds have since
/// tightened.
pub(super) fn resolve(policy: &GroupPolicy, settings: &BTreeMap<String, String>) -> GroupRules {
    let mut rules = policy.defaults;
    for (name, value) in settings {
        let valid = set(&mut rules, &DEFAULT_POLICY, name, value);
        debug_assert!(valid.is_ok(), "only valid settings are stored");
    }
    for number in &NUMBERS {
        let value = (number.field)(&mut rules);
        *value = (*value).max(number.of(policy.min)).min(number.of(policy.max));
    }
    rules
}

/// Applies one setting, or says what is wrong with it.
pub(super) fn set(
    rules: &mut GroupRules,
    policy: &GroupPolicy,
    name: &str,
    value: &str,
) -> Result<(), String> {
    let value = value.trim();
    if let Some((_, [usual, other])) = CHOICES.iter().find(|(choice, _)| *choice == name) {
        if !value.eq_ignore_ascii_case(usual) && !value.eq_ignore_ascii_case(other) {
            return Err(format!("{name} must be {usual} or {other}, not {value:?}"));
        }
        let is_usual = value.eq_ignore_ascii_case(usual);
        match name {
            MAY_RENEW => rules.may_renew = is_usual,
            ORDERING => rules.ordered = !is_usual,
            PAUSED => rules.paused = !is_usual,
            FAIR_GRANTS => rules.fair_grants = is_usual,
            _ => {}
        }
        return Ok(());
    }
    match name {
        OFFSET_RESET => rules.start = parse_start(name, value)?,
        DEAD_LETTER_TOPIC if value.is_empty() => rules.copies_dead = false,
        DEAD_LETTER_TOPIC if value.starts_with("__") => return Err(format!("{name} must not begin with __")),
        DEAD_LETTER_TOPIC => {
            check_topic_name(value).map_err(|refusal| format!("{name}: {refusal}"))?;
            rules.copies_dead = true;
        }
        _ => {
            let number = number_named(name)?;
            let (min, max) = (number.of(policy.min), number.of(policy.max));
            let parsed = value.parse().ok().filter(|value| (min..=max).contains(value));
            *(number.field)(rules) =
                parsed.ok_or_else(|| format!("{name} must be from {min} to {max}, not {value:?}"))?;
        }
    }
    Ok(())
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_known = defaults(&DEFAULT_POLICY).any(|(known, _)| known == name);
    if is_known { Ok(()) } else { Err(unknown(name)) }
}

/// Every group setting, with its value for a group that does not set it.
pub fn defaults(policy: &GroupPolicy) -> impl Iterator<Item = (String, String)> {
    let start = match policy.defaults.start {
        None => "latest".into(),
        Some(Start::Earliest(_)) => "earliest".into(),
        Some(Start::AgeMs(ms)) => format!("{BY_DURATION}{}", SignedDuration::from_millis(ms as i64)),
    };
    let numbers = NUMBERS.iter().map(|it| (format!("share.{}", it.name), it.of(policy.defaults).to_string()));
    let numbers =
        numbers.chain(OWN_NUMBERS.iter().map(|it| (it.name.into(), it.of(policy.defaults).to_string())));
    let choices = CHOICES.iter().map(|&(name, [usual, _])| (name.into(), usual.into()));
    numbers.chain(choices).chain([(OFFSET_RESET.into(), start), (DEAD_LETTER_TOPIC.into(), String::new())])
}

/// Reads a value of [`OFFSET_RESET`], given for the setting `name`.
pub fn parse_start(name: &str, value: &str) -> Result<Option<Start>, String> {
    let age_ms = |text: &str| {
        let span = SpanParser::new().parse_span(text).ok()?;
        u64::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_millis()).ok()
    };
    match value.to_ascii_lowercase().as_str() {
        "latest" => Ok(None),
        "earliest" => Ok(Some(Start::Earliest(Done {}))),
        other => other.strip_prefix(BY_DURATION).and_then(age_ms).map(|ms| Some(Start::AgeMs(ms))).ok_or_else(|| {
            format!("{name} must be latest, earliest or an ISO 8601 age such as {BY_DURATION}PT1H, not {value:?}")
        }),
    }
}

/// A member must be able to heartbeat before it times out.
pub fn check_timers(rules: &GroupRules) -> Result<(), String> {
    let GroupRules { heartbeat_ms, session_timeout_ms, .. } = rules;
    if heartbeat_ms >= session_timeout_ms {
        return Err(format!(
            "the heartbeat interval ({heartbeat_ms} ms) must be below the session timeout ({session_timeout_ms} ms)"
        ));
    }
    Ok(())
}

/// A cap that is left at its default rises with the backoff. One that was given must not be below it.
pub(super) fn check_backoff(rules: &GroupRules, settings: &BTreeMap<String, String>) -> Result<(), String> {
    let GroupRules { backoff_ms, backoff_max_ms, .. } = rules;
    if backoff_max_ms < backoff_ms && settings.contains_key(MAX_BACKOFF) {
        let most = DEFAULT_POLICY.max.backoff_max_ms;
        return Err(format!(
            "{MAX_BACKOFF} must be from {BACKOFF} ({backoff_ms}) to {most}, not {backoff_max_ms}"
        ));
    }
    Ok(())
}

fn number_named(name: &str) -> Result<&'static Number, String> {
    let found = NUMBERS.iter().find(|number| name.strip_prefix("share.") == Some(number.name));
    found.or_else(|| OWN_NUMBERS.iter().find(|number| number.name == name)).ok_or_else(|| unknown(name))
}

fn unknown(name: &str) -> String {
    format!("{name:?} is not a supported group setting")
}
