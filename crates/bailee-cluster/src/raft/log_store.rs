//! The store's log, as openraft wants it.
//!
//! The committed index is not saved. A restarted replica stays at its checkpoint until a leader says
//! what is committed, and nothing is read from it without first asking that leader.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use bailee_store::{Log, Payloads};
use futures::{Stream, stream};
use openraft::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use super::Types;
use super::convert::Convert;
use super::transfer::Transfers;
use crate::blocking;

/// Of one request to a follower, unless a single entry is larger.
const MAX_REPLICATION_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct LogStore {
    pub log: Log,
    pub transfers: Arc<Transfers>,
}

impl LogStore {
    async fn read(
        &self,
        indexes: Range<u64>,
        payloads: Payloads,
        max_bytes: usize,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let entries = if self.log.is_cold(indexes.start) {
            let log = self.log.clone();
            blocking(move || log.read(indexes, payloads, max_bytes)).await?
        } else {
            self.log.read(indexes, payloads, max_bytes)?
        };
        Ok(Convert::from_message(entries))
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        self.read(half_open(range), Payloads::Required, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        self.read(start..end, Payloads::Required, MAX_REPLICATION_BYTES).await
    }

    /// Only `apply` reads this way, and it collects all that it is behind by.
    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl Stream<Item = io::Result<EntryOf<Types>>> + Send {
        let (entries, error) = match self.read(half_open(range), Payloads::Optional, usize::MAX).await {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        stream::iter(entries.into_iter().map(Ok).chain(error.map(Err)))
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(Convert::from_message(self.log.vote()))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let bounds = self.log.bounds();
        Ok(LogState {
            last_purged_log_id: Convert::from_message(bounds.purged),
            last_log_id: Convert::from_message(bounds.last),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.log.save_vote(vote.into_message()).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        self.log.append(entries.into_iter().map(Convert::into_message), move |result| {
            flushed.io_completed(result)
        });
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        // Before it installs a snapshot, openraft may truncate entries that turn out to be committed,
        // whose batches the transfer found here and so did not copy.
        self.log.truncate_after(last.into_message(), self.transfers.is_receiving())?.await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.log.purge(last.into_message()).await
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}
