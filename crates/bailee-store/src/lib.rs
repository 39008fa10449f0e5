//! A node's data folder: every coordinator's Raft log, batches and rows, in one RocksDB.
//!
//! Each batch is stored once, as its producer encoded it: in RocksDB, or under load in a file beside
//! it. Log entries and the offset index only refer to it. All writes go through one thread, in order,
//! and those that wait together share an fsync, whichever coordinators they belong to.

mod batches;
mod damage;
mod db;
mod folder;
mod garbage;
mod holes;
mod keys;
mod log;
mod page_cache;
mod pins;
mod reclaim;
mod rows;
mod segments;
mod snapshot;
mod tail;
mod watermark;
mod writer;

use std::io;
use std::path::Path;
use std::sync::Arc;

use bailee_proto::CoordinatorId;

pub use batches::Batches;
pub use db::Space;
pub use folder::{FORMAT_VERSION, Folder, FolderError};
pub use log::{Log, LogBounds, Payloads};
pub use rows::RowStore;
pub use snapshot::{RowsView, Staging};
pub use writer::{Pacer, WriteQueue, Written};

use crate::db::{Db, Family};
use crate::reclaim::Reclaimer;
use crate::tail::Tail;
use crate::writer::Writer;

/// The open database. Clones share it.
#[derive(Clone)]
pub struct Store {
    db: Arc<Db>,
    writer: Arc<Writer>,
    reclaimer: Arc<Reclaimer>,
    tail: Arc<Tail>,
}

impl Store {
    /// With `must_exist`, a missing database is an error: a voter must not forget what it promised.
    pub fn open(path: &Path, must_exist: bool) -> io::Result<Self> {
        Self::open_paced(path, must_exist, None)
    }

    fn open_paced(path: &Path, must_exist: bool, pacer: Option<&Pacer>) -> io::Result<Self> {
        let db = Arc::new(Db::open(path, must_exist)?);
        let (writer, reclaimer) =
            (Writer::start(db.clone(), pacer)?.into(), Reclaimer::start(db.clone(), path)?.into());
        Ok(Self { db, writer, reclaimer, tail: Arc::default() })
    }

    pub fn space(&self) -> io::Result<Space> {
        self.db.space()
    }

    /// While it is, deleted batches are worth rewriting many others for.
    pub fn set_short_of_space(&self, is_short: bool) {
        self.reclaimer.set_short_of_space(is_short);
    }

    /// What was found damaged, if anything. The store must not be used after that.
    pub fn damage(&self) -> Option<String> {
        self.db.damage.cause.get().cloned()
    }

    /// Resolves once there is [`Store::damage`].
    pub async fn damaged(&self) {
        self.db.damage.found.cancelled().await;
    }

    /// A number for the write that the disk is busy with, if it is.
    pub fn write_under_way(&self) -> Option<u64> {
        self.writer.under_way()
    }

    /// Counts a start of the node, and returns its number.
    pub async fn begin_run(&self) -> io::Result<u64> {
        let run = self.db.load::<u64>(Family::Meta, keys::RUN)?.unwrap_or(0) + 1;
        self.writer.write(move |changes| changes.store(Family::Meta, keys::RUN, &run)).await?;
        Ok(run)
    }

    /// Open each coordinator's log once, and clone the result.
    pub fn log(&self, coordinator: CoordinatorId) -> io::Result<Log> {
        Log::open(self.clone(), coordinator)
    }

    /// The coordinator's rows as of its last checkpoint.
    pub fn rows(&self, coordinator: CoordinatorId) -> io::Result<(RowStore, bailee_proto::Applied)> {
        RowStore::open(self.clone(), coordinator)
    }

    pub fn batches(&self, coordinator: CoordinatorId) -> Batches {
        Batches::new(self.clone(), coordinator)
    }

    /// Drops from memory the log entries that were already there at the previous call.
    pub fn age_tail(&self) {
        self.tail.age();
    }

    /// Finishes the writes under way and stops RocksDB's own threads, so that the process can exit.
    pub async fn close(&self) -> io::Result<()> {
        self.writer.write(|_| {}).await?;
        self.db.stop();
        Ok(())
    }
}
