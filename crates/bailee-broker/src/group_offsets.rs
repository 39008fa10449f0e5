//! Describing, resetting and deleting a group's start offsets.

use std::collections::{BTreeMap, BTreeSet};

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_proto::{
    DeleteOffsets, GroupProgress, PartitionOffset, Progress, ReadProgress, Reason, Refusal, ResetOffsets,
    TopicId,
};
use futures::future::try_join_all;
use itertools::Itertools;

use crate::{Broker, PartitionRef, TopicDescription, TopicRef};

pub struct TopicProgress {
    pub topic: TopicDescription,
    /// By index. A partition has none until the group first acquires from it, or is reset there.
    pub partitions: BTreeMap<u32, Option<Progress>>,
}

impl Broker {
    /// The group's progress on each of its topics that is `wanted`. A missing group has none.
    /// Call [`Broker::catch_up`] first.
    pub async fn progress(
        &self,
        group: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<TopicProgress>, Refusal> {
        self.read_progress(group, wanted, false).await
    }

    /// The same with each oldest waiting record, and for partitions that the group has yet to begin.
    pub async fn detailed_progress(
        &self,
        group: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<TopicProgress>, Refusal> {
        self.read_progress(group, wanted, true).await
    }

    async fn read_progress(
        &self,
        group: &str,
        wanted: impl Fn(&str) -> bool,
        with_ages: bool,
    ) -> Result<Vec<TopicProgress>, Refusal> {
        let (mut topics, mut by_coordinator) = (BTreeMap::new(), BTreeMap::<_, Vec<TopicId>>::new());
        let group = self.node.catalogue(|catalogue| {
            let (id, group) = catalogue.group(group).ok()?;
            let rows = group.topics.iter().filter_map(|&id| Some((id, catalogue.topic(id).ok()?)));
            for (id, row) in rows.filter(|(_, row)| wanted(&row.name)) {
                let started = if group.started.binary_search(&id).is_ok() { row.partitions } else { 0 };
                let partitions = (0..started).map(|index| (index, None)).collect();
                topics.insert(id, TopicProgress { topic: (id, row).into(), partitions });
                for &coordinator in BTreeSet::from_iter(&row.placement) {
                    by_coordinator.entry(coordinator).or_default().push(id);
                }
            }
            Some(id)
        });
        let Some(group) = group else { return Ok(Vec::new()) };
        let reads = by_coordinator.into_iter().map(|(coordinator, topics)| {
            self.node.ask::<_, GroupProgress>(coordinator, move || ReadProgress {
                group,
                topics: topics.clone(),
                with_ages,
            })
        });
        for progress in
            within(HOLD, try_join_all(reads)).await?.into_iter().flat_map(|found| found.partitions)
        {
            if let Some(topic) =
                topics.get_mut(&progress.partition.topic).filter(|_| progress.begun || with_ages)
            {
                topic.partitions.insert(progress.partition.index, Some(progress));
            }
        }
        Ok(topics.into_values().sorted_by(|a, b| a.topic.name.cmp(&b.topic.name)).collect())
    }

    /// Also forgets the group's counts and dead letters on those partitions. Unless the whole is
    /// refused, says for each whether it exists.
    pub async fn reset_offsets(
        &self,
        group: &str,
        starts: &[(PartitionRef<'_>, u64)],
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let routes = self.route(&starts.iter().map(|&(partition, _)| partition).collect_vec()).await;
        let found = routes.iter().zip(starts).filter_map(|(route, &(_, offset))| {
            Some(PartitionOffset { partition: route.as_ref().ok()?.partition, offset })
        });
        let starts = found.rev().unique_by(|start| start.partition).collect();
        self.change_catalogue(ResetOffsets { group: group.to_owned(), starts }).await?;
        Ok(routes.into_iter().map(|route| route.map(drop)).collect())
    }

    /// The group's reset policy then applies to those topics again. Unless the whole is refused,
    /// says for each whether the group had offsets there.
    pub async fn delete_offsets(
        &self,
        group: &str,
        topics: &[&str],
    ) -> Result<Vec<Result<TopicId, Refusal>>, Refusal> {
        self.catch_up().await?;
        let find = |catalogue: &GroupMachine, name| {
            let (id, _) = TopicRef::Name(name).find(catalogue)?;
            let has_offsets =
                catalogue.group(group).is_ok_and(|(_, group)| group.topics.binary_search(&id).is_ok());
            let none = || {
                Reason::UnknownTopicOrPartition.because(format!("the group has no offsets on topic {name}"))
            };
            has_offsets.then_some(id).ok_or_else(none)
        };
        let found =
            self.node.catalogue(|catalogue| topics.iter().map(|name| find(catalogue, name)).collect_vec());
        let topics = found.iter().flatten().copied().unique().collect();
        self.change_catalogue(DeleteOffsets { group: group.to_owned(), topics }).await?;
        Ok(found)
    }
}
