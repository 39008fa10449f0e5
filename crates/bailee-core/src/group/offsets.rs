//! Where a group stands on its topics: starting it, resetting it, and forgetting it.

use std::collections::{BTreeMap, BTreeSet};

use bailee_proto::{
    CoordinatorId, DeleteOffsets, DropGroup, DropWindows, GroupId, OpenWindows, Posted, Reason, Refusal,
    ResetOffsets, ResetWindows, TopicId,
};

use super::{GroupMachine, check_group_name, coordinator_of};

impl GroupMachine {
    /// The group, if an operator may change its offsets or delete it.
    pub fn idle_group(&self, name: &str) -> Result<GroupId, Refusal> {
        check_group_name(name).map_err(|refusal| Reason::InvalidGroupName.because(refusal.message))?;
        let (id, _) = self.group(name)?;
        if self.members(id).next().is_some() {
            return Err(
                Reason::GroupNotEmpty.because(format!("share group {name:?} has members; stop them first"))
            );
        }
        Ok(id)
    }

    /// Does nothing if the group has already started on the topic.
    pub(super) fn start_on(&mut self, id: GroupId, topic: TopicId) {
        if self.groups.get(&id).is_some_and(|group| group.started.binary_search(&topic).is_err()) {
            self.open_windows(id, topic);
        }
    }

    /// Starts the groups that subscribed before the topic, or its latest partitions, existed.
    pub(super) fn start_on_new_partitions(&mut self, topic_name: &str, topic: TopicId) {
        for group in self.groups_where(|id, group| {
            group.started.binary_search(&topic).is_ok()
                || self.subscribers.contains_key(&(id, topic_name.to_owned()))
        }) {
            self.open_windows(group, topic);
            self.raise_epoch(group);
        }
    }

    pub(super) fn forget_topic_in_groups(&mut self, topic: TopicId) {
        for group in self.groups_where(|_, group| group.topics.binary_search(&topic).is_ok()) {
            self.forget_topic(group, topic);
        }
    }

    /// Passes over partitions that do not exist.
    pub(super) fn reset_offsets(&mut self, reset: ResetOffsets) -> Result<Posted, Refusal> {
        if self.idle_group(&reset.group).is_err_and(|refusal| refusal.reason() == Reason::UnknownGroup) {
            self.ensure_group(&reset.group)?;
        }
        let (group, rules) = (self.idle_group(&reset.group)?, self.rules(&reset.group));
        let mut letters = BTreeMap::<CoordinatorId, Vec<_>>::new();
        for start in reset.starts {
            let topic = self.topics.get(&start.partition.topic);
            if let Some(to) = topic.and_then(|topic| coordinator_of(topic, start.partition.index)) {
                insert_sorted(&mut self.groups.get_or_default(group).topics, start.partition.topic);
                letters.entry(to).or_default().push(start);
            }
        }
        let receivers = letters.keys().copied().collect();
        for (to, starts) in letters {
            self.outbox.post(to, ResetWindows { group, rules, starts });
        }
        let posted = self.outbox.posted(receivers);
        self.groups.get_or_default(group).version = posted.version;
        self.raise_epoch(group);
        Ok(posted)
    }

    pub(super) fn delete_offsets(&mut self, delete: &DeleteOffsets) -> Result<Posted, Refusal> {
        let group = self.idle_group(&delete.group)?;
        for &topic in &delete.topics {
            self.forget_topic(group, topic);
            self.outbox.post_to_each(self.coordinators_of([topic]), DropWindows { group, topic });
        }
        Ok(self.outbox.posted(self.coordinators_of(delete.topics.iter().copied())))
    }

    /// As in Kafka, the group's settings remain.
    pub(super) fn delete_group(&mut self, name: &str) -> Result<Posted, Refusal> {
        let group = self.idle_group(name)?;
        self.groups.remove(&group);
        self.group_ids.remove(name);
        for key in self.sessions(group).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.sessions.remove(&key);
        }
        Ok(self.outbox.post_to_each(self.share_coordinators(), DropGroup { group }))
    }

    fn open_windows(&mut self, id: GroupId, topic: TopicId) {
        let Some(group) = self.groups.get(&id) else { return };
        let open = OpenWindows { group: id, rules: self.rules(&group.name), topic };
        let version = self.outbox.post_to_each(self.coordinators_of([topic]), open).version;
        let group = self.groups.get_or_default(id);
        insert_sorted(&mut group.topics, topic);
        insert_sorted(&mut group.started, topic);
        group.version = version;
    }

    fn forget_topic(&mut self, id: GroupId, topic: TopicId) {
        let group = self.groups.get_or_default(id);
        group.topics.retain(|&other| other != topic);
        group.started.retain(|&other| other != topic);
        self.raise_epoch(id);
    }

    fn share_coordinators(&self) -> BTreeSet<CoordinatorId> {
        (1..=self.catalogue.get().share_coordinators).map(|id| CoordinatorId { id }).collect()
    }
}

fn insert_sorted(topics: &mut Vec<TopicId>, topic: TopicId) {
    if let Err(place) = topics.binary_search(&topic) {
        topics.insert(place, topic);
    }
}
