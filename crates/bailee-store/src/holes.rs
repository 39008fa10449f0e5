//! Giving back the space of deleted batches in segments, which takes no copying and no free space.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use bailee_proto::BatchPlace;
use rangemap::RangeSet;

use crate::db::Db;
use crate::segments;

/// Whose live batches are listed at once, which bounds the memory that takes.
const MAX_SEGMENTS: usize = 1024;
const BLOCK_BYTES: u64 = 4096;

/// Frees the segments of which more than `dead_share` is dead. One that fails does not keep the others.
pub(crate) fn free_waste(db: &Db, dead_share: f64) -> io::Result<()> {
    let (mut next, mut outcome) = (Some(0), Ok(()));
    while let Some(first) = next {
        let Waste { holes, resume_at } = Waste::find(db, first, dead_share)?;
        next = resume_at;
        db.await_reads();
        for (segment, holes) in holes {
            let path = db.segments.path(segment);
            outcome = outcome.and(match holes {
                None => fs::remove_file(path),
                Some(holes) => File::options().write(true).open(path).and_then(|file| punch(&file, holes)),
            });
        }
    }
    outcome
}

/// Space that no batch has any more, though a read that is under way may still need it.
struct Waste {
    /// With None for a whole file.
    holes: BTreeMap<u64, Option<Vec<Range<u64>>>>,
    /// The segment to look on from, if this is not all.
    resume_at: Option<u64>,
}

impl Waste {
    fn find(db: &Db, first: u64, dead_share: f64) -> io::Result<Self> {
        // Taken first, so that the scans see every batch before it that is not deleted.
        let frontier = db.segments.frontier();
        let numbers = db.segments.numbers()?.into_iter().filter(|it| (first..=frontier.segment).contains(it));
        let mut live_bytes: BTreeMap<_, _> = numbers.map(|segment| (segment, 0)).collect();
        for_each_place(db, |place| {
            live_bytes.entry(place.segment).and_modify(|bytes| *bytes += u64::from(place.bytes));
        })?;

        let (mut holes, mut sparse, mut resume_at) = (BTreeMap::new(), BTreeMap::new(), None);
        for (segment, live) in live_bytes {
            let (is_open, file) = (segment == frontier.segment, fs::metadata(db.segments.path(segment))?);
            if live == 0 && !is_open {
                holes.insert(segment, None);
            } else if (live as f64) < (1.0 - dead_share) * (file.blocks() * 512) as f64 {
                if sparse.len() == MAX_SEGMENTS {
                    resume_at = Some(segment);
                    break;
                }
                sparse.insert(segment, (if is_open { frontier.offset } else { file.len() }, RangeSet::new()));
            }
        }
        if !sparse.is_empty() {
            for_each_place(db, |place| {
                if let Some((_, live)) = sparse.get_mut(&place.segment) {
                    live.insert(segments::span(place));
                }
            })?;
        }
        holes.extend(
            sparse.into_iter().map(|(segment, (end, live))| (segment, Some(live.gaps(&(0..end)).collect()))),
        );
        Ok(Self { holes, resume_at })
    }
}

/// A batch that is in a view too is visited again, which only puts off the thinning of its segment.
fn for_each_place(db: &Db, mut visit: impl FnMut(BatchPlace)) -> io::Result<()> {
    db.for_each_place(None, &mut visit)?;
    // Listed afterwards, since a view that is taken later has nothing that was deleted before.
    db.views().iter().try_for_each(|view| db.for_each_place(Some(view.borrow_dependent()), &mut visit))
}

#[cfg(target_os = "linux")]
fn punch(file: &File, holes: Vec<Range<u64>>) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    for hole in holes {
        // Whole blocks, so that none which holds a live batch is written.
        let blocks = hole.start.next_multiple_of(BLOCK_BYTES)..hole.end / BLOCK_BYTES * BLOCK_BYTES;
        if !blocks.is_empty() {
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            match fallocate(file, flags, blocks.start, blocks.end - blocks.start) {
                // This file system has no holes, so the file goes with its last batch.
                Err(rustix::io::Errno::OPNOTSUPP) => break,
                punched => punched?,
            }
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn punch(_: &File, _: Vec<Range<u64>>) -> io::Result<()> {
    Ok(())
}
