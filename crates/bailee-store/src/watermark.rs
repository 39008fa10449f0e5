//! A file that says how far RocksDB's log and manifest reached.
//!
//! RocksDB takes damage in either for the torn end that a crash leaves, and quietly recovers to an
//! earlier state. A voter that forgot writes it had confirmed could lose the cluster its data, so
//! their ends are also kept here. The file may lag, but is never ahead.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};

const FILE: &str = "WATERMARK";
const FILE_BYTES: usize = 3 * size_of::<u64>() + size_of::<u32>();
/// A sync for every write would double their cost. Only a loss of power can make the file lag.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Watermark {
    folder: PathBuf,
    file: File,
    manifest: Manifest,
    synced_at: Instant,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Manifest {
    number: u64,
    bytes: u64,
}

impl Watermark {
    /// With the sequence number that the log must reach, or else what is damaged. Call this before
    /// RocksDB opens the folder, since that replaces the manifest.
    pub fn open(folder: &Path) -> io::Result<(Self, Result<u64, String>)> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(folder.join(FILE))?;
        let mark = match (decode(&fs::read(folder.join(FILE))?), current_manifest(folder)) {
            (None, _) => Err(format!("its {FILE} file is unreadable")),
            (Some((_, was)), Ok((is, _))) if is.number == was.number && is.bytes < was.bytes => {
                Err(format!("its manifest has {} bytes, but had {}", is.bytes, was.bytes))
            }
            (Some((sequence, _)), _) => Ok(sequence),
        };
        Ok((
            Self {
                folder: folder.to_owned(),
                file,
                manifest: Manifest::default(),
                synced_at: Instant::now(),
            },
            mark,
        ))
    }

    /// Everything up to this sequence number must be on disk.
    pub fn raise(&mut self, sequence: u64, sync: bool) -> io::Result<()> {
        let sync = sync || self.synced_at.elapsed() >= SYNC_INTERVAL;
        // RocksDB may be between two manifests, or between a write and its sync.
        if sync
            && let Ok((manifest, file)) = current_manifest(&self.folder)
            && manifest != self.manifest
        {
            file.sync_data()?;
            self.manifest = manifest;
        }
        let mut stored = Vec::with_capacity(FILE_BYTES);
        [sequence, self.manifest.number, self.manifest.bytes]
            .into_iter()
            .for_each(|number| stored.put_u64(number));
        stored.put_u32(crc_fast::crc32_iscsi(&stored));
        self.file.write_all_at(&stored, 0)?;
        if sync {
            self.synced_at = Instant::now();
            self.file.sync_data()?;
        }
        Ok(())
    }
}

fn decode(stored: &[u8]) -> Option<(u64, Manifest)> {
    let (mut numbers, checksum) = stored.split_last_chunk().filter(|_| stored.len() == FILE_BYTES)?;
    (crc_fast::crc32_iscsi(numbers) == u32::from_be_bytes(*checksum))
        .then(|| (numbers.get_u64(), Manifest { number: numbers.get_u64(), bytes: numbers.get_u64() }))
}

fn current_manifest(folder: &Path) -> io::Result<(Manifest, File)> {
    let name = fs::read_to_string(folder.join("CURRENT"))?;
    let number = name.trim().trim_start_matches("MANIFEST-").parse().map_err(io::Error::other)?;
    let file = File::open(folder.join(name.trim()))?;
    Ok((Manifest { number, bytes: file.metadata()?.len() }, file))
}
