//! Topics, and which share coordinator has each partition.

use std::collections::BTreeSet;

use bailee_proto::{
    AddPartitions, CoordinatorId, CreateTopic, DropTopic, OpenPartitions, PartitionId, Posted, Reason,
    Refusal, TopicId, TopicRow,
};

use super::{GroupMachine, check_topic_name};

/// Neighbouring partitions share a coordinator, so that a small queue's fetches do not span.
/// Part of the storage format.
pub const PARTITIONS_PER_RUN: u32 = 8;
const MAX_TOPICS: usize = 100_000;
const MAX_PARTITIONS_PER_TOPIC: u32 = 10_000;
const MAX_PARTITIONS: u64 = 1_000_000;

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
        check_topic_name(name)?;
        Err(Reason::UnknownTopicOrPartition.because(format!("topic {name} does not exist")))
    }

    /// Whether [`CreateTopic`] would succeed.
    pub fn check_new_topic(&self, create: &CreateTopic) -> Result<(), Refusal> {
        let CreateTopic { name, id, partitions, .. } = create;
        check_topic_name(name)?;
        if self.topic_ids.contains_key(name) {
            return Err(Reason::TopicExists.because(format!("topic {name} already exists")));
        }
        // Opening its partitions again would empty them.
        if let Some(other) = self.topics.get(id) {
            return Err(Reason::TopicExists.because(format!("topic {} already has this id", other.name)));
        }
        if self.topics.len() >= MAX_TOPICS {
            return Err(Reason::LimitReached.because(format!("a cluster holds at most {MAX_TOPICS} topics")));
        }
        self.check_growth(0, *partitions)
    }

    /// Whether [`AddPartitions`] would succeed.
    pub fn check_new_partitions(&self, add: AddPartitions) -> Result<(), Refusal> {
        self.check_growth(self.topic(add.topic)?.partitions, add.total)
    }

    fn check_growth(&self, from: u32, to: u32) -> Result<(), Refusal> {
        if !(1..=MAX_PARTITIONS_PER_TOPIC).contains(&to) {
            return Err(Reason::InvalidPartitions
                .because(format!("a topic has 1 to {MAX_PARTITIONS_PER_TOPIC} partitions")));
        }
        if to <= from {
            return Err(Reason::InvalidPartitions
                .because(format!("the topic already has {from} partitions, and can only gain more")));
        }
        if self.catalogue.get().partitions + u64::from(to - from) > MAX_PARTITIONS {
            return Err(
                Reason::LimitReached.because(format!("a cluster holds at most {MAX_PARTITIONS} partitions"))
            );
        }
        Ok(())
    }

    pub(super) fn create_topic(&mut self, create: CreateTopic) -> Result<Posted, Refusal> {
        self.check_new_topic(&create)?;
        let CreateTopic { name, id, partitions, settings } = create;
        self.topic_ids.insert(name.clone(), id);
        self.topics.insert(id, TopicRow { name, settings, ..TopicRow::default() });
        self.add_partitions(AddPartitions { topic: id, total: partitions })
    }

    pub(super) fn add_partitions(&mut self, add: AddPartitions) -> Result<Posted, Refusal> {
        self.check_new_partitions(add)?;
        let (id, mut topic) = (add.topic, self.topic(add.topic)?.clone());
        let added = std::mem::replace(&mut topic.partitions, add.total)..add.total;
        self.catalogue.get_mut().partitions += added.len() as u64;
        topic
            .placement
            .resize_with(add.total.div_ceil(PARTITIONS_PER_RUN) as usize, || self.next_placement());

        let coordinators: BTreeSet<_> = topic.placement.iter().copied().collect();
        for &to in &coordinators {
            let own = added.clone().filter(|&index| coordinator_of(&topic, index) == Some(to));
            let partitions: Vec<_> = own.map(|index| id.partition(index)).collect();
            if !partitions.is_empty() {
                self.outbox.post(to, OpenPartitions { partitions });
            }
        }
        let name = topic.name.clone();
        self.topics.insert(id, topic);
        self.start_on_new_partitions(&name, id);

        // Producers wait for this version, so groups that subscribed beforehand miss no record.
        let posted = self.outbox.posted(coordinators);
        self.topics.get_or_default(id).version = posted.version;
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

    pub fn coordinator_of(&self, partition: PartitionId) -> Option<CoordinatorId> {
        coordinator_of(self.topics.get(&partition.topic)?, partition.index)
    }

    pub fn coordinators_of(&self, topics: impl IntoIterator<Item = TopicId>) -> BTreeSet<CoordinatorId> {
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
