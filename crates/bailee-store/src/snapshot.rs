//! The storage side of a snapshot transfer, in bounded memory at both ends.
//!
//! The sender reads a [`RowsView`] of its last checkpoint. The receiver gathers the rows in a
//! [`Staging`] area and the batches in their final place, so an interrupted transfer keeps its
//! batches. Installing copies the rows to a new generation, and a checkpoint then switches to it.

use std::io;
use std::sync::Arc;

use bailee_proto::{Applied, BatchId, Checkpoint, CoordinatorId, Row, StoredBatch};
use bytes::Bytes;
use prost::Message;

use crate::db::Family;
use crate::pins::View;
use crate::{RowStore, Store, Written, keys};

const PAGE_BYTES: usize = 256 << 10;
/// Far beyond any generation that installing could reach.
const STAGING_GENERATION: u32 = u32::MAX - 1;

/// A coordinator's rows and batches as they were at one moment, whatever is deleted since.
#[derive(Clone)]
pub struct RowsView {
    pinned: Arc<View>,
    coordinator: CoordinatorId,
    generation: u32,
}

impl Store {
    /// The coordinator's last checkpoint, if it has one.
    pub fn checkpoint_view(&self, coordinator: CoordinatorId) -> io::Result<Option<(RowsView, Applied)>> {
        let view = self.view(coordinator, 0);
        let Some(checkpoint) = view.get(Family::Meta, &keys::checkpoint(coordinator))? else {
            return Ok(None);
        };
        let Checkpoint { applied, generation } = Checkpoint::decode(checkpoint)?;
        Ok(Some((RowsView { generation, ..view }, applied)))
    }

    pub fn staging(&self, coordinator: CoordinatorId) -> Staging {
        Staging { store: self.clone(), coordinator }
    }

    fn view(&self, coordinator: CoordinatorId, generation: u32) -> RowsView {
        RowsView { pinned: self.db.view(), coordinator, generation }
    }

    fn clear_rows(&self, coordinator: CoordinatorId, generation: u32) -> Written {
        self.writer.write(move |changes| {
            changes.delete_range(Family::Rows, keys::generation(coordinator, generation))
        })
    }

    fn put_rows(&self, coordinator: CoordinatorId, generation: u32, rows: Vec<Row>) -> Written {
        self.writer.write(move |changes| {
            for row in rows {
                changes.put(Family::Rows, &keys::row(coordinator, generation, &row.key), &row.value);
            }
        })
    }
}

impl RowsView {
    /// The next rows after `previous`, or none at the end.
    pub fn page(&self, previous: Option<&Row>) -> io::Result<Vec<Row>> {
        let mut range = keys::generation(self.coordinator, self.generation);
        if let Some(previous) = previous {
            range.start.extend(previous.key.iter().chain(&[0]));
        }
        let (mut page, mut bytes) = (Vec::new(), 0);
        for row in self.pinned.borrow_owner().scan(Family::Rows, range, Some(self.pinned.borrow_dependent()))
        {
            let (key, value) = row?;
            bytes += key.len() + value.len();
            page.push(Row { key: Bytes::copy_from_slice(keys::own_part(&key)), value });
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// A batch that one of the rows refers to.
    pub fn batch(&self, id: BatchId) -> io::Result<Bytes> {
        let batch = self
            .pinned
            .borrow_owner()
            .batch(&keys::batch(self.coordinator, id), Some(self.pinned.borrow_dependent()))?;
        batch.ok_or_else(|| {
            self.pinned.borrow_owner().missing(format!("a batch from log entry {}", id.position.index))
        })
    }

    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Bytes>> {
        self.pinned.borrow_owner().get(family, key, Some(self.pinned.borrow_dependent()))
    }
}

/// Where a coordinator gathers the snapshot that it is being sent.
#[derive(Clone)]
pub struct Staging {
    store: Store,
    coordinator: CoordinatorId,
}

impl Staging {
    /// Once this is written, so is every earlier write.
    pub fn clear(&self) -> Written {
        self.store.clear_rows(self.coordinator, STAGING_GENERATION)
    }

    pub fn put_rows(&self, rows: Vec<Row>) -> Written {
        self.store.put_rows(self.coordinator, STAGING_GENERATION, rows)
    }

    pub fn put_batches(&self, batches: Vec<StoredBatch>) -> Written {
        let (coordinator, bytes) = (self.coordinator, batches.iter().map(|batch| batch.data.len()).sum());
        self.store.writer.write_sized(bytes, move |changes| {
            for batch in batches {
                changes.put_batch(&keys::batch(coordinator, batch.id), &batch.data);
            }
        })
    }

    /// Asks the disk alone, since memory may still hold a batch that is deleted there.
    pub fn has_batch(&self, id: BatchId) -> io::Result<bool> {
        Ok(self.store.db.batch(&keys::batch(self.coordinator, id), None)?.is_some())
    }

    pub fn view(&self) -> RowsView {
        self.store.view(self.coordinator, STAGING_GENERATION)
    }
}

impl RowStore {
    /// Copies the rows of `view` beside the live ones, which stay as they are.
    pub fn copy_from(&self, view: RowsView) -> impl Future<Output = io::Result<()>> + use<> {
        let (store, coordinator, generation) = (self.store.clone(), self.coordinator, self.generation + 1);
        async move {
            store.clear_rows(coordinator, generation).await?;
            let mut page = view.page(None)?;
            while let Some(last) = page.last().cloned() {
                store.put_rows(coordinator, generation, page).await?;
                page = view.page(Some(&last))?;
            }
            Ok(())
        }
    }
}
