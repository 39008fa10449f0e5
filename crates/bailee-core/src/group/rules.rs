//! The settings of a share group, under Kafka's names.

use std::collections::BTreeMap;

use bailee_proto::{GroupPolicy, GroupRules};

const SECOND: u32 = 1000;
const HOUR: u32 = 3600 * SECOND;

/// The longest lock that any setting allows.
pub const MAX_LOCK_MS: u32 = 12 * HOUR;

const OFFSET_RESET: &str = "share.auto.offset.reset";
const MAY_RENEW: &str = "share.renew.acknowledge.enable";

/// A number that a group sets as `share.NAME`. Brokers set its default as `group.share.NAME`, and
/// its bounds as `group.share.min.NAME` and `group.share.max.NAME`.
pub struct Number {
    pub name: &'static str,
    pub field: fn(&mut GroupRules) -> &mut u32,
}

pub const NUMBERS: [Number; 5] = [
    Number { name: "record.lock.duration.ms", field: |rules| &mut rules.lock_ms },
    Number { name: "delivery.count.limit", field: |rules| &mut rules.delivery_limit },
    Number { name: "partition.max.record.locks", field: |rules| &mut rules.max_locks },
    Number { name: "session.timeout.ms", field: |rules| &mut rules.session_timeout_ms },
    Number { name: "heartbeat.interval.ms", field: |rules| &mut rules.heartbeat_ms },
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
        start_at_earliest: false,
    };
    GroupPolicy {
        defaults,
        min: GroupRules {
            lock_ms: SECOND,
            delivery_limit: 2,
            max_locks: 100,
            session_timeout_ms: SECOND,
            heartbeat_ms: 100,
            ..defaults
        },
        max: GroupRules {
            lock_ms: MAX_LOCK_MS,
            delivery_limit: 1000,
            max_locks: 100_000,
            session_timeout_ms: HOUR,
            heartbeat_ms: 60 * SECOND,
            ..defaults
        },
        max_members: 10_000,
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
    let choose = |no: &str, yes: &str| {
        if value.eq_ignore_ascii_case(no) || value.eq_ignore_ascii_case(yes) {
            return Ok(value.eq_ignore_ascii_case(yes));
        }
        Err(format!("{name} must be {no} or {yes}, not {value:?}"))
    };
    match name {
        OFFSET_RESET => rules.start_at_earliest = choose("latest", "earliest")?,
        MAY_RENEW => rules.may_renew = choose("false", "true")?,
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
    if [OFFSET_RESET, MAY_RENEW].contains(&name) { Ok(()) } else { number_named(name).map(drop) }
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

fn number_named(name: &str) -> Result<&'static Number, String> {
    let found = NUMBERS.iter().find(|number| name.strip_prefix("share.") == Some(number.name));
    found.ok_or_else(|| format!("{name:?} is not a supported group setting"))
}
