//! One coordinator's Raft log and vote.

use std::ops::Range;
use std::sync::Arc;
use std::{io, thread};

use bailee_proto::{CoordinatorId, Entry, GarbageList, LogId, Proposal, SlottedBatch, Vote, garbage};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::db::{Changes, Family};
use crate::{Store, Written, keys};

/// Clones share the log.
#[derive(Clone)]
pub struct Log {
    store: Store,
    coordinator: CoordinatorId,
    state: Arc<Mutex<State>>,
}

struct State {
    bounds: LogBounds,
    vote: Option<Vote>,
    appended_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogBounds {
    pub purged: Option<LogId>,
    /// Equal to `purged` when the log is empty.
    pub last: Option<LogId>,
}

/// Whether entries are read with the bytes of their batches, which `apply` does not need.
#[derive(Clone, Copy, PartialEq)]
pub enum Payloads {
    Required,
    Optional,
}

impl Log {
    pub(crate) fn open(store: Store, coordinator: CoordinatorId) -> io::Result<Self> {
        let purged = store.db.load(Family::Meta, &keys::purged(coordinator))?;
        let last = store.db.last::<Entry>(Family::Log, keys::entries(coordinator, 0..u64::MAX))?;
        let bounds = LogBounds { purged, last: last.map(|entry| entry.id).or(purged) };
        let vote = store.db.load(Family::Meta, &keys::vote(coordinator))?;
        Ok(Self {
            store,
            coordinator,
            state: Arc::new(Mutex::new(State { bounds, vote, appended_bytes: 0 })),
        })
    }

    pub fn bounds(&self) -> LogBounds {
        self.state.lock().bounds
    }

    pub fn vote(&self) -> Option<Vote> {
        self.state.lock().vote
    }

    /// Since the log was opened, batches included.
    pub fn appended_bytes(&self) -> u64 {
        self.state.lock().appended_bytes
    }

    pub async fn save_vote(&self, vote: Vote) -> io::Result<()> {
        let key = keys::vote(self.coordinator);
        self.store.writer.write(move |changes| changes.store(Family::Meta, &key, &vote)).await?;
        self.state.lock().vote = Some(vote);
        Ok(())
    }

    /// The entries can be read at once. `done` is called when they are on disk.
    pub fn append(
        &self,
        entries: impl Iterator<Item = Entry>,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let entries: Arc<[_]> = entries.map(Arc::new).collect();
        let (coordinator, tail, written) = (self.coordinator, self.store.tail.clone(), entries.clone());
        tail.insert(coordinator, &entries);
        if let Some(last) = entries.last() {
            let mut state = self.state.lock();
            state.bounds.last = Some(last.id);
            state.appended_bytes += entries.iter().map(|entry| entry.encoded_len() as u64).sum::<u64>();
        }
        self.store.writer.write_then(
            move |changes| entries.iter().for_each(|entry| write_entry(changes, coordinator, entry)),
            move |result| {
                let on_disk = result.is_ok();
                done(result);
                if on_disk {
                    tail.mark_written(coordinator, &written);
                }
            },
        );
    }

    /// Whether reading from `index` on will need the disk.
    pub fn is_cold(&self, index: u64) -> bool {
        let held = self.held();
        let first = index.max(held.start);
        first < held.end && self.store.tail.entry(self.coordinator, first).is_none()
    }

    /// The entries that the log has in `indexes`, up to the one that reaches `max_bytes`.
    pub fn read(&self, indexes: Range<u64>, payloads: Payloads, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let held = self.held();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for index in indexes.start.max(held.start)..indexes.end.min(held.end) {
            let entry = match self.store.tail.entry(self.coordinator, index) {
                Some(entry) => Entry::clone(&entry),
                None => match self.read_from_disk(index, payloads)? {
                    Some(entry) => entry,
                    None if self.held().contains(&index) => {
                        return Err(missing(format!("log entry {index}")));
                    }
                    // Truncated or purged since this read began.
                    None => break,
                },
            };
            bytes += entry.encoded_len();
            entries.push(entry);
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    /// Removes the entries after `last`. Their batches go too, unless `keep_batches`.
    pub fn truncate_after(&self, last: Option<LogId>, keep_batches: bool) -> io::Result<Written> {
        let (coordinator, doomed) = (self.coordinator, after(last)..u64::MAX);
        let entries = if keep_batches {
            Vec::new()
        } else {
            self.read(doomed.clone(), Payloads::Optional, usize::MAX)?
        };
        let mut state = self.state.lock();
        if after(state.bounds.last) > doomed.start {
            state.bounds.last = last.or(state.bounds.purged);
        }
        self.store.tail.remove(coordinator, doomed.clone());
        Ok(self.store.writer.write(move |changes| {
            changes.delete_range(Family::Log, keys::entries(coordinator, doomed));
            for entry in &entries {
                for batch in batches_of(entry) {
                    changes.delete(Family::Batches, &keys::batch(coordinator, batch.id(entry.id)));
                }
            }
        }))
    }

    /// Removes the entries up to `last`, and with them the batches that only they still referred to.
    pub async fn purge(&self, last: LogId) -> io::Result<()> {
        let (coordinator, db) = (self.coordinator, &self.store.db);
        let due = keys::garbage(coordinator, 0)..keys::garbage(coordinator, last.index + 1);
        let mut lists = Vec::new();
        for row in db.scan(Family::Meta, due, None) {
            let (key, list) = row?;
            lists.push((key, GarbageList::decode(list)?));
        }
        let reclaimable = span_of_dropped_partitions(coordinator, &lists);
        let first = {
            let bounds = &mut self.state.lock().bounds;
            if after(bounds.last) <= last.index {
                bounds.last = Some(last);
            }
            after(bounds.purged.replace(last)).min(last.index)
        };
        let written = self.store.writer.write(move |changes| {
            changes.delete_range(Family::Log, keys::entries(coordinator, first..last.index + 1));
            changes.store(Family::Meta, &keys::purged(coordinator), &last);
            lists.iter().for_each(|(key, list)| collect_garbage(changes, coordinator, key, list));
        });
        written.await?;
        if let Some(keys) = reclaimable {
            let db = db.clone();
            thread::Builder::new()
                .name("bailee-reclaim".into())
                .spawn(move || db.compact(Family::Batches, keys))?;
        }
        Ok(())
    }

    fn held(&self) -> Range<u64> {
        let bounds = self.bounds();
        after(bounds.purged)..after(bounds.last)
    }

    fn read_from_disk(&self, index: u64, payloads: Payloads) -> io::Result<Option<Entry>> {
        let db = &self.store.db;
        // An entry and its batches are written and deleted together.
        let pinned = db.pin();
        let Some(entry) = db.get(Family::Log, &keys::entry(self.coordinator, index), Some(&pinned))? else {
            return Ok(None);
        };
        let mut entry = Entry::decode(entry)?;
        if let (Payloads::Required, Some(proposal)) = (payloads, &mut entry.proposal) {
            for batch in &mut proposal.batches {
                let data = db.get(
                    Family::Batches,
                    &keys::batch(self.coordinator, batch.id(entry.id)),
                    Some(&pinned),
                )?;
                batch.data = data.ok_or_else(|| missing(format!("a batch of log entry {index}")))?;
            }
        }
        Ok(Some(entry))
    }
}

fn write_entry(changes: &mut Changes, coordinator: CoordinatorId, entry: &Entry) {
    for batch in batches_of(entry) {
        changes.put(Family::Batches, &keys::batch(coordinator, batch.id(entry.id)), &batch.data);
    }
    let references = |proposal: &Proposal| Proposal {
        round: proposal.round.clone(),
        batches: proposal.batches.iter().map(|batch| SlottedBatch { data: Bytes::new(), ..*batch }).collect(),
    };
    let stored = Entry {
        id: entry.id,
        proposal: entry.proposal.as_ref().map(references),
        membership: entry.membership.clone(),
    };
    changes.store(Family::Log, &keys::entry(coordinator, entry.id.index), &stored);
}

fn collect_garbage(changes: &mut Changes, coordinator: CoordinatorId, key: &[u8], list: &GarbageList) {
    for kind in list.garbage.iter().filter_map(|garbage| garbage.kind) {
        match kind {
            garbage::Kind::Batch(id) => changes.delete(Family::Batches, &keys::batch(coordinator, id)),
            // Later entries may still refer to batches that the partition went on to refuse.
            garbage::Kind::Partition(partition) => {
                let indexes = 0..keys::garbage_index(key) + 1;
                changes.delete_range(Family::Batches, keys::batches(coordinator, partition, indexes));
            }
        }
    }
    changes.delete(Family::Meta, key);
}

fn span_of_dropped_partitions(
    coordinator: CoordinatorId,
    lists: &[(Vec<u8>, GarbageList)],
) -> Option<Range<Vec<u8>>> {
    let dropped = lists.iter().flat_map(|(_, list)| &list.garbage).filter_map(|garbage| match garbage.kind {
        Some(garbage::Kind::Partition(partition)) => Some(keys::batches(coordinator, partition, 0..u64::MAX)),
        _ => None,
    });
    dropped.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

fn batches_of(entry: &Entry) -> impl Iterator<Item = &SlottedBatch> {
    entry.proposal.iter().flat_map(|proposal| &proposal.batches)
}

fn after(id: Option<LogId>) -> u64 {
    id.map_or(0, |id| id.index + 1)
}

pub(crate) fn missing(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{what} is missing from the database"))
}
