//! A file that says how far RocksDB's log reached.
//!
//! RocksDB takes damage in its log for the torn end that a crash leaves, and quietly recovers to an
//! earlier state. A voter that forgot writes it had confirmed could lose the cluster its data, so
//! the end is also kept here. The file may lag, but is never ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const FILE: &str = "WATERMARK";
/// A sync for every write would double their cost. Only a loss of power can make the file lag.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Watermark {
    file: File,
    synced_at: Instant,
}

impl Watermark {
    /// With the mark that the file has, unless that is damaged.
    pub fn open(folder: &Path) -> io::Result<(Self, Option<u64>)> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(folder.join(FILE))?;
        let mut stored = [0; size_of::<u128>()];
        let is_whole = file.read_at(&mut stored, 0)? == stored.len();
        let (stored, mark) = (u128::from_be_bytes(stored), u128::from_be_bytes(stored) as u64);
        Ok((
            Self { file, synced_at: Instant::now() },
            Some(mark).filter(|_| is_whole && stored == encode(mark)),
        ))
    }

    /// Everything up to this sequence number must be on disk.
    pub fn raise(&mut self, sequence: u64, sync: bool) -> io::Result<()> {
        self.file.write_all_at(&encode(sequence).to_be_bytes(), 0)?;
        if sync || self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.synced_at = Instant::now();
            self.file.sync_data()?;
        }
        Ok(())
    }
}

/// The complement shows damage.
fn encode(mark: u64) -> u128 {
    u128::from(!mark) << 64 | u128::from(mark)
}
