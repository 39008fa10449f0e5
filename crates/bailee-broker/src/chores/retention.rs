//! Checking each partition against its retention settings.

use bailee_cluster::{HOLD, ShareReplica, within};
use bailee_core::share::Retention;
use bailee_proto::{Missed, PartitionId, Reason, Refusal, Trim};
use futures::future::join_all;
use itertools::Itertools;

use crate::Broker;
use crate::settings::table;

/// Other work gets its turn after so many.
const PARTITIONS_AT_ONCE: usize = 128;

impl Broker {
    pub(super) async fn enforce_retention(&self, replicas: &[ShareReplica]) {
        let interval = self.settings.layers().duration(&table::RETENTION_CHECK_MS);
        loop {
            tokio::time::sleep(interval).await;
            // Nothing may be deleted by settings that have since been changed.
            if self.catch_up().await.is_err() {
                continue;
            }
            for replica in replicas.iter().filter(|replica| self.node.leads(replica.id)) {
                self.trim_all(replica).await;
            }
        }
    }

    async fn trim_all(&self, replica: &ShareReplica) {
        let mut first = PartitionId::default();
        loop {
            let partitions = replica.read(|machine, _| {
                machine.partitions_with_records(first).take(PARTITIONS_AT_ONCE).collect_vec()
            });
            let Some(last) = partitions.last() else { return };
            first = last.topic.partition(last.index + 1);
            for trimmed in
                join_all(partitions.into_iter().map(|partition| self.trim(replica, partition))).await
            {
                trimmed.unwrap_or_else(|refusal| tracing::debug!("retention must wait: {refusal}"));
            }
            tokio::task::yield_now().await;
        }
    }

    async fn trim(&self, replica: &ShareReplica, partition: PartitionId) -> Result<(), Refusal> {
        let (mut reached, wall_ms) = (0, self.node.wall_ms());
        loop {
            let retention = self.retention(partition)?;
            let due = replica.read(|machine, rows| machine.due_trim(rows, partition, retention, wall_ms));
            let Some(trim) = due.map_err(|fault| Reason::Internal.because(fault.to_string()))? else {
                return Ok(());
            };
            let trimmed = within(HOLD, self.node.call(replica.id, trim)).await?;
            trimmed.unfinished.iter().for_each(|missed| self.log_unfinished(&trim, missed));
            // A trim stops early among many dead or waiting records, or if a group was reset meanwhile.
            let stuck = trimmed.start_offset <= std::mem::replace(&mut reached, trimmed.start_offset);
            if stuck || reached >= trim.before {
                return Ok(());
            }
        }
    }

    fn retention(&self, partition: PartitionId) -> Result<Retention, Refusal> {
        self.node.catalogue(|catalogue| {
            let layers = self.layers(catalogue, Some(catalogue.topic(partition.topic)?));
            let chosen_ms = layers.retention_ms();
            Ok(Retention {
                default_ms: layers.limit(&table::DEFAULT_RETENTION_MS).filter(|_| chosen_ms.is_none()),
                limit_ms: chosen_ms.and_then(|ms| ms.try_into().ok()),
                limit_bytes: layers.limit(&table::RETENTION_BYTES),
            })
        })
    }

    fn log_unfinished(&self, trim: &Trim, &Missed { group, topic, records }: &Missed) {
        self.node.catalogue(|catalogue| {
            if let (Some(group), Ok(topic)) = (catalogue.group_by_id(group), catalogue.topic(topic)) {
                let (group, topic, partition) = (&group.name, &topic.name, trim.partition.index);
                tracing::warn!(
                    group,
                    topic,
                    partition,
                    "a retention limit dropped {records} unfinished records"
                );
            }
        });
    }
}
