//! Copying dead letters to their groups' dead-letter topics.
//!
//! Where Kafka gives up on a copy, this waits: for the topic to exist, to be enabled, or to have room.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bailee_cluster::{HOLD, ShareReplica, within};
use bailee_core::GroupMachine;
use bailee_core::group::rules::{COPY_RECORD, DEAD_LETTER_TOPIC};
use bailee_proto::{ClearCopies, GroupId, PartitionId, Reason, Refusal};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::time::Instant;

use super::copier::{Copier, Destination};
use crate::settings::table;
use crate::{Broker, NewTopic, TopicRef};

const ROWS_AT_ONCE: u64 = 1024;
/// Each may have a batch open.
const PARTITIONS_AT_ONCE: usize = 4;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl Broker {
    pub(super) async fn copy_dead_letters(&self, replica: &ShareReplica) {
        // When each waiting group last failed, and why.
        let mut failures = HashMap::<GroupId, (Instant, String)>::new();
        loop {
            let groups = self.errands(replica, |machine| machine.groups_with_copies().collect()).await;
            failures.retain(|group, _| groups.binary_search(group).is_ok());
            if failures.len() == groups.len() {
                tokio::time::sleep(RETRY_INTERVAL / 4).await;
            }
            for group in groups {
                if failures.get(&group).is_some_and(|(at, _)| at.elapsed() < RETRY_INTERVAL) {
                    continue;
                }
                let earlier = failures.remove(&group).map(|(_, cause)| cause);
                if let Err(refusal) = self.copy_next(replica, group).await {
                    if earlier.as_ref() != Some(&refusal.message) && refusal.reason() != Reason::DiskFull {
                        tracing::warn!("dead letters are waiting to be copied: {refusal}");
                    }
                    failures.insert(group, (Instant::now(), refusal.message));
                }
            }
        }
    }

    async fn copy_next(&self, replica: &ShareReplica, group: GroupId) -> Result<(), Refusal> {
        self.catch_up().await?;
        // The rules that say so do not reach a coordinator where the group has no topic left.
        let wants_copies =
            |catalogue: &GroupMachine| Some(catalogue.rules(&catalogue.group_by_id(group)?.name).copies_dead);
        let destination = match self.node.catalogue(wants_copies) {
            Some(true) => Some(self.destination(group).await?),
            _ => None,
        };
        let rows = replica.read(|machine, rows| machine.copies(rows, group, ROWS_AT_ONCE));
        let rows = rows.map_err(|fault| Reason::Internal.because(fault.to_string()))?;
        let Some(before) = rows.last().map(|(number, _)| number + 1) else { return Ok(()) };
        if let Some(destination) = destination {
            let by_partition = rows.into_iter().into_group_map_by(|(_, row)| row.partition);
            let copy = async |(from, rows): (PartitionId, Vec<_>)| {
                let to = self
                    .route_one(destination.topic.partition(from.index % destination.partitions).into())
                    .await?;
                Copier::new(self, replica, from, &destination, to).copy(&rows).await
            };
            futures::stream::iter(by_partition)
                .map(Ok)
                .try_for_each_concurrent(PARTITIONS_AT_ONCE, copy)
                .await?;
        }
        within(HOLD, self.node.call(replica.id, ClearCopies { group, before })).await.map(drop)
    }

    async fn destination(&self, group: GroupId) -> Result<Destination, Refusal> {
        let missing = match self.node.catalogue(|catalogue| self.find_destination(catalogue, group))? {
            Ok(destination) => return Ok(destination),
            Err(missing) => missing,
        };
        self.create_topic(missing, false).await?;
        Box::pin(self.destination(group)).await
    }

    /// The inner error is a topic to create first.
    fn find_destination(
        &self,
        catalogue: &GroupMachine,
        group: GroupId,
    ) -> Result<Result<Destination, NewTopic>, Refusal> {
        let group_name = catalogue.group_by_id(group).map(|group| group.name.clone()).unwrap_or_default();
        let setting = |name| catalogue.group_settings(&group_name)?.get(name).map(String::as_str);
        let name = setting(DEAD_LETTER_TOPIC).unwrap_or_default();
        let wait = |problem: String| {
            Err(Reason::InvalidSetting
                .because(format!("dead-letter topic {name:?} of group {group_name:?} {problem}")))
        };

        let (cluster, enable) =
            (self.layers(catalogue, None), table::TAKES_DEAD_LETTERS.topic_name.unwrap_or_default());
        let prefix = cluster.text(&table::DEAD_LETTER_PREFIX);
        if !name.starts_with(prefix) {
            return wait(format!("does not begin with {} ({prefix})", table::DEAD_LETTER_PREFIX.name));
        }
        let Ok((topic, row)) = TopicRef::Name(name).find(catalogue) else {
            if !cluster.flag(&table::CREATE_DEAD_LETTER_TOPICS) {
                return wait("does not exist".into());
            }
            let settings = BTreeMap::from([(enable.into(), "true".into())]);
            return Ok(Err(NewTopic { name: name.to_owned(), settings, ..NewTopic::default() }));
        };
        let layers = self.layers(catalogue, Some(row));
        if !layers.flag(&table::TAKES_DEAD_LETTERS) {
            return wait(format!("does not have {enable}=true"));
        }
        Ok(Ok(Destination {
            group,
            group_name: group_name.clone(),
            topic,
            partitions: row.partitions,
            max_batch_bytes: layers.amount(&table::MAX_BATCH_BYTES) as usize,
            with_records: setting(COPY_RECORD).is_some_and(|value| value.eq_ignore_ascii_case("true")),
        }))
    }
}
