//! The batches that were appended or granted lately, which spares most grants a search of the index.
//!
//! A batch never changes, and no grant asks for an offset that has been deleted. So what is here
//! goes stale only with its topic, and replicas that remember different batches still agree.

use std::collections::BTreeMap;

use bailee_proto::{IndexedBatch, PartitionId};

use super::index;
use crate::rows::{Fault, Rows};

/// At this many, all are forgotten.
const MAX_BATCHES: usize = 4096;

/// By each batch's last offset, as in the index.
#[derive(Default)]
pub(super) struct Recent(BTreeMap<(PartitionId, u64), IndexedBatch>);

impl Recent {
    pub fn note(&mut self, partition: PartitionId, batch: IndexedBatch) {
        if self.0.len() >= MAX_BATCHES {
            self.clear();
        }
        self.0.insert((partition, batch.offsets().end - 1), batch);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// As [`index::walk`], from an offset that has not been deleted.
    pub fn walk(
        &mut self,
        rows: &dyn Rows,
        partition: PartitionId,
        mut offset: u64,
        mut visit: impl FnMut(IndexedBatch) -> bool,
    ) -> Result<(), Fault> {
        for (_, &batch) in self.0.range((partition, offset)..=(partition, u64::MAX)) {
            if batch.first_offset > offset {
                break;
            }
            if !visit(batch) {
                return Ok(());
            }
            offset = batch.offsets().end;
        }
        index::walk(rows, partition, offset, |batch| {
            self.note(partition, batch);
            visit(batch)
        })
    }
}
