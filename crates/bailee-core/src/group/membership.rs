//! Who is in each share group, and KIP-932's three epochs.
//!
//! Every member is assigned every partition of its topics, so no worker idles while there is work.
//! That takes no computing, so the assignment epoch follows the group epoch at once, and a member's
//! epoch follows at its next heartbeat. Leaving or timing out releases no lock.

use std::collections::btree_map::Entry;

use bailee_proto::{
    AssignedTopic, Assignment, GroupId, GroupRow, Heartbeat, MemberKey, MemberRow, OpenWindows, Posted,
    Reason, Refusal, Standing, Subscription, TopicId,
};

use super::GroupMachine;
use super::topics::MAX_NAME_LENGTH;

pub(super) const MAX_GROUPS: usize = 100_000;
const MAX_GROUP_NAME_BYTES: usize = 1024;
const MAX_MEMBER_ID_BYTES: usize = 36;
const MAX_LABEL_BYTES: usize = 1024;
const MAX_SUBSCRIBED_TOPICS: usize = 10_000;
const JOIN: i32 = 0;
const LEAVE: i32 = -1;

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
            && member.epoch == group.assignment_epoch
            && heartbeat.subscription.is_none()
            && (heartbeat.rack.is_none() || heartbeat.rack == member.rack);
        steady.then(|| self.standing(&heartbeat.group, member.epoch, None))
    }

    pub(super) fn heartbeat(&mut self, heartbeat: Heartbeat, wall_ms: u64) -> Result<Standing, Refusal> {
        check_heartbeat(&heartbeat)?;
        let name = &heartbeat.group;
        if heartbeat.epoch == JOIN {
            self.ensure_group(name)?;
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
        let epoch = self.group(name)?.1.assignment_epoch;
        if member.epoch != epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, epoch);
        }
        let assignment = self.assign(&member.subscription);
        let news = (wants_assignment || assignment != member.assignment).then(|| assignment.clone());
        let Heartbeat { rack, client_id, client_host, .. } = heartbeat;
        self.members.insert(
            key,
            MemberRow { assignment, rack: rack.or(member.rack), client_id, client_host, ..member },
        );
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

    pub(super) fn assignment_of(&self, key: &MemberKey) -> Assignment {
        self.members.get(key).map(|member| member.assignment.clone()).unwrap_or_default()
    }

    /// Starts the groups that subscribed to a topic before it existed.
    pub(super) fn start_waiting_groups(&mut self, topic_name: &str, topic: TopicId) {
        for group in self.groups_where(|id, _| self.subscribers.contains_key(&(id, topic_name.to_owned()))) {
            self.open_windows(group, topic);
            self.raise_epoch(group);
        }
    }

    pub(super) fn forget_topic_in_groups(&mut self, topic: TopicId) {
        for group in self.groups_where(|_, group| group.topics.binary_search(&topic).is_ok()) {
            self.groups.get_or_default(group).topics.retain(|&id| id != topic);
            self.raise_epoch(group);
        }
    }

    pub(super) fn count_subscribers(&mut self) {
        self.subscribers.clear();
        for (key, member) in self.members.iter() {
            for topic in &member.subscription.topics {
                *self.subscribers.entry((key.group, topic.clone())).or_default() += 1;
            }
        }
    }

    fn ensure_group(&mut self, name: &str) -> Result<(), Refusal> {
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
                self.open_windows(group, id);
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

    /// Does nothing if the group already has windows on the topic.
    fn open_windows(&mut self, id: GroupId, topic: TopicId) {
        let Some(group) = self.groups.get(&id) else { return };
        let Err(place) = group.topics.binary_search(&topic) else { return };
        let open = OpenWindows { group: id, rules: self.rules(&group.name), topic };
        let version = self.outbox.post_to_each(self.coordinators_of([topic]), open).version;
        let group = self.groups.get_or_default(id);
        group.topics.insert(place, topic);
        group.version = version;
    }

    fn raise_epoch(&mut self, id: GroupId) {
        let group = self.groups.get_or_default(id);
        // Epochs are only compared for equality, so wrapping is harmless.
        group.epoch = group.epoch.checked_add(1).unwrap_or(1);
        group.assignment_epoch = group.epoch;
    }

    pub(super) fn groups_where(&self, chosen: impl Fn(GroupId, &GroupRow) -> bool) -> Vec<GroupId> {
        self.groups.iter().filter(|&(&id, group)| chosen(id, group)).map(|(&id, _)| id).collect()
    }

    fn assign(&self, subscription: &Subscription) -> Assignment {
        let whole = |name| {
            let &topic = self.topic_ids.get(name)?;
            Some(AssignedTopic { topic, partitions: self.topics.get(&topic)?.partitions })
        };
        Assignment { topics: subscription.topics.iter().filter_map(whole).collect() }
    }

    fn standing(&self, name: &str, epoch: i32, assignment: Option<Assignment>) -> Standing {
        let posted = self.group(name).ok().zip(assignment.as_ref()).map_or_else(
            Posted::default,
            |((_, group), assignment)| {
                let coordinators =
                    self.coordinators_of(assignment.topics.iter().map(|assigned| assigned.topic));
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

pub(super) fn check_group_name(name: &str) -> Result<(), Refusal> {
    check_length("a group id", name, MAX_GROUP_NAME_BYTES)
}

pub(super) fn check_member_id(member: &str) -> Result<(), Refusal> {
    check_length("a member id", member, MAX_MEMBER_ID_BYTES)
}

fn check_length(what: &str, text: &str, max_bytes: usize) -> Result<(), Refusal> {
    if text.trim().is_empty() || text.len() > max_bytes {
        return Err(
            Reason::InvalidRequest.because(format!("{what} has 1 to {max_bytes} bytes and is not blank"))
        );
    }
    Ok(())
}

fn check_heartbeat(heartbeat: &Heartbeat) -> Result<(), Refusal> {
    check_group_name(&heartbeat.group)?;
    check_member_id(&heartbeat.member)?;
    heartbeat.rack.iter().try_for_each(|rack| check_length("a rack id", rack, MAX_LABEL_BYTES))?;
    let topics = heartbeat.subscription.as_ref().map_or(&[][..], |subscription| &subscription.topics);
    let problem = if heartbeat.epoch < LEAVE {
        format!("{} is not a member epoch", heartbeat.epoch)
    } else if heartbeat.epoch == JOIN && topics.is_empty() {
        "a member must subscribe to a topic when it joins".into()
    } else if topics.len() > MAX_SUBSCRIBED_TOPICS {
        format!("a member subscribes to at most {MAX_SUBSCRIBED_TOPICS} topics")
    } else if topics.iter().any(|topic| topic.len() > MAX_NAME_LENGTH) {
        format!("a topic name has at most {MAX_NAME_LENGTH} bytes")
    } else if heartbeat.client_id.len() > MAX_LABEL_BYTES {
        format!("a member's client id has at most {MAX_LABEL_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Reason::InvalidRequest.because(problem))
}
