//! Checkpointing each replica, and purging the log behind it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::Replica;
use crate::{Error, LogPolicy, Node};

/// Entries stay in memory for one to two of these, unless newer ones push them out.
const TAIL_AGE: Duration = Duration::from_secs(10);
/// Even to free disk space, the log keeps this much, so that a healthy follower needs no snapshot.
const MIN_LOG_AGE: Duration = Duration::from_secs(3);

/// Where a log stood at a checkpoint.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    index: u64,
    appended_bytes: u64,
}

/// The checkpoints that a log still reaches back beyond.
#[derive(Default)]
struct Marks {
    kept: VecDeque<Mark>,
    last_index: Option<u64>,
}

/// Ends only when storage fails.
pub(crate) async fn keep_up(node: Arc<Node>) -> Result<(), Error> {
    let policy = node.config.log;
    let mut replicas: Vec<_> = node.replicas.values().map(|replica| (replica, Marks::default())).collect();
    let (mut checkpoints, mut ageing) = (interval(policy.checkpoint_interval), interval(TAIL_AGE));
    checkpoints.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ageing.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ageing.tick() => node.store.age_tail(),
            _ = checkpoints.tick() => for (replica, marks) in &mut replicas {
                tend(&node, replica, marks).await?;
            },
        }
    }
}

/// Raft's errors mean that it has stopped, which the replica's own task reports.
async fn tend(node: &Node, replica: &Replica, marks: &mut Marks) -> io::Result<()> {
    let wanted = replica.log.collect_garbage().await?.and_then(|index| spare_followers(node, replica, index));
    let policy = &node.config.log;
    let (at, appended_bytes) = (Instant::now(), replica.log.appended_bytes());
    // Purge first, since the latest mark's checkpoint has by now had time to finish.
    if !replica.transfers.is_sending()
        && let Some(index) = marks.take_expired(at, appended_bytes, policy).max(wanted.min(marks.settled(at)))
    {
        drop(replica.raft.trigger().purge_log(index).await);
    }
    if let Some(index) = replica.state.applied_index().filter(|&index| marks.last_index != Some(index)) {
        marks.last_index = Some(index);
        marks.kept.push_back(Mark { at, index, appended_bytes });
        drop(replica.raft.trigger().snapshot().await);
    }
    Ok(())
}

/// Lowers an index to what every living follower has, since one that is catching up would else need
/// snapshot after snapshot.
fn spare_followers(node: &Node, replica: &Replica, index: u64) -> Option<u64> {
    let progress = replica.raft.metrics().borrow_watched().replication.clone().unwrap_or_default();
    let mut living = progress.into_iter().filter(|(follower, _)| node.reaches(follower.node()));
    living.try_fold(index, |index, (_, matched)| Some(index.min(matched?.index)))
}

impl Marks {
    fn settled(&self, now: Instant) -> Option<u64> {
        self.kept.iter().rfind(|mark| now - mark.at >= MIN_LOG_AGE).map(|mark| mark.index)
    }

    /// The index up to which the log is older or longer than the policy keeps.
    fn take_expired(&mut self, now: Instant, appended_bytes: u64, policy: &LogPolicy) -> Option<u64> {
        let expired = |mark: &Mark| {
            now - mark.at >= policy.keep_for || appended_bytes - mark.appended_bytes >= policy.keep_bytes
        };
        let count = self.kept.partition_point(expired);
        self.kept.drain(..count).next_back().map(|mark| mark.index)
    }
}
