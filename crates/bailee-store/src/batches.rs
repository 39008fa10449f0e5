//! Reading a coordinator's batches. An id names the same bytes on every replica, so one that is
//! here can be served even before its entry is applied.

use std::io;

use bailee_proto::{BatchId, CoordinatorId};
use bytes::Bytes;

use crate::{Store, keys};

#[derive(Clone)]
pub struct Batches {
    store: Store,
    coordinator: CoordinatorId,
}

impl Batches {
    pub(crate) fn new(store: Store, coordinator: CoordinatorId) -> Self {
        Self { store, coordinator }
    }

    /// Never blocks.
    pub fn in_memory(&self, id: BatchId) -> Option<Bytes> {
        self.store.tail.batch(self.coordinator, id)
    }

    /// May block on the disk.
    pub fn read(&self, id: BatchId) -> io::Result<Option<Bytes>> {
        match self.in_memory(id) {
            Some(batch) => Ok(Some(batch)),
            None => self.store.db.batch(&keys::batch(self.coordinator, id), None),
        }
    }
}
