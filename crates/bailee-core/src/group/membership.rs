//! Who is in each share group. Leaving or timing out releases no lock.

use std::collections::btree_map::Entry;

use bailee_proto::{
    GroupId, GroupRow, Heartbeat, MemberKey, MemberRow, PartitionSet, Posted, Reason, Refusal, Standing,
    Subscription,
};

use super::rules::OFFSET_RESET;
use super::{GroupMachine, check_heartbeat};

pub(super) const MAX_GROUPS: usize = 100_000;
pub(super) const JOIN: i32 = 0;
pub(super) const LEAVE: i32 = -1;

impl GroupMachine {
    pub fn groups(&self) -> impl Iterator<Item = (&GroupId, &GroupRow)> {
        self.groups.iter()
    }

    pub fn group(&self, name: &str) -> Result<(GroupId, &GroupRow), Refusal> {
        let found = self.group_ids.get(name).and_then(|&id| Some((id, self.groups.get(&id)?)));
        found.ok_or_else(|| Reason::UnknownGroup.because(format!("share group {name:?} does not exist")))
    }

    pub fn group_by_id(&self, id: GroupId) -> Option<&GroupRow> {
        self.groups.get(&id)
    }

    pub fn members(&self, group: GroupId) -> impl Iterator<Item = (&MemberKey, &MemberRow)> {
        self.members
            .range(MemberKey { group, member: String::new() }..)
            .take_while(move |(key, _)| key.group == group)
    }

    pub fn is_member(&self, key: &MemberKey) -> bool {
        self.members.get(key).is_some()
    }

    /// The answer to a heartbeat that would change nothing, and so need not be logged.
    pub fn steady_heartbeat(&self, heartbeat: &Heartbeat) -> Option<Standing> {
        let (id, group) = self.group(&heartbeat.group).ok()?;
        let member = self.members.get(&MemberKey { group: id, member: heartbeat.member.clone() })?;
        let steady = heartbeat.epoch == member.epoch
            && [group.epoch, group.assignment_epoch] == [member.epoch; 2]
            && heartbeat.subscription.is_none()
            && (heartbeat.rack.is_none() || heartbeat.rack == member.rack);
        steady.then(|| self.standing(&heartbeat.group, member.epoch, None))
    }

    pub(super) fn heartbeat(&mut self, heartbeat: Heartbeat, wall_ms: u64) -> Result<Standing, Refusal> {
        check_heartbeat(&heartbeat)?;
        let name = &heartbeat.group;
        if heartbeat.epoch == JOIN {
            let is_new = !self.group_ids.contains_key(name);
            self.ensure_group(name)?;
            if is_new && heartbeat.from_earliest {
                let settings = &mut self.group_settings.get_or_default(name.clone()).settings;
                settings.entry(OFFSET_RESET.into()).or_insert_with(|| "earliest".into());
            }
        }
        let key = MemberKey { group: self.group(name)?.0, member: heartbeat.member.clone() };
        let mut member = self.check_member(&key, heartbeat.epoch)?;
        // A member on its previous epoch missed an answer, which may have had its assignment.
        let wants_assignment = heartbeat.subscription.is_some() || heartbeat.epoch != member.epoch;
        if heartbeat.epoch == LEAVE {
            self.remove_member(&key, wall_ms);
            return Ok(self.standing(name, LEAVE, None));
        }

        if let Some(subscription) = heartbeat.subscription.map(normalised)
            && subscription != member.subscription
        {
            self.unsubscribe(key.group, &member.subscription);
            self.subscribe(key.group, &subscription);
            member.subscription = subscription;
        }
        let Heartbeat { rack, client_id, client_host, .. } = heartbeat;
        self.members
            .insert(key.clone(), MemberRow { rack: rack.or(member.rack), client_id, client_host, ..member });
        let (epoch, assignment) = self.reconcile(&key, heartbeat.epoch == JOIN, wall_ms);
        let former = std::mem::replace(&mut self.members.get_or_default(key).assignment, assignment.clone());
        let news = (wants_assignment || assignment != former).then_some(assignment);
        Ok(self.standing(name, epoch, news))
    }

    pub(super) fn remove_member(&mut self, key: &MemberKey, wall_ms: u64) {
        let Some(member) = self.members.remove(key) else { return };
        self.unsubscribe(key.group, &member.subscription);
        if let Some(session) = self.sessions.get_mut(key) {
            session.since_wall_ms = wall_ms;
        }
        self.raise_epoch(key.group);
    }

    pub(super) fn count_subscribers(&mut self) {
        self.subscribers.clear();
        for (key, member) in self.members.iter() {
            for topic in &member.subscription.topics {
                *self.subscribers.entry((key.group, topic.clone())).or_default() += 1;
            }
        }
    }

    pub(super) fn ensure_group(&mut self, name: &str) -> Result<(), Refusal> {
        if !self.group_ids.contains_key(name) {
            if self.groups.len() >= MAX_GROUPS {
                return Err(
                    Reason::LimitReached.because(format!("a cluster holds at most {MAX_GROUPS} groups"))
                );
            }
            let id = GroupId { id: self.new_id() };
            self.group_ids.insert(name.to_owned(), id);
            self.groups.insert(
                id,
                GroupRow { name: name.to_owned(), epoch: 1, assignment_epoch: 1, ..GroupRow::default() },
            );
        }
        Ok(())
    }

    /// The member as it stands, or a blank one if it may join.
    fn check_member(&self, key: &MemberKey, epoch: i32) -> Result<MemberRow, Refusal> {
        let max_members = self.catalogue.get().policy.max_members;
        match self.members.get(key) {
            Some(member) if [JOIN, LEAVE, member.epoch, member.previous_epoch].contains(&epoch) => {
                Ok(member.clone())
            }
            Some(member) => Err(Reason::FencedMemberEpoch.because(format!(
                "the member sent epoch {epoch}, but is at {}; it must rejoin",
                member.epoch
            ))),
            None if epoch != JOIN => Err(Reason::UnknownMember.because("the member is not in the group")),
            None if self.has_at_least(key.group, max_members as usize) => {
                Err(Reason::GroupFull.because(format!("the group has its limit of {max_members} members")))
            }
            None => Ok(MemberRow::default()),
        }
    }

    fn has_at_least(&self, group: GroupId, members: usize) -> bool {
        // The first test spares nearly every join a count of its group.
        self.members.len() >= members && self.members(group).count() >= members
    }

    fn subscribe(&mut self, group: GroupId, subscription: &Subscription) {
        for topic in &subscription.topics {
            *self.subscribers.entry((group, topic.clone())).or_default() += 1;
            if let Some(&id) = self.topic_ids.get(topic) {
                self.start_on(group, id);
            }
        }
        self.raise_epoch(group);
    }

    fn unsubscribe(&mut self, group: GroupId, subscription: &Subscription) {
        for topic in &subscription.topics {
            if let Entry::Occupied(mut count) = self.subscribers.entry((group, topic.clone())) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }

    pub(super) fn groups_where(&self, chosen: impl Fn(GroupId, &GroupRow) -> bool) -> Vec<GroupId> {
        self.groups.iter().filter(|&(&id, group)| chosen(id, group)).map(|(&id, _)| id).collect()
    }

    fn standing(&self, name: &str, epoch: i32, assignment: Option<PartitionSet>) -> Standing {
        let posted = self.group(name).ok().zip(assignment.as_ref()).map_or_else(
            Posted::default,
            |((_, group), assignment)| {
                let coordinators = self.coordinators_of(assignment.by_topic().map(|(topic, _)| topic));
                Posted { version: group.version, coordinators: coordinators.into_iter().collect() }
            },
        );
        Standing { epoch, heartbeat_ms: self.rules(name).heartbeat_ms, assignment, posted }
    }
}

fn normalised(mut subscription: Subscription) -> Subscription {
    subscription.topics.sort_unstable();
    subscription.topics.dedup();
    subscription
}
