//! Stored settings. A group's are checked here and reach the share coordinators as rules. Those of
//! topics and of the cluster mean nothing to `apply`, so the broker checks and reads them.

use std::collections::BTreeMap;

use bailee_proto::{
    AlterCluster, AlterGroup, AlterTopic, GroupId, GroupPolicy, GroupRules, Posted, Reason, Refusal,
    SetRules, SettingChange, SettingsRow,
};

use super::membership::MAX_GROUPS;
use super::{GroupMachine, check_group_name, rules};

impl GroupMachine {
    pub fn group_policy(&self) -> &GroupPolicy {
        &self.catalogue.get().policy
    }

    /// The broker settings that were changed while the cluster ran.
    pub fn cluster_settings(&self) -> &BTreeMap<String, String> {
        &self.cluster_settings.get().settings
    }

    /// The settings that were given for a group, which need not exist.
    pub fn group_settings(&self, group: &str) -> Option<&BTreeMap<String, String>> {
        self.group_settings.get(group).map(|row| &row.settings)
    }

    pub fn groups_with_settings(&self) -> impl Iterator<Item = &String> {
        self.group_settings.iter().map(|(name, _)| name)
    }

    /// The rules in force for a group, which need not exist.
    pub fn rules(&self, group: &str) -> GroupRules {
        let policy = &self.catalogue.get().policy;
        self.group_settings.get(group).map_or(policy.defaults, |row| rules::resolve(policy, &row.settings))
    }

    /// The settings that the group would have after [`AlterGroup`].
    pub fn altered_settings(&self, alter: &AlterGroup) -> Result<BTreeMap<String, String>, Refusal> {
        check_group_name(&alter.group)?;
        let stored = self.group_settings.get(&alter.group);
        if stored.is_none() && self.group_settings.len() >= MAX_GROUPS {
            return Err(
                Reason::LimitReached.because(format!("at most {MAX_GROUPS} groups may have settings"))
            );
        }
        let policy = &self.catalogue.get().policy;
        let invalid = |message| Reason::InvalidSetting.because(message);
        let mut settings = stored.map(|row| row.settings.clone()).unwrap_or_default();
        for change in &alter.changes {
            rules::check_name(&change.name).map_err(invalid)?;
            if let Some(value) = &change.value {
                rules::set(&mut GroupRules::default(), policy, &change.name, value).map_err(invalid)?;
            }
        }
        apply_changes(&mut settings, &alter.changes);
        let resolved = rules::resolve(policy, &settings);
        rules::check_timers(&resolved).and(rules::check_backoff(&resolved, &settings)).map_err(invalid)?;
        Ok(settings)
    }

    pub(super) fn alter_group(&mut self, alter: &AlterGroup) -> Result<Posted, Refusal> {
        let settings = self.altered_settings(alter)?;
        if settings.is_empty() {
            self.group_settings.remove(&alter.group);
        } else {
            self.group_settings.insert(alter.group.clone(), SettingsRow { settings });
        }
        Ok(self.group_ids.get(&alter.group).copied().map(|id| self.post_rules(id)).unwrap_or_default())
    }

    pub(super) fn alter_topic(&mut self, alter: &AlterTopic) -> Result<Posted, Refusal> {
        self.topic(alter.topic)?;
        apply_changes(&mut self.topics.get_or_default(alter.topic).settings, &alter.changes);
        Ok(Posted::default())
    }

    pub(super) fn alter_cluster(&mut self, alter: &AlterCluster) -> Posted {
        apply_changes(&mut self.cluster_settings.get_mut().settings, &alter.changes);
        Posted::default()
    }

    pub(super) fn post_rules(&mut self, id: GroupId) -> Posted {
        let Some(group) = self.groups.get(&id) else { return Posted::default() };
        let coordinators = self.coordinators_of(group.topics.iter().copied());
        self.outbox.post_to_each(coordinators, SetRules { group: id, rules: self.rules(&group.name) })
    }
}

fn apply_changes(settings: &mut BTreeMap<String, String>, changes: &[SettingChange]) {
    for SettingChange { name, value } in changes {
        match value {
            Some(value) => settings.insert(name.clone(), value.trim().to_owned()),
            None => settings.remove(name),
        };
    }
}
