//! RocksDB: its column families, its tuning, and typed access to it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bailee_proto::BatchPlace;
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, ColumnFamily, ColumnFamilyDescriptor,
    CompactOptions, DB, DBCompressionType, DBRawIterator, LogLevel, Options, ReadOptions, Snapshot,
    WriteBatch, WriteOptions,
};

use crate::damage::Damage;
use crate::keys;
use crate::pins::Pins;
use crate::segments::{self, Appender, Segments};
use crate::watermark::Watermark;

const MIB: usize = 1 << 20;
/// A smaller batch would keep more of a segment than its own size, once its neighbours are deleted.
const MIN_SEGMENT_BATCH_BYTES: usize = 8 << 10;
/// Each pass rewrites every key, so with too little room for a useful one, none is made.
const MAX_BLOB_PASSES: f64 = 1000.0;

/// Of the file system that holds the database, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub free: u64,
    pub total: u64,
}

/// The names are part of the storage format. `keys` has the layout of each family.
#[derive(Clone, Copy)]
pub(crate) enum Family {
    Meta,
    Log,
    Rows,
    Batches,
}

impl Family {
    const ALL: [Self; 4] = [Self::Meta, Self::Log, Self::Rows, Self::Batches];

    fn name(self) -> &'static str {
        match self {
            Self::Meta => "default",
            Self::Log => "log",
            Self::Rows => "rows",
            Self::Batches => "batches",
        }
    }

    fn options(self, cache: &Cache) -> Options {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(cache);
        table.set_cache_index_and_filter_blocks(true);
        let mut options = Options::default();
        options.set_block_based_table_factory(&table);
        options.set_compression_type(DBCompressionType::None);
        options.set_write_buffer_size(8 * MIB);
        options.set_max_write_buffer_number(3);
        // A compaction's copies must fit in the space that is left when produces are refused.
        options.set_target_file_size_base(8 * MIB as u64);
        options.set_max_bytes_for_level_base(32 * MIB as u64);
        options.set_max_compaction_bytes(64 * MIB as u64);
        if let Self::Batches = self {
            options.set_write_buffer_size(32 * MIB);
            // Compaction then moves only keys, and a batch stays where its flush put it.
            options.set_enable_blob_files(true);
            options.set_min_blob_size(256);
        }
        options
    }
}

pub(crate) struct Db {
    rocks: DB,
    watermark: Mutex<Watermark>,
    pub segments: Arc<Segments>,
    pub pins: Pins,
    pub damage: Damage,
}

impl Db {
    pub fn open(path: &Path, must_exist: bool) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let mut options = Options::default();
        options.create_if_missing(!must_exist);
        options.create_missing_column_families(!must_exist);
        // Bounds what a restart replays, and the space that an emptied node keeps.
        options.set_max_total_wal_size(24 * MIB as u64);
        // Syncing a file that is overwritten in place needs no write to the file system's journal.
        options.set_recycle_log_file_num(2);
        // Or the log's next fsync would wait behind a whole flush.
        options.set_bytes_per_sync(4 * MIB as u64);
        // Notices the loss of a log file that is not the last.
        options.set_track_and_verify_wals_in_manifest(true);
        options.set_avoid_unnecessary_blocking_io(true);
        // The least that gives two flush threads. One may spend seconds deleting the files that
        // retention has freed, and writes would stop if no other could flush meanwhile.
        options.set_max_background_jobs(8);
        options.set_max_open_files(2048);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(3);
        options.set_max_log_file_size(16 * MIB);
        options.set_stats_dump_period_sec(0);
        let cache = Cache::new_lru_cache(32 * MIB);
        let families =
            Family::ALL.map(|family| ColumnFamilyDescriptor::new(family.name(), family.options(&cache)));
        let ((mut watermark, mark), damage) = (Watermark::open(path)?, Damage::default());
        let mark = if must_exist { mark.map_err(|cause| damage.report(cause))? } else { 0 };
        let rocks = DB::open_cf_descriptors(&options, path, families).map_err(|error| damage.check(error))?;
        let recovered = rocks.latest_sequence_number();
        if recovered < mark {
            return Err(damage.report(format!("its log ends at write {recovered}, but had reached {mark}")));
        }
        watermark.raise(recovered, true)?;
        fs::File::open(path)?.sync_all()?;
        let (watermark, segments) = (Mutex::new(watermark), Segments::open(path)?.into());
        let db = Self { rocks, watermark, segments, pins: Pins::default(), damage };
        db.check_segments().map(|()| db)
    }

    fn family(&self, family: Family) -> &ColumnFamily {
        self.rocks.cf_handle(family.name()).expect("every family is opened")
    }

    /// Reports that something that must be stored is not.
    pub fn missing(&self, what: String) -> io::Error {
        self.damage.report(format!("{what} is missing from the database"))
    }

    /// Keeps no batch in a segment, for which there is `pins`.
    pub fn snapshot(&self) -> Snapshot<'_> {
        self.rocks.snapshot()
    }

    pub fn get(&self, family: Family, key: &[u8], at: Option<&Snapshot>) -> io::Result<Option<Bytes>> {
        let value = self.rocks.get_pinned_cf_opt(self.family(family), key, &read_options(at));
        Ok(value.map_err(|error| self.damage.check(error))?.as_deref().map(Bytes::copy_from_slice))
    }

    /// A batch, wherever it is.
    pub fn batch(&self, key: &[u8], at: Option<&Snapshot>) -> io::Result<Option<Bytes>> {
        let Some(at) = at else { return self.read_pinned(|at| self.batch(key, Some(at))) };
        let Some(place) = self.get(Family::Batches, &keys::place(key), Some(at))? else {
            return self.get(Family::Batches, key, Some(at));
        };
        let place = BatchPlace::decode(place)?;
        let damaged = || {
            self.damage.report(format!("a batch in segment {} fails its checksum or is gone", place.segment))
        };
        self.segments.read(place)?.ok_or_else(damaged).map(Some)
    }

    /// Of every batch in a segment.
    pub fn for_each_place(&self, at: Option<&Snapshot>, mut visit: impl FnMut(BatchPlace)) -> io::Result<()> {
        for row in self.scan(Family::Batches, keys::places(), at) {
            visit(BatchPlace::decode(row?.1)?);
        }
        Ok(())
    }

    /// As RocksDB does for its own files, so that a node does not vote with batches that it has lost.
    fn check_segments(&self) -> io::Result<()> {
        let lengths = self.segments.lengths()?;
        let mut short = None;
        self.for_each_place(None, |place| {
            if lengths.get(&place.segment).is_none_or(|&length| length < segments::span(place).end) {
                short = Some(place.segment);
            }
        })?;
        short.map_or(Ok(()), |segment| {
            Err(self.damage.report(format!("segment {segment} is cut short or gone")))
        })
    }

    pub fn load<M: Message + Default>(&self, family: Family, key: &[u8]) -> io::Result<Option<M>> {
        Ok(self.get(family, key, None)?.map(M::decode).transpose()?)
    }

    /// The keys and values in `keys`, ascending.
    pub fn scan<'a>(&'a self, family: Family, keys: Range<Vec<u8>>, at: Option<&Snapshot>) -> Scan<'a> {
        let mut cursor = self.cursor(family, keys, at);
        cursor.seek_to_first();
        Scan { cursor, started: false, damage: &self.damage }
    }

    /// The value of the highest key in `keys`.
    pub fn last<M: Message + Default>(&self, family: Family, keys: Range<Vec<u8>>) -> io::Result<Option<M>> {
        let mut cursor = self.cursor(family, keys, None);
        cursor.seek_to_last();
        cursor.status().map_err(|error| self.damage.check(error))?;
        Ok(cursor.value().map(M::decode).transpose()?)
    }

    fn cursor(&self, family: Family, keys: Range<Vec<u8>>, at: Option<&Snapshot>) -> DBRawIterator<'_> {
        let mut options = read_options(at);
        options.set_iterate_range(keys);
        self.rocks.raw_iterator_cf_opt(self.family(family), options)
    }

    /// Returns once the batch is on disk.
    pub fn write(&self, batch: WriteBatch) -> io::Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.rocks.write_opt(batch, &options).map_err(|error| self.damage.check(error))?;
        self.watermark.lock().raise(self.rocks.latest_sequence_number(), false)
    }

    /// Every flush to a file with a lower number has finished. All kinds of file share the numbers.
    pub fn flushed_below(&self) -> Option<u64> {
        self.rocks.property_int_value("rocksdb.min-log-number-to-keep").ok()?
    }

    pub fn blob_path(&self, number: u64) -> PathBuf {
        self.rocks.path().join(format!("{number:06}.blob"))
    }

    pub fn space(&self) -> io::Result<Space> {
        let disk = rustix::fs::statvfs(self.rocks.path())?;
        Ok(Space { free: disk.f_bavail * disk.f_frsize, total: disk.f_blocks * disk.f_frsize })
    }

    /// Deleting frees nothing until it is compacted, and a blob file goes only with its last batch.
    /// Topics share those files, so once `dead_share` of their bytes is dead, the rest is moved.
    pub fn reclaim(&self, dead_share: f64) -> io::Result<()> {
        for family in Family::ALL {
            self.compact(family, BottommostLevelCompaction::Skip);
        }
        let blob_bytes = |property| {
            let bytes = self.rocks.property_int_value_cf(self.family(Family::Batches), property);
            bytes.map(|bytes| bytes.unwrap_or(0) as f64).map_err(io::Error::other)
        };
        let mut moved = 0.0;
        while moved < 1.0 {
            let stored = blob_bytes("rocksdb.live-blob-file-size")?;
            // The copies need room before the old files can go.
            let room = self.space()?.free as f64 / 2.0;
            if blob_bytes("rocksdb.live-blob-file-garbage-size")? <= dead_share * stored
                || room < stored / MAX_BLOB_PASSES
            {
                break;
            }
            let oldest = (room / stored).min(1.0);
            self.set_blob_collection(oldest)?;
            self.compact(Family::Batches, BottommostLevelCompaction::ForceOptimized);
            self.set_blob_collection(0.0)?;
            moved += oldest;
        }
        Ok(())
    }

    fn compact(&self, family: Family, bottom: BottommostLevelCompaction) {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(bottom);
        self.rocks.compact_range_cf_opt(self.family(family), None::<&[u8]>, None::<&[u8]>, &options);
    }

    /// Has compaction move the batches out of this share of the blob files, the oldest first.
    fn set_blob_collection(&self, oldest: f64) -> io::Result<()> {
        let options = [
            ("enable_blob_garbage_collection", &(oldest > 0.0).to_string()[..]),
            ("blob_garbage_collection_age_cutoff", &oldest.to_string()),
        ];
        self.rocks.set_options_cf(self.family(Family::Batches), &options).map_err(io::Error::other)
    }

    pub fn stop(&self) {
        self.rocks.cancel_all_background_work(true);
    }
}

fn read_options(at: Option<&Snapshot>) -> ReadOptions {
    let mut options = ReadOptions::default();
    if let Some(snapshot) = at {
        options.set_snapshot(snapshot);
    }
    options
}

pub(crate) struct Scan<'a> {
    cursor: DBRawIterator<'a>,
    started: bool,
    damage: &'a Damage,
}

impl Iterator for Scan<'_> {
    type Item = io::Result<(Vec<u8>, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        if std::mem::replace(&mut self.started, true) && self.cursor.valid() {
            self.cursor.next();
        }
        match self.cursor.item() {
            Some((key, value)) => Some(Ok((key.to_vec(), Bytes::copy_from_slice(value)))),
            None => self.cursor.status().err().map(|error| Err(self.damage.check(error))),
        }
    }
}

/// Writes that will take effect together.
pub(crate) struct Changes<'a> {
    pub db: &'a Db,
    pub batch: &'a mut WriteBatch,
    /// In a write that is large enough to be worth a second fsync.
    pub appender: Option<&'a mut Appender>,
    /// Set if a batch could not be appended.
    pub failure: &'a mut Option<String>,
}

impl Changes<'_> {
    pub fn put(&mut self, family: Family, key: &[u8], value: &[u8]) {
        self.batch.put_cf(self.db.family(family), key, value);
    }

    pub fn store(&mut self, family: Family, key: &[u8], value: &impl Message) {
        self.put(family, key, &value.encode_to_vec());
    }

    pub fn put_batch(&mut self, key: &[u8], batch: &[u8]) {
        let appender = self
            .appender
            .as_mut()
            .filter(|_| batch.len() >= MIN_SEGMENT_BATCH_BYTES && self.failure.is_none());
        match appender.map(|appender| appender.append(batch)) {
            None => self.put(Family::Batches, key, batch),
            Some(Ok(place)) => self.store(Family::Batches, &keys::place(key), &place),
            Some(Err(error)) => *self.failure = Some(format!("cannot write a segment: {error}")),
        }
    }

    pub fn delete_batch(&mut self, key: &[u8]) {
        self.delete(Family::Batches, &keys::place(key));
        self.delete(Family::Batches, key);
    }

    pub fn delete_batches(&mut self, batches: Range<Vec<u8>>) {
        self.delete_range(Family::Batches, keys::place(&batches.start)..keys::place(&batches.end));
        self.delete_range(Family::Batches, batches);
    }

    pub fn delete(&mut self, family: Family, key: &[u8]) {
        self.batch.delete_cf(self.db.family(family), key);
    }

    pub fn delete_range(&mut self, family: Family, keys: Range<Vec<u8>>) {
        // An empty one takes a sequence number that recovery does not give back.
        if !keys.is_empty() {
            self.batch.delete_range_cf(self.db.family(family), keys.start, keys.end);
        }
    }
}
