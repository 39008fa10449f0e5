//! Broker settings. Those that Kafka has keep its names, and ours start with `bailee.`.

use std::ops::RangeInclusive;
use std::time::Duration;

use bailee_cluster::LogPolicy;
use bailee_core::group::rules::{self, DEFAULT_POLICY, NUMBERS};
use bailee_proto::{GroupPolicy, GroupRules};

/// The most that `message.max.bytes` may allow.
pub(crate) const LARGEST_BATCH_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub auto_create_topics: bool,
    pub default_partitions: u32,
    pub max_batch_bytes: usize,
    pub max_request_bytes: usize,
    pub group_policy: GroupPolicy,
    pub log: LogPolicy,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auto_create_topics: true,
            default_partitions: 1,
            max_batch_bytes: 1_048_588,
            max_request_bytes: 100 << 20,
            group_policy: DEFAULT_POLICY,
            log: LogPolicy::default(),
        }
    }
}

struct Number {
    name: &'static str,
    allowed: RangeInclusive<u64>,
    set: fn(&mut Settings, u64),
}

const AUTO_CREATE_TOPICS: &str = "auto.create.topics.enable";
const DAY_MS: u64 = 24 * 3600 * 1000;

const NUMBER_SETTINGS: [Number; 7] = [
    Number {
        name: "num.partitions",
        allowed: 1..=10_000,
        set: |all, count| all.default_partitions = count as u32,
    },
    Number {
        name: "message.max.bytes",
        allowed: 1..=LARGEST_BATCH_BYTES,
        set: |all, bytes| all.max_batch_bytes = bytes as usize,
    },
    Number {
        name: "socket.request.max.bytes",
        allowed: 1024..=i32::MAX as u64,
        set: |all, bytes| all.max_request_bytes = bytes as usize,
    },
    Number {
        name: "group.share.max.size",
        allowed: 1..=DEFAULT_POLICY.max_members as u64,
        set: |all, members| all.group_policy.max_members = members as u32,
    },
    Number {
        name: "bailee.checkpoint.interval.ms",
        allowed: 10..=60_000,
        set: |all, ms| all.log.checkpoint_interval = Duration::from_millis(ms),
    },
    Number {
        name: "bailee.log.keep.ms",
        allowed: 0..=DAY_MS,
        set: |all, ms| all.log.keep_for = Duration::from_millis(ms),
    },
    Number {
        name: "bailee.log.keep.bytes",
        allowed: 0..=1 << 40,
        set: |all, bytes| all.log.keep_bytes = bytes,
    },
];

type PolicyPart = fn(&mut GroupPolicy) -> &mut GroupRules;

/// Each of a group's numbers has a broker setting with each of these prefixes.
const POLICY_PARTS: [(&str, PolicyPart); 3] = [
    ("group.share.", |policy| &mut policy.defaults),
    ("group.share.min.", |policy| &mut policy.min),
    ("group.share.max.", |policy| &mut policy.max),
];

impl Settings {
    pub fn names() -> impl Iterator<Item = String> {
        let of_groups = POLICY_PARTS
            .iter()
            .flat_map(|(prefix, _)| NUMBERS.iter().map(move |number| format!("{prefix}{}", number.name)));
        NUMBER_SETTINGS
            .iter()
            .map(|number| number.name)
            .chain([AUTO_CREATE_TOPICS])
            .map(String::from)
            .chain(of_groups)
    }

    /// Applies one setting, or says what is wrong with it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if name == AUTO_CREATE_TOPICS {
            let parsed = value.to_ascii_lowercase().parse();
            self.auto_create_topics =
                parsed.map_err(|_| format!("{name} must be true or false, not {value:?}"))?;
            return Ok(());
        }
        if let Some(number) = NUMBER_SETTINGS.iter().find(|number| number.name == name) {
            (number.set)(self, parse_number(name, value, number.allowed.clone())?);
            return Ok(());
        }
        for (prefix, part) in POLICY_PARTS {
            if let Some(number) = NUMBERS.iter().find(|number| name.strip_prefix(prefix) == Some(number.name))
            {
                let allowed = number.of(DEFAULT_POLICY.min).into()..=number.of(DEFAULT_POLICY.max).into();
                *(number.field)(part(&mut self.group_policy)) = parse_number(name, value, allowed)? as u32;
                return Ok(());
            }
        }
        Err(format!("{name:?} is not a supported setting"))
    }

    /// Checks the settings against each other.
    pub fn check(&self) -> Result<(), String> {
        let GroupPolicy { defaults, min, max, .. } = self.group_policy;
        for number in &NUMBERS {
            let (name, value, min, max) = (number.name, number.of(defaults), number.of(min), number.of(max));
            if !(min..=max).contains(&value) {
                return Err(format!(
                    "group.share.{name} ({value}) must be from group.share.min.{name} ({min}) to group.share.max.{name} ({max})"
                ));
            }
        }
        rules::check_timers(&defaults)
    }
}

pub(crate) fn parse_number(name: &str, value: &str, allowed: RangeInclusive<u64>) -> Result<u64, String> {
    let number = value.trim().parse().ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| {
        format!("{name} must be a whole number from {} to {}, not {value:?}", allowed.start(), allowed.end())
    })
}
