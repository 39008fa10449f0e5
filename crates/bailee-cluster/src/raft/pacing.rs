//! When a share coordinator's requests leave for a follower.
//!
//! Each request costs its follower a wake-up and an fsync, and a commit needs only the quicker of the
//! two. So under load the other gets its entries a few rounds at a time. If the quicker one stalls,
//! that delays one round, and then the two have changed places.

use std::sync::Arc;
use std::time::Duration;

use bailee_proto::ReplicaId;
use futures::{Stream, StreamExt};
use openraft::EntryPayload;
use openraft::raft::AppendEntriesRequest;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use super::Types;

/// After each commit openraft sends a request with no entries. No client waits for a follower to
/// apply, so the news may wait this long for an entry to travel with.
const COMMIT_NOTICE_DELAY: Duration = Duration::from_millis(20);
/// Between two requests to the follower that is not needed for a quorum.
const SPARE_INTERVAL: Duration = Duration::from_millis(5);
/// Only less than this may wait. A worker's node reads larger batches from its own replica, and gets
/// smaller ones with the grant.
pub(crate) const SMALL_BYTES: usize = 16 << 10;

type Request = AppendEntriesRequest<Types>;

/// Which of a coordinator's followers was the first to have the latest entry, and that entry's index.
#[derive(Default)]
pub(crate) struct Race(Mutex<Option<(u64, ReplicaId)>>);

impl Race {
    pub fn note(&self, follower: ReplicaId, matched: u64) {
        let mut lead = self.0.lock();
        if lead.is_none_or(|(index, _)| matched > index) {
            *lead = Some((matched, follower));
        }
    }

    fn is_spare(&self, follower: ReplicaId) -> bool {
        self.0.lock().is_some_and(|(_, quickest)| quickest != follower)
    }
}

/// Joins the requests that can wait. Those of one stream follow each other without a gap.
pub(super) fn pace(
    requests: impl Stream<Item = Request> + Unpin,
    race: Arc<Race>,
    follower: ReplicaId,
) -> impl Stream<Item = Request> {
    futures::stream::unfold((requests.fuse(), Instant::now()), move |(mut requests, rested)| {
        let race = race.clone();
        async move {
            let mut request = requests.next().await?;
            let (notice_due, mut weight) = (Instant::now() + COMMIT_NOTICE_DELAY, weigh(&request));
            loop {
                let may_wait = weight < SMALL_BYTES && race.is_spare(follower) && Instant::now() < rested;
                let due = match request.entries.len() {
                    0 => notice_due,
                    _ if may_wait => rested,
                    _ => break,
                };
                let Ok(Some(next)) = timeout_at(due, requests.next()).await else { break };
                weight += weigh(&next);
                request.entries.extend(next.entries);
                request.leader_commit = next.leader_commit;
            }
            let rested = if request.entries.is_empty() { rested } else { Instant::now() + SPARE_INTERVAL };
            Some((request, (requests, rested)))
        }
    })
}

fn weigh(request: &Request) -> usize {
    let weights = request.entries.iter().map(|entry| match &entry.payload {
        EntryPayload::Normal(proposal) => proposal.encoded_len(),
        _ => SMALL_BYTES,
    });
    weights.sum()
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use bailee_proto::{AppendEntries, Entry, LogId, NodeId, Proposal};
    use tokio::time::sleep;

    use super::*;
    use crate::raft::convert::Convert;

    fn follower(id: u32) -> ReplicaId {
        ReplicaId::new(NodeId { id }, 7)
    }

    /// Sends the entries of each range, of `bytes` each, at its millisecond, with the one before them
    /// committed. Says when each request left for follower 2, with which entries and which commit.
    async fn sent(quickest: u32, bytes: usize, plan: Vec<(u64, Range<u64>)>) -> Vec<(u64, Range<u64>, u64)> {
        let (race, began) = (Arc::new(Race::default()), Instant::now());
        race.note(follower(quickest), 0);
        let request = async |(ms, indexes): (u64, Range<u64>)| {
            sleep(Duration::from_millis(ms).saturating_sub(began.elapsed())).await;
            let id = |index| LogId { term: 1, index };
            let proposal = Some(Proposal { round: vec![0; bytes].into(), batches: Vec::new() });
            let previous = Some(id(indexes.start - 1));
            let entries =
                indexes.map(|at| Entry { id: id(at), proposal: proposal.clone(), membership: None });
            let entries = entries.collect();
            Request::from_message(AppendEntries {
                previous,
                entries,
                committed: previous,
                ..Default::default()
            })
        };
        let requests = futures::stream::iter(plan).then(request).chain(futures::stream::pending());
        let describe = |request: Request| {
            let first = request.prev_log_id.unwrap().index + 1;
            let indexes = first..first + request.entries.len() as u64;
            assert!(request.entries.iter().map(|entry| entry.log_id.index).eq(indexes.clone()));
            (began.elapsed().as_millis() as u64, indexes, request.leader_commit.unwrap().index)
        };
        let paced = pace(Box::pin(requests), race, follower(2)).map(describe);
        paced.take_until(sleep(Duration::from_secs(1))).collect().await
    }

    fn busy() -> Vec<(u64, Range<u64>)> {
        vec![(0, 1..2), (1, 2..2), (2, 2..3), (3, 3..4), (4, 4..4)]
    }

    #[tokio::test(start_paused = true)]
    async fn the_quicker_follower_gets_each_entry_at_once_and_news_of_a_commit_with_the_next() {
        assert_eq!(sent(2, 10, busy()).await, [(0, 1..2, 0), (2, 2..3, 1), (3, 3..4, 2), (24, 4..4, 3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_other_gets_small_entries_together() {
        assert_eq!(sent(3, 10, busy()).await, [(0, 1..2, 0), (5, 2..4, 3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_large_entry_nor_a_quiet_queues_waits() {
        assert_eq!(sent(3, SMALL_BYTES, busy()).await, sent(2, 10, busy()).await);
        assert_eq!(sent(3, 10, vec![(0, 1..2), (6, 2..3)]).await, [(0, 1..2, 0), (6, 2..3, 1)]);
    }

    #[test]
    fn the_first_to_have_a_new_entry_is_the_quicker() {
        let race = Race::default();
        assert!(!race.is_spare(follower(3)));
        race.note(follower(2), 5);
        race.note(follower(3), 5);
        assert!(race.is_spare(follower(3)) && !race.is_spare(follower(2)));
        race.note(follower(3), 6);
        assert!(race.is_spare(follower(2)) && !race.is_spare(follower(3)));
    }
}
