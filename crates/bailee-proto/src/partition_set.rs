//! Sets of partitions, which are stored as runs because they mostly are whole topics.

use crate::{PartitionId, PartitionRun, PartitionSet, TopicId};

impl PartitionSet {
    pub fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.runs.iter().flat_map(|run| (run.first..run.end).map(|index| run.topic.partition(index)))
    }

    /// Each topic, with the indexes of its partitions.
    pub fn by_topic(&self) -> impl Iterator<Item = (TopicId, impl Iterator<Item = u32>)> {
        let topics = self.runs.chunk_by(|a, b| a.topic == b.topic);
        topics.map(|runs| (runs[0].topic, runs.iter().flat_map(|run| run.first..run.end)))
    }
}

/// Leaves out index `u32::MAX`, which no topic has.
impl FromIterator<PartitionId> for PartitionSet {
    fn from_iter<I: IntoIterator<Item = PartitionId>>(partitions: I) -> Self {
        let mut partitions: Vec<_> = partitions.into_iter().collect();
        partitions.sort_unstable();
        let mut runs = Vec::<PartitionRun>::new();
        for PartitionId { topic, index } in partitions {
            let Some(end) = index.checked_add(1) else { continue };
            match runs.last_mut() {
                Some(run) if run.topic == topic && run.end >= index => run.end = end,
                _ => runs.push(PartitionRun { topic, first: index, end }),
            }
        }
        Self { runs }
    }
}
