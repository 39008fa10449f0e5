//! Files for the batches of large writes, which RocksDB would write twice: to its log, and to a blob file.
//!
//! A batch is appended here and synced before RocksDB is told its place, so a crash leaves only bytes
//! that nothing refers to. No file is appended to again after a restart, and none is ever rewritten:
//! deleted batches become holes, until the whole file can go.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bailee_proto::BatchPlace;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::page_cache;

const EXTENSION: &str = "batches";
/// A file takes no further write once it has this much.
const FULL_BYTES: u64 = 32 << 20;
/// How many stay in the page cache, for workers that are a little behind.
const CACHED_FILES: u64 = 4;

pub(crate) struct Segments {
    folder: PathBuf,
    /// RocksDB has been told of every batch before this.
    frontier: Mutex<Frontier>,
}

#[derive(Clone, Copy)]
pub(crate) struct Frontier {
    pub segment: u64,
    pub offset: u64,
}

/// The writer's end.
pub(crate) struct Appender {
    segments: Arc<Segments>,
    file: Option<File>,
    end: Frontier,
    is_synced: bool,
}

pub(crate) fn span(place: BatchPlace) -> Range<u64> {
    place.offset..place.offset + u64::from(place.bytes)
}

impl Segments {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let segments =
            Self { folder: folder.to_owned(), frontier: Mutex::new(Frontier { segment: 0, offset: 0 }) };
        segments.frontier.lock().segment = segments.numbers()?.into_iter().max().map_or(0, |last| last + 1);
        Ok(segments)
    }

    pub fn path(&self, segment: u64) -> PathBuf {
        self.folder.join(format!("{segment:06}.{EXTENSION}"))
    }

    pub fn numbers(&self) -> io::Result<Vec<u64>> {
        let number = |name: &str| name.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse::<u64>().ok();
        let numbers =
            fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.file_name().to_str().and_then(number)));
        numbers.filter_map(Result::transpose).collect()
    }

    /// Holes do not shorten a file.
    pub fn lengths(&self) -> io::Result<BTreeMap<u64, u64>> {
        self.numbers()?.into_iter().map(|it| Ok((it, fs::metadata(self.path(it))?.len()))).collect()
    }

    pub fn frontier(&self) -> Frontier {
        *self.frontier.lock()
    }

    /// None if the file is damaged or gone.
    pub fn read(&self, place: BatchPlace) -> io::Result<Option<Bytes>> {
        let mut batch = vec![0; place.bytes as usize];
        match File::open(self.path(place.segment))
            .and_then(|file| file.read_exact_at(&mut batch, place.offset))
        {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => Ok(None),
            read => read.map(|()| (crc_fast::crc32_iscsi(&batch) == place.checksum).then(|| batch.into())),
        }
    }
}

impl Appender {
    pub fn new(segments: Arc<Segments>) -> Self {
        Self { file: None, end: segments.frontier(), segments, is_synced: true }
    }

    pub fn append(&mut self, batch: &[u8]) -> io::Result<BatchPlace> {
        let Frontier { segment, offset } = self.end;
        let file = match &self.file {
            Some(file) => file,
            None => {
                let file = File::create_new(self.segments.path(segment))?;
                File::open(&self.segments.folder)?.sync_all()?;
                self.file.insert(file)
            }
        };
        self.is_synced = false;
        file.write_all_at(batch, offset)?;
        self.end.offset += batch.len() as u64;
        Ok(BatchPlace { segment, offset, bytes: batch.len() as u32, checksum: crc_fast::crc32_iscsi(batch) })
    }

    /// Runs `refer`, which tells RocksDB of the batches so far, once they are on disk.
    pub fn commit(&mut self, refer: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| !self.is_synced) else { return refer() };
        file.sync_data()?;
        refer()?;
        self.is_synced = true;
        if self.end.offset >= FULL_BYTES {
            (self.file, self.end) = (None, Frontier { segment: self.end.segment + 1, offset: 0 });
            if let Some(old) = self.end.segment.checked_sub(CACHED_FILES + 1) {
                page_cache::evict(&self.segments.path(old));
            }
        }
        *self.segments.frontier.lock() = self.end;
        Ok(())
    }
}
