//! KIP-932's three epochs, and the partitions that go with them.
//!
//! A change to a group raises its epoch. The assignment epoch follows once the members' targets are
//! computed, and a member's epoch follows at its next heartbeat. The default assignor gives every
//! member every partition of its topics, so no worker idles while there is work. That takes no
//! computing, and its assignment epoch follows at once.

use std::collections::BTreeMap;

use bailee_proto::{Assignor, GroupId, MemberKey, PartitionId, PartitionRun, PartitionSet, Subscription};

use super::{GroupMachine, assignor};

impl GroupMachine {
    pub fn assignor(&self) -> Assignor {
        self.catalogue.get().policy.assignor()
    }

    pub(super) fn raise_epoch(&mut self, id: GroupId) {
        let follows = self.assignor() == Assignor::All;
        let group = self.groups.get_or_default(id);
        // Epochs are only compared for equality, so wrapping is harmless.
        group.epoch = group.epoch.checked_add(1).unwrap_or(1);
        if follows {
            group.assignment_epoch = group.epoch;
        }
    }

    /// Brings the member to the assignment epoch, and returns that with its partitions. One that
    /// joins does not wait for the assignment interval.
    pub(super) fn reconcile(&mut self, key: &MemberKey, joins: bool, wall_ms: u64) -> (i32, PartitionSet) {
        let Some(group) = self.groups.get(&key.group) else { return Default::default() };
        let mut epoch = group.assignment_epoch;
        let due_ms = group.assigned_wall_ms + u64::from(self.rules(&group.name).assignment_interval_ms);
        if epoch != group.epoch && (joins || due_ms <= wall_ms) {
            epoch = group.epoch;
            self.compute_targets(key.group);
            let group = self.groups.get_or_default(key.group);
            (group.assignment_epoch, group.assigned_wall_ms) = (epoch, wall_ms);
        }
        let member = self.members.get_or_default(key.clone());
        if member.epoch != epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, epoch);
        }
        let (subscription, mut target) = (member.subscription.clone(), member.target.clone());
        let whole = self.whole_topics(&subscription);
        // A target may be older than the subscription, or than a topic's deletion.
        target.runs.retain(|run| whole.runs.binary_search_by_key(&run.topic, |whole| whole.topic).is_ok());
        (epoch, if self.assignor() == Assignor::All { whole } else { target })
    }

    fn whole_topics(&self, subscription: &Subscription) -> PartitionSet {
        let whole = |name| {
            let &topic = self.topic_ids.get(name)?;
            Some(PartitionRun { topic, first: 0, end: self.topics.get(&topic)?.partitions })
        };
        let mut runs: Vec<_> = subscription.topics.iter().filter_map(whole).collect();
        runs.sort_unstable_by_key(|run| run.topic);
        PartitionSet { runs }
    }

    fn compute_targets(&mut self, group: GroupId) {
        let members: Vec<_> = self.members(group).collect();
        // Members that subscribe alike are balanced over all their topics, and others topic by topic.
        let alike = members.windows(2).all(|pair| pair[0].1.subscription == pair[1].1.subscription);
        let mut pools = BTreeMap::<&[String], Vec<usize>>::new();
        for (place, (_, member)) in members.iter().enumerate() {
            let topics = &member.subscription.topics;
            for pool in topics.chunks(if alike { topics.len().max(1) } else { 1 }) {
                pools.entry(pool).or_default().push(place);
            }
        }
        let mut targets = vec![Vec::<PartitionId>::new(); members.len()];
        for (topics, places) in pools {
            let partitions: Vec<_> =
                self.whole_topics(&Subscription { topics: topics.to_vec() }).iter().collect();
            let held: Vec<_> = places.iter().map(|&place| &members[place].1.target).collect();
            for (place, dealt) in places.into_iter().zip(assignor::deal(&partitions, &held)) {
                targets[place].extend(dealt);
            }
        }
        let targets = members.into_iter().zip(targets.into_iter().map(PartitionSet::from_iter));
        let changed = targets.filter(|((_, member), target)| member.target != *target);
        for (key, target) in changed.map(|((key, _), target)| (key.clone(), target)).collect::<Vec<_>>() {
            self.members.get_or_default(key).target = target;
        }
    }
}
