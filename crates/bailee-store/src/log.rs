//! One coordinator's Raft log and vote.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bailee_proto::{CoordinatorId, Entry, LogId, Proposal, SlottedBatch, Vote};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::db::{Changes, Family};
use crate::{Store, Written, garbage, keys};

/// Clones share the log.
#[derive(Clone)]
pub struct Log {
    store: Store,
    coordinator: CoordinatorId,
    state: Arc<Mutex<State>>,
}

struct State {
    bounds: LogBounds,
    /// Where a log that was never purged begins: at 0, except in openraft's storage suite.
    origin: u64,
    truncations: u64,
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
            state: Arc::new(Mutex::new(State { bounds, origin: 0, truncations: 0, vote, appended_bytes: 0 })),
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
        let entries: Arc<[_]> = entries.map(crate::tail::detach).collect();
        let (coordinator, tail, written) = (self.coordinator, self.store.tail.clone(), entries.clone());
        tail.insert(coordinator, &entries);
        let bytes: usize = entries.iter().map(|entry| entry.encoded_len()).sum();
        let keys: usize = entries.iter().map(|entry| 1 + batches_of(entry).count()).sum();
        if let Some(last) = entries.last() {
            let mut state = self.state.lock();
            if state.bounds.last.replace(last.id).is_none() {
                state.origin = entries[0].id.index;
            }
            state.appended_bytes += bytes as u64;
        }
        self.store.writer.write_then(
            bytes + keys * keys::ROOM,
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
        let truncations = self.state.lock().truncations;
        let held = self.held();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for index in indexes.start.max(held.start)..indexes.end.min(held.end) {
            let entry = match self.store.tail.entry(self.coordinator, index) {
                Some(entry) => Entry::clone(&entry),
                None => match self.read_from_disk(index, payloads)? {
                    Some(entry) => entry,
                    None if self.held().contains(&index) && self.state.lock().truncations == truncations => {
                        return Err(self.store.db.missing(format!("log entry {index}")));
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
        state.truncations += 1;
        if after(state.bounds.last) > doomed.start {
            state.bounds.last = last.or(state.bounds.purged);
        }
        self.store.tail.remove(coordinator, doomed.clone());
        Ok(self.store.writer.write(move |changes| {
            changes.delete_range(Family::Log, keys::entries(coordinator, doomed));
            for entry in &entries {
                for batch in batches_of(entry) {
                    changes.delete_batch(&keys::batch(coordinator, batch.id(entry.id)));
                }
            }
        }))
    }

    /// Removes the entries up to `last`.
    pub fn purge(&self, last: LogId) -> Written {
        // Locked until the write is queued, so that no garbage is deleted ahead of it.
        let (coordinator, bounds) = (self.coordinator, &mut self.state.lock().bounds);
        if after(bounds.last) <= last.index {
            bounds.last = Some(last);
        }
        let first = after(bounds.purged.replace(last)).min(last.index);
        self.store.writer.write(move |changes| {
            changes.delete_range(Family::Log, keys::entries(coordinator, first..last.index + 1));
            changes.store(Family::Meta, &keys::purged(coordinator), &last);
        })
    }

    /// Deletes the batches that only purged entries still referred to. Returns the index to purge
    /// up to, if that would free much more.
    pub async fn collect_garbage(&self) -> io::Result<Option<u64>> {
        garbage::collect(&self.store, self.coordinator, self.held().start).await
    }

    fn held(&self) -> Range<u64> {
        let State { bounds, origin, .. } = *self.state.lock();
        after(bounds.purged).max(origin)..after(bounds.last)
    }

    fn read_from_disk(&self, index: u64, payloads: Payloads) -> io::Result<Option<Entry>> {
        let db = &self.store.db;
        // An entry and its batches are written and deleted together.
        db.read_pinned(|pinned| {
            let Some(entry) = db.get(Family::Log, &keys::entry(self.coordinator, index), Some(pinned))?
            else {
                return Ok(None);
            };
            let mut entry = Entry::decode(entry)?;
            if let (Payloads::Required, Some(proposal)) = (payloads, &mut entry.proposal) {
                for batch in &mut proposal.batches {
                    let data = db.batch(&keys::batch(self.coordinator, batch.id(entry.id)), Some(pinned))?;
                    batch.data = data.ok_or_else(|| db.missing(format!("a batch of log entry {index}")))?;
                }
            }
            Ok(Some(entry))
        })
    }
}

fn write_entry(changes: &mut Changes, coordinator: CoordinatorId, entry: &Entry) {
    for batch in batches_of(entry) {
        changes.put_batch(&keys::batch(coordinator, batch.id(entry.id)), &batch.data);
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

fn batches_of(entry: &Entry) -> impl Iterator<Item = &SlottedBatch> {
    entry.proposal.iter().flat_map(|proposal| &proposal.batches)
}

fn after(id: Option<LogId>) -> u64 {
    id.map_or(0, |id| id.index + 1)
}
