//! Taking all but the newest blob files out of the page cache.
//!
//! Workers that keep up have had those batches from memory. Letting them fill the cache costs a busy
//! node a third more CPU than reusing the same pages, and direct I/O halves what the disk takes.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::db::Db;

/// For workers that are a little behind. A busy node's files have about 24 MB each.
const KEPT_FILES: usize = 6;
const LOOK_EVERY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Evictor {
    written_bytes: usize,
    /// The first file number that has not been looked at.
    next: Option<u64>,
    /// Oldest first.
    kept: VecDeque<PathBuf>,
}

impl Evictor {
    pub fn note_write(&mut self, db: &Db, bytes: usize) {
        self.written_bytes += bytes;
        if self.written_bytes >= LOOK_EVERY_BYTES {
            self.written_bytes = 0;
            self.take_old_files(db).into_iter().for_each(|path| evict(&path));
        }
    }

    /// Tries each new number, since listing the folder would take longer the more it holds.
    fn take_old_files(&mut self, db: &Db) -> Vec<PathBuf> {
        let Some(end) = db.flushed_below() else { return Vec::new() };
        let numbers = self.next.replace(end).unwrap_or(end)..end;
        self.kept.extend(numbers.map(|number| db.blob_path(number)).filter(|path| path.exists()));
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_FILES)).collect()
    }
}

/// It is only advice, and the file may have been deleted since.
pub(crate) fn evict(path: &Path) {
    drop(File::open(path).and_then(drop_pages));
}

#[cfg(target_os = "linux")]
fn drop_pages(file: File) -> io::Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn drop_pages(_: File) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rocksdb::WriteBatch;

    use super::*;
    use crate::db::Changes;

    #[test]
    fn each_blob_file_is_evicted_once_when_enough_newer_ones_follow() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let (db, mut evictor) = (Db::open(folder.path(), false)?, Evictor::default());
        let mut evicted = evictor.take_old_files(&db);
        for key in 0..KEPT_FILES as u8 + 4 {
            let mut batch = WriteBatch::default();
            Changes { db: &db, batch: &mut batch, appender: None, failure: &mut None }
                .put_batch(&[key], &[key; 1000]);
            db.write(batch)?;
            // This flushes, which makes a file.
            db.reclaim(1.0)?;
            evicted.extend(evictor.take_old_files(&db));
        }
        let files = std::fs::read_dir(folder.path())?.flatten().map(|entry| entry.path());
        let blobs =
            files.filter(|path| path.extension().is_some_and(|it| it == "blob")).sorted().collect_vec();
        // The newest is not yet known to be whole.
        assert_eq!(evicted, blobs[..blobs.len() - KEPT_FILES - 1]);
        drop_pages(File::open(&evicted[0])?)
    }
}
