//! Changing a group's settings, and telling the share coordinators.

use std::collections::BTreeMap;

use bailee_proto::{AlterGroup, GroupId, GroupRules, Posted, Reason, Refusal, SetRules, SettingsRow};

use super::membership::{MAX_GROUPS, check_group_name};
use super::{GroupMachine, rules};

impl GroupMachine {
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
            settings.remove(&change.name);
            if let Some(value) = &change.value {
                rules::set(&mut GroupRules::default(), policy, &change.name, value).map_err(invalid)?;
                settings.insert(change.name.clone(), value.trim().to_owned());
            }
        }
        rules::check_timers(&rules::resolve(policy, &settings)).map_err(invalid)?;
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

    pub(super) fn post_rules(&mut self, id: GroupId) -> Posted {
        let Some(group) = self.groups.get(&id) else { return Posted::default() };
        let coordinators = self.coordinators_of(group.topics.iter().copied());
        self.outbox.post_to_each(coordinators, SetRules { group: id, rules: self.rules(&group.name) })
    }
}
