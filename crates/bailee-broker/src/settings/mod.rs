//! Settings, and which of their layers is in force: the topic's, the cluster's, the node's, or the default.

mod admin;
pub(crate) mod table;

use std::collections::BTreeMap;
use std::time::Duration;

use bailee_cluster::LogPolicy;
use bailee_core::GroupMachine;
use bailee_core::group::rules::{self, DEFAULT_POLICY, NUMBERS, Number};
use bailee_proto::{Assignor, GroupPolicy, GroupRules, TopicRow};

pub use self::admin::{Described, Resource, Source, Value};
use self::table::{Setting, parse_number};
use crate::Broker;

type Values = BTreeMap<String, String>;
type PolicyPart = fn(&mut GroupPolicy) -> &mut GroupRules;

/// Each of a group's numbers has a broker setting with each of these prefixes.
const POLICY_PARTS: [(&str, PolicyPart); 3] = [
    ("group.share.", |policy| &mut policy.defaults),
    ("group.share.min.", |policy| &mut policy.min),
    ("group.share.max.", |policy| &mut policy.max),
];

/// What a node was started with.
#[derive(Clone, Debug)]
pub struct Settings {
    given: Values,
    pub group_policy: GroupPolicy,
}

/// The layers that apply to something. Each holds only values that were checked.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    topic: Option<&'a Values>,
    cluster: Option<&'a Values>,
    node: &'a Values,
}

impl Default for Settings {
    fn default() -> Self {
        Self { given: Values::new(), group_policy: DEFAULT_POLICY }
    }
}

impl Settings {
    pub fn names() -> impl Iterator<Item = String> {
        table::ALL.iter().map(|setting| setting.name.into()).chain(policy_numbers().map(|(name, ..)| name))
    }

    /// Applies one setting, or says what is wrong with it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if let Some((_, part, number)) = policy_numbers().find(|(known, ..)| known == name) {
            let allowed = number.of(DEFAULT_POLICY.min).into()..=number.of(DEFAULT_POLICY.max).into();
            *(number.field)(part(&mut self.group_policy)) = parse_number(name, value, allowed)? as u32;
        } else {
            let setting = table::ALL.iter().find(|setting| setting.name == name);
            setting.ok_or_else(|| format!("{name:?} is not a supported setting"))?.check(
                name,
                value,
                u32::MAX,
            )?;
        }
        self.given.insert(name.to_owned(), value.trim().to_owned());

        let layers = Layers { topic: None, cluster: None, node: &self.given };
        let assignor = Assignor::from_str_name(&layers.text(&table::ASSIGNOR).to_uppercase());
        self.group_policy.assignor = assignor.unwrap_or_default().into();
        self.group_policy.max_members = layers.amount(&table::MAX_MEMBERS) as u32;
        self.group_policy.defaults.start = rules::parse_start(name, layers.text(&table::OFFSET_RESET))?;
        Ok(())
    }

    /// Checks the settings against each other, and against a cluster that keeps so many `copies`.
    pub fn check(&self, copies: u32) -> Result<(), String> {
        for setting in table::ALL {
            self.given
                .get(setting.name)
                .map_or(Ok(()), |value| setting.check(setting.name, value, copies))?;
        }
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

    pub fn log_policy(&self) -> LogPolicy {
        let layers = self.layers();
        LogPolicy {
            checkpoint_interval: layers.duration(&table::CHECKPOINT_MS),
            keep_for: layers.duration(&table::LOG_KEEP_MS),
            keep_bytes: layers.amount(&table::LOG_KEEP_BYTES),
        }
    }

    pub fn max_request_bytes(&self) -> usize {
        self.layers().amount(&table::MAX_REQUEST_BYTES) as usize
    }

    pub fn max_connections(&self) -> usize {
        self.layers().amount(&table::MAX_CONNECTIONS) as usize
    }

    /// For the settings that cannot change while the node runs.
    pub(crate) fn layers(&self) -> Layers<'_> {
        Layers { topic: None, cluster: None, node: &self.given }
    }
}

impl Broker {
    pub(crate) fn layers<'a>(
        &'a self,
        catalogue: &'a GroupMachine,
        topic: Option<&'a TopicRow>,
    ) -> Layers<'a> {
        let (topic, cluster) = (topic.map(|topic| &topic.settings), Some(catalogue.cluster_settings()));
        Layers { topic, cluster, node: &self.settings.given }
    }
}

impl<'a> Layers<'a> {
    /// The values that were given, with their names. The first is in force.
    fn given(self, setting: &Setting) -> impl Iterator<Item = (Source, &'static str, &'a str)> + use<'a> {
        let layers = [
            (Source::Topic, setting.topic_name.zip(self.topic)),
            (Source::Cluster, Some(setting.name).zip(self.cluster)),
            (Source::Node, Some((setting.name, self.node))),
        ];
        layers.into_iter().filter_map(|(source, layer)| {
            let (name, values) = layer?;
            Some((source, name, values.get(name)?.as_str()))
        })
    }

    pub fn text(self, setting: &Setting) -> &'a str {
        self.given(setting).next().map(|(_, _, value)| value).or(setting.default).unwrap_or_default()
    }

    pub fn flag(self, setting: &Setting) -> bool {
        self.text(setting).eq_ignore_ascii_case("true")
    }

    /// None if the setting has no value.
    pub fn number(self, setting: &Setting) -> Option<i64> {
        self.text(setting).parse().ok()
    }

    /// None if the setting has no value, or says that there is no limit.
    pub fn limit(self, setting: &Setting) -> Option<u64> {
        self.number(setting)?.try_into().ok()
    }

    pub fn amount(self, setting: &Setting) -> u64 {
        self.limit(setting).unwrap_or(0)
    }

    pub fn duration(self, setting: &Setting) -> Duration {
        Duration::from_millis(self.amount(setting))
    }

    /// The limit of time that was set on purpose, if any: negative for none. The finest unit wins.
    pub fn retention_ms(self) -> Option<i64> {
        let units = [
            (&table::RETENTION_MS, 1),
            (&table::RETENTION_MINUTES, 60_000),
            (&table::RETENTION_HOURS, 3_600_000),
        ];
        units.into_iter().find_map(|(setting, ms)| Some(self.number(setting)?.saturating_mul(ms).max(-1)))
    }
}

fn policy_numbers() -> impl Iterator<Item = (String, PolicyPart, &'static Number)> {
    let of_part =
        |(prefix, part)| NUMBERS.iter().map(move |number| (format!("{prefix}{}", number.name), part, number));
    POLICY_PARTS.into_iter().flat_map(of_part)
}
