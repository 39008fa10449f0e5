//! Topics, and which share coordinator has each partition.

use std::collections::BTreeSet;

use bailee_proto::{
    CoordinatorId, CreateTopic, DropTopic, OpenPartitions, Posted, Reason, Refusal, TopicId, TopicRow,
};

use super::GroupMachine;

/// Neighbouring partitions share a coordinator, so that a small queue's fetches do not span.
/// Part of the storage format.
pub const PARTITIONS_PER_RUN: u32 = 8;
const MAX_TOPICS: usize = 100_000;
const MAX_PARTITIONS_PER_TOPIC: u32 = 10_000;
const MAX_PARTITIONS: u64 = 1_000_000;
pub(super) const MAX_NAME_LENGTH: usize = 249;

/// None if the topic has no such partition.
pub fn coordinator_of(topic: &TopicRow, partition: u32) -> Option<CoordinatorId> {
    let run = topic.placement.get((partition / PARTITIONS_PER_RUN) as usize);
    run.copied().filter(|_| partition < topic.partitions)
}

impl GroupMachine {
    /// In the order of their names.
    pub fn topics(&self) -> impl Iterator<Item = (TopicId, &TopicRow)> {
        self.topic_ids.values().filter_map(|&id| Some((id, self.topics.get(&id)?)))
    }

    pub fn topic(&self, id: TopicId) -> Result<&TopicRow, Refusal> {
        self.topics.get(&id).ok_or_else(|| Reason::UnknownTopicId.because("no topic has this id"))
    }

    pub fn topic_id(&self, name: &str) -> Result<TopicId, Refusal> {
        if let Some(&id) = self.topic_ids.get(name) {
            return Ok(id);
        }
        check_name(name)?;
        Err(Reason::UnknownTopicOrPartition.because(format!("topic {name} does not exist")))
    }

    /// Whether [`CreateTopic`] would succeed.
    pub fn check_new_topic(&self, create: &CreateTopic) -> Result<(), Refusal> {
        let CreateTopic { name, id, partitions, .. } = create;
        check_name(name)?;
        if self.topic_ids.contains_key(name) {
            return Err(Reason::TopicExists.because(format!("topic {name} already exists")));
        }
        // Opening its partitions again would empty them.
        if let Some(other) = self.topics.get(id) {
            return Err(Reason::TopicExists.because(format!("topic {} already has this id", other.name)));
        }
        if !(1..=MAX_PARTITIONS_PER_TOPIC).contains(partitions) {
            return Err(Reason::InvalidPartitions
                .because(format!("a topic has 1 to {MAX_PARTITIONS_PER_TOPIC} partitions")));
        }
        if self.topics.len() >= MAX_TOPICS
            || self.catalogue.get().partitions + u64::from(*partitions) > MAX_PARTITIONS
        {
            let message =
                format!("a cluster holds at most {MAX_TOPICS} topics and {MAX_PARTITIONS} partitions");
            return Err(Reason::LimitReached.because(message));
        }
        Ok(())
    }

    pub(super) fn create_topic(&mut self, create: CreateTopic) -> Result<Posted, Refusal> {
        self.check_new_topic(&create)?;
        let CreateTopic { name, id, partitions, settings } = create;
        self.catalogue.get_mut().partitions += u64::from(partitions);
        let placement = (0..partitions.div_ceil(PARTITIONS_PER_RUN)).map(|_| self.next_placement()).collect();
        let mut topic = TopicRow { name: name.clone(), partitions, placement, settings, version: 0 };

        let coordinators: BTreeSet<_> = topic.placement.iter().copied().collect();
        for &to in &coordinators {
            let own = (0..partitions).filter(|&index| coordinator_of(&topic, index) == Some(to));
            self.outbox
                .post(to, OpenPartitions { partitions: own.map(|index| id.partition(index)).collect() });
        }
        self.topics.insert(id, topic.clone());
        self.topic_ids.insert(name.clone(), id);
        self.start_waiting_groups(&name, id);

        // Producers wait for this version, so groups that subscribed beforehand miss no record.
        let posted = self.outbox.posted(coordinators);
        topic.version = posted.version;
        self.topics.insert(id, topic);
        Ok(posted)
    }

    pub(super) fn delete_topic(&mut self, id: TopicId) -> Result<Posted, Refusal> {
        let topic = self.topic(id)?.clone();
        let coordinators = self.coordinators_of([id]);
        self.topics.remove(&id);
        self.topic_ids.remove(&topic.name);
        self.catalogue.get_mut().partitions -= u64::from(topic.partitions);
        self.forget_topic_in_groups(id);
        Ok(self.outbox.post_to_each(coordinators, DropTopic { topic: id }))
    }

    pub(super) fn coordinators_of(
        &self,
        topics: impl IntoIterator<Item = TopicId>,
    ) -> BTreeSet<CoordinatorId> {
        topics
            .into_iter()
            .filter_map(|id| self.topics.get(&id))
            .flat_map(|topic| &topic.placement)
            .copied()
            .collect()
    }

    fn next_placement(&mut self) -> CoordinatorId {
        let catalogue = self.catalogue.get_mut();
        let id = catalogue.next_placement + 1;
        catalogue.next_placement = id % catalogue.share_coordinators.max(1);
        CoordinatorId { id }
    }
}

fn check_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME_LENGTH || !name.bytes().all(legal) {
        return Err(Reason::InvalidTopicName.because(format!(
            "a topic name has 1 to {MAX_NAME_LENGTH} ASCII letters, digits, '.', '_' and '-', and is not '.' or '..'"
        )));
    }
    Ok(())
}
