//! Reading loose records without locking them.

use std::time::Duration;

use bailee_batch::SharedRecord;
use bailee_cluster::{HOLD, within};
use bailee_proto::{BatchId, Done, IndexedBatch, LogCursor, Probe, Reason, Refusal, probe};

use crate::read::{MESSAGE_BYTES, weigh};
use crate::routing::Route;
use crate::{Broker, PartitionRef, produce};

impl Broker {
    /// The records from an offset, or from the partition's start if that is later.
    pub async fn peek(
        &self,
        partition: PartitionRef<'_>,
        mut offset: u64,
        limit: usize,
    ) -> Result<Vec<SharedRecord>, Refusal> {
        let route = self.route_one(partition).await?;
        let batches = loop {
            let cursor = LogCursor { partition: route.partition, offset, max_bytes: MESSAGE_BYTES as u32 };
            let slice = self
                .find_batches(route.coordinator, &[cursor], cursor.max_bytes, Duration::ZERO)
                .await?
                .remove(0);
            match slice.refusal {
                Some(refusal) if refusal.reason() != Reason::OffsetOutOfRange => return Err(refusal),
                Some(_) if offset < slice.start_offset => offset = slice.start_offset,
                _ => break slice.batches,
            }
        };
        self.read_loose(route, &batches, offset, limit).await
    }

    /// One record, even if only a dead letter keeps it from retention.
    pub(crate) async fn read_pinned(
        &self,
        route: Route,
        offset: u64,
    ) -> Result<Option<SharedRecord>, Refusal> {
        let probe =
            Probe { partition: route.partition, from: offset, wanted: Some(probe::Wanted::Holding(Done {})) };
        let slice = self.locate(route.coordinator, vec![probe]).await?.remove(0);
        Ok(self.read_loose(route, &slice.batches, offset, 1).await?.pop())
    }

    async fn read_loose(
        &self,
        route: Route,
        batches: &[IndexedBatch],
        first: u64,
        limit: usize,
    ) -> Result<Vec<SharedRecord>, Refusal> {
        // Each has at least one of the records.
        let batches = &batches[..batches.len().min(limit)];
        let ids: Vec<_> =
            batches.iter().map(|it| BatchId { partition: route.partition, position: it.position }).collect();
        let stored = within(HOLD, self.node.read_batches(route.coordinator, &ids)).await?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for (batch, data) in batches.iter().zip(stored) {
            let mut unpacked = self.unpack(&data, batch.first_offset).await?;
            for offset in first.max(batch.first_offset)..batch.offsets().end {
                let record = unpacked.read(offset).map_err(produce::refusal)?;
                bytes += weigh(&record);
                records.push(record);
                if records.len() >= limit || bytes >= MESSAGE_BYTES {
                    return Ok(records);
                }
            }
        }
        Ok(records)
    }
}
