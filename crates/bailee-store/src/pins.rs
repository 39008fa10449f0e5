//! Who may still read a batch that has been deleted. RocksDB keeps its own data for its snapshots,
//! but knows nothing of the segments.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rocksdb::Snapshot;

use crate::db::Db;

self_cell::self_cell!(
    /// A snapshot that may last as long as a transfer to another node.
    pub(crate) struct View {
        owner: Arc<Db>,
        #[covariant]
        dependent: Snapshot,
    }
);

#[derive(Default)]
pub(crate) struct Pins {
    reads: RwLock<()>,
    views: Mutex<Vec<Weak<View>>>,
}

impl Db {
    /// For one short read, which must not begin another.
    pub fn read_pinned<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        let _reading = self.pins.reads.read();
        read(&self.snapshot())
    }

    /// Returns once the reads that are under way have ended.
    pub fn await_reads(&self) {
        drop(self.pins.reads.write());
    }

    pub fn view(self: &Arc<Self>) -> Arc<View> {
        // Locked first, so that `views` misses none that was taken before it was called.
        let mut views = self.pins.views.lock();
        let view = Arc::new(View::new(self.clone(), |db| db.snapshot()));
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view));
        view
    }

    pub fn views(&self) -> Vec<Arc<View>> {
        self.pins.views.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
