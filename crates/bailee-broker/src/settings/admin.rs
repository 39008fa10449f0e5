//! Describing and changing the settings of topics, groups and the cluster.

use bailee_core::GroupMachine;
use bailee_core::group::rules::{self, DEFAULT_POLICY};
use bailee_proto::{AlterCluster, AlterGroup, AlterTopic, Reason, Refusal, SettingChange};

use super::table::{self, Setting};
use super::{Layers, Settings, Values, policy_numbers};
use crate::{Broker, TopicRef};

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a str),
    /// Which need not exist.
    Group(&'a str),
    /// The broker settings that were changed for all nodes.
    Cluster,
    /// This one.
    Node,
}

pub struct Described {
    pub name: String,
    pub read_only: bool,
    /// From every layer that has one. The first is in force.
    pub values: Vec<Value>,
}

pub struct Value {
    pub source: Source,
    /// The setting's name in that layer.
    pub name: String,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Topic,
    Group,
    Cluster,
    Node,
    Default,
}

impl Broker {
    /// As of the last [`Broker::catch_up`], or later.
    pub fn describe_settings(&self, resource: Resource) -> Result<Vec<Described>, Refusal> {
        self.node.catalogue(|catalogue| match resource {
            Resource::Topic(name) => {
                Ok(describe_topic(self.layers(catalogue, Some(TopicRef::Name(name).find(catalogue)?.1))))
            }
            Resource::Group(name) => bailee_core::group::check_group_name(name)
                .map(|()| self.describe_group_settings(catalogue, name)),
            Resource::Cluster => {
                let layers = Layers { node: &Values::new(), ..self.layers(catalogue, None) };
                let changed = table::ALL.iter().filter(|setting| layers.given(setting).next().is_some());
                Ok(changed.map(|setting| describe(layers, setting, setting.name)).collect())
            }
            Resource::Node => Ok(describe_node(self.layers(catalogue, None))),
        })
    }

    /// What a new topic with these settings would be described as.
    pub(crate) fn describe_new_topic(&self, settings: &Values) -> Vec<Described> {
        self.node.catalogue(|catalogue| {
            describe_topic(Layers { topic: Some(settings), ..self.layers(catalogue, None) })
        })
    }

    pub fn groups_with_settings(&self) -> Vec<String> {
        self.node.catalogue(|catalogue| catalogue.groups_with_settings().cloned().collect())
    }

    /// Makes all of the changes, or none.
    pub async fn alter_settings(
        &self,
        resource: Resource<'_>,
        changes: Vec<SettingChange>,
        validate_only: bool,
    ) -> Result<(), Refusal> {
        self.catch_up().await?;
        match resource {
            Resource::Topic(name) => {
                let topic = self.node.catalogue(|catalogue| catalogue.topic_id(name))?;
                changes.iter().try_for_each(|it| self.check_topic_setting(&it.name, it.value.as_deref()))?;
                self.change_unless(validate_only, AlterTopic { topic, changes }).await
            }
            Resource::Group(name) => {
                let alter = AlterGroup { group: name.to_owned(), changes };
                self.node.catalogue(|catalogue| catalogue.altered_settings(&alter))?;
                self.change_unless(validate_only, alter).await
            }
            Resource::Cluster => {
                changes.iter().try_for_each(|it| self.check_live_setting(&it.name, it.value.as_deref()))?;
                self.change_unless(validate_only, AlterCluster { changes }).await
            }
            Resource::Node => Err(Reason::InvalidRequest.because(
                "broker settings change for all nodes at once: leave the broker's id out (--entity-default)",
            )),
        }?;
        // So that this node, at least, acts on it from the next request.
        self.catch_up().await
    }

    /// Without a value, checks only the name.
    pub(crate) fn check_topic_setting(&self, name: &str, value: Option<&str>) -> Result<(), Refusal> {
        let setting = table::ALL.iter().find(|setting| setting.topic_name == Some(name));
        let unknown = || Reason::InvalidSetting.because(format!("{name:?} is not a supported topic setting"));
        self.check_value(setting.ok_or_else(unknown)?, name, value)
    }

    /// As in Kafka, a bad broker setting is a bad request.
    fn check_live_setting(&self, name: &str, value: Option<&str>) -> Result<(), Refusal> {
        match table::ALL.iter().find(|setting| setting.name == name && setting.live) {
            Some(setting) => self
                .check_value(setting, name, value)
                .map_err(|refusal| Reason::InvalidRequest.because(refusal.message)),
            None if Settings::names().any(|known| known == name) => {
                Err(Reason::InvalidRequest.because(format!("{name} can only be set when a node starts")))
            }
            None => {
                Err(Reason::InvalidRequest.because(format!("{name:?} is not a supported broker setting")))
            }
        }
    }

    fn check_value(&self, setting: &Setting, name: &str, value: Option<&str>) -> Result<(), Refusal> {
        let checked = value.map_or(Ok(()), |value| setting.check(name, value, self.node.replication()));
        checked.map_err(|problem| Reason::InvalidSetting.because(problem))
    }

    fn describe_group_settings(&self, catalogue: &GroupMachine, group: &str) -> Vec<Described> {
        let own = catalogue.group_settings(group);
        let describe = |((name, default), (_, built_in)): ((String, String), (_, String))| {
            let given = own.and_then(|own| own.get(&name)).map(|text| value(Source::Group, &name, text));
            let source = if default == built_in { Source::Default } else { Source::Node };
            let values = given.into_iter().chain([value(source, &name, &default)]).collect();
            Described { name, read_only: false, values }
        };
        rules::defaults(catalogue.group_policy())
            .zip(rules::defaults(&DEFAULT_POLICY))
            .map(describe)
            .collect()
    }
}

fn describe_topic(layers: Layers) -> Vec<Described> {
    let describe = |setting: &Setting| {
        let mut described = describe(layers, setting, setting.topic_name?);
        if setting.name == table::RETENTION_MS.name && described.values.is_empty() {
            described.values.push(match layers.retention_ms() {
                Some(ms) => value(Source::Node, setting.name, &ms.to_string()),
                None => {
                    let default = &table::DEFAULT_RETENTION_MS;
                    value(Source::Default, default.name, layers.text(default))
                }
            });
        }
        Some(described)
    };
    table::ALL.iter().filter_map(describe).collect()
}

fn describe_node(layers: Layers) -> Vec<Described> {
    let of_groups = policy_numbers().map(|(name, part, number)| {
        let given = layers.node.get(&name).map(|text| value(Source::Node, &name, text));
        let default = number.of(*part(&mut { DEFAULT_POLICY })).to_string();
        let values = given.into_iter().chain([value(Source::Default, &name, &default)]).collect();
        Described { name, read_only: true, values }
    });
    table::ALL.iter().map(|setting| describe(layers, setting, setting.name)).chain(of_groups).collect()
}

fn describe(layers: Layers, setting: &Setting, name: &str) -> Described {
    let given = layers.given(setting).map(|(source, name, text)| value(source, name, text));
    let default = setting.default.map(|text| value(Source::Default, setting.name, text));
    Described { name: name.to_owned(), read_only: !setting.live, values: given.chain(default).collect() }
}

fn value(source: Source, name: &str, text: &str) -> Value {
    Value { source, name: name.to_owned(), text: text.to_owned() }
}
