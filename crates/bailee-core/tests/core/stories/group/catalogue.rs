//! The steps that concern nodes, topics, settings and the outbox.

use bailee_core::group::coordinator_of;
use bailee_proto::{
    AlterGroup, Call, ClearOutbox, Configure, CreateTopic, DeleteTopic, Deliver, Effect, NodeId, OutboxKey,
    Posted, SettingChange, TopicId, WindowKey, effect,
};

use super::{CoordinatorId, GROUP, GroupStory, SHARE_COORDINATORS};
use crate::commands::append;
use crate::stories::Output;
use crate::stories::text::{lines, list, or_refused};

impl GroupStory {
    pub(super) fn configure(&mut self, changes: &[(String, u32)]) {
        for &(ref name, value) in changes {
            match name.as_str() {
                "max_members" => self.policy.max_members = value,
                "lock_ms" => self.policy.defaults.lock_ms = value,
                "max_lock_ms" => self.policy.max.lock_ms = value,
                _ => panic!("no policy is named {name}"),
            }
        }
        let nodes = (1..=3).map(|id| NodeId { id }).collect();
        self.replica
            .call(Configure { policy: self.policy, nodes, share_coordinators: SHARE_COORDINATORS })
            .unwrap();
    }

    pub(super) fn homes(&mut self) -> String {
        let machine = self.replica.machine();
        let homes: Vec<_> = (0..256).map(|hash| machine.home(hash).unwrap()).collect();
        let moved = homes.iter().zip(&self.homes).filter(|(new, old)| new != old).count();
        let describe = |id| {
            let node = NodeId { id };
            let alive = machine.living_nodes().any(|(living, _)| living == node);
            let slots = homes.iter().filter(|&&home| home == node).count();
            format!("  node {id}: slots={slots} alive={alive} counted_on={}", machine.is_counted_on(node))
        };
        let text = format!("epoch={} moved={moved}\n{}", machine.homes_epoch(), lines((1..=3).map(describe)));
        self.homes = homes;
        text
    }

    pub(super) fn create(&mut self, name: &str, partitions: u32, id: Option<u128>) -> String {
        let id = id.unwrap_or(self.topic_names.len() as u128 + 1).into();
        let create = CreateTopic { name: name.into(), id, partitions, ..CreateTopic::default() };
        let foreseen = self.replica.machine().check_new_topic(&create);
        let result = self.replica.call(create);
        assert_eq!(foreseen.err(), result.clone().err());
        or_refused(result, |posted| {
            self.topic_names.push(name.into());
            format!("created {}, {}", self.label(id), self.note_change(posted))
        })
    }

    pub(super) fn delete(&mut self, name: &str) -> String {
        let id = self.replica.machine().topic_id(name).unwrap_or_default();
        let result = self.replica.call(DeleteTopic { id });
        or_refused(result, |posted| format!("deleted {}, {}", self.label(id), self.note_change(posted)))
    }

    pub(super) fn change(&mut self, command: impl Call<Answer = Posted>) -> Output {
        let result = self.replica.call(command);
        Ok(or_refused(result, |posted| format!("done, {}", self.note_change(posted))))
    }

    pub(super) fn topics(&self) -> String {
        lines(self.replica.machine().topics().map(|(id, topic)| {
            assert_eq!(coordinator_of(topic, topic.partitions), None);
            let places = (0..topic.partitions).map(|index| coordinator_of(topic, index).unwrap());
            format!("{} is on coordinators {}", self.label(id), list(places))
        }))
    }

    pub(super) fn alter(&mut self, changes: &[(String, String)]) -> String {
        let change = |(name, value): (String, String)| SettingChange {
            name,
            value: Some(value).filter(|value| !value.is_empty()),
        };
        let changes = changes.iter().cloned().map(change).collect();
        let result = self.replica.call(AlterGroup { group: GROUP.into(), changes });
        or_refused(result, |posted| format!("altered, {}", self.note_change(posted)))
    }

    pub(super) fn rules(&self) -> String {
        format!("{:?}", self.replica.machine().rules(GROUP))
    }

    pub(super) fn outbox(&self) -> String {
        let outbox = self.replica.machine().outbox();
        let letters = self.shares.keys().flat_map(|&to| outbox.letters(to).map(move |letter| (to, letter)));
        let text =
            lines(letters.map(|(to, it)| format!("to {to}: v{} {}", it.version, self.effect(it.effect))));
        if text.is_empty() { "the outbox is empty".into() } else { text }
    }

    fn effect(&self, effect: Effect) -> String {
        match effect.kind.unwrap() {
            effect::Kind::OpenPartitions(open) => {
                let indexes = list(open.partitions.iter().map(|partition| partition.index));
                format!("open {} partitions {indexes}", self.label(open.partitions[0].topic))
            }
            effect::Kind::DropTopic(drop) => format!("drop {}", self.label(drop.topic)),
            effect::Kind::SetRules(set) => format!("set rules, lock_ms={}", set.rules.lock_ms),
            effect::Kind::OpenWindows(open) => {
                format!("open windows on {}, lock_ms={}", self.label(open.topic), open.rules.lock_ms)
            }
            effect::Kind::ResetWindows(reset) => {
                format!("reset to {}", list(reset.starts.iter().map(|start| start.offset)))
            }
            effect::Kind::DropWindows(drop) => format!("drop windows on {}", self.label(drop.topic)),
            effect::Kind::DropGroup(_) => "drop the group".into(),
            effect::Kind::ReleaseHolder(release) => format!("release holder {}", release.holder.id),
        }
    }

    pub(super) fn deliver(&mut self, only: Option<u32>) {
        for (&to, share) in self.shares.iter_mut().filter(|(to, _)| only.is_none_or(|id| to.id == id)) {
            let letters: Vec<_> = self.replica.machine().outbox().letters(to).collect();
            let Some(version) = letters.last().map(|letter| letter.version) else { continue };
            share.call(Deliver { from: CoordinatorId::GROUP, letters }).unwrap();
            self.replica.call(ClearOutbox { through: OutboxKey { to, version } }).unwrap();
        }
    }

    pub(super) fn append(&mut self, topic: &str, index: u32, records: u32) -> Output {
        let topic = self.replica.machine().topic_id(topic)?;
        let place = self.place(topic, index).unwrap();
        let appended = self.shares.get_mut(&place).unwrap().call(append(topic.partition(index), records))?;
        Ok(format!("appended {records} at {}", appended.first_offset))
    }

    pub(super) fn starts(&self, topic: &str, group: &str) -> Output {
        let machine = self.replica.machine();
        let (topic, (group, _)) = (machine.topic_id(topic)?, machine.group(group)?);
        let starts = (0..).map_while(|index| {
            let key = WindowKey { group, partition: topic.partition(index) };
            let window = self.shares[&self.place(topic, index)?].machine().window(key);
            Some(window.map_or("unset".into(), |window| window.start_offset().to_string()))
        });
        Ok(format!("starts at {}", list(starts)))
    }

    fn place(&self, topic: TopicId, partition: u32) -> Option<CoordinatorId> {
        coordinator_of(self.replica.machine().topic(topic).ok()?, partition)
    }
}
