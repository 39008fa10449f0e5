//! A leader's care of its own Raft group: who votes in it, and who should lead it.
//!
//! A node that comes back on an empty data folder has a new Raft id, since it has forgotten what
//! the old one promised. The leader fills it as a learner, and only then gives it the old one's vote.

use std::collections::BTreeSet;
use std::time::Duration;

use bailee_proto::{Fitness, ReplicaId};
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode, RaftMetrics};
use tokio::time::{Instant, timeout};

use super::Replica;
use crate::raft::Types;
use crate::{Node, changed, founding};

const IDLE_LOOK: Duration = Duration::from_secs(1);
const BUSY_LOOK: Duration = Duration::from_millis(20);
/// How long a coordinator's first leader must have been back before it leads again.
const PROBATION: Duration = Duration::from_secs(10);
/// A handover that has not worked by then is tried again.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(500);
/// A replica that lacks no more entries than this catches up within a round or two.
const MAX_LAG: u64 = 2;

/// Runs for as long as this replica leads.
pub(super) async fn tend(node: &Node, replica: &Replica) {
    let (mut health, mut first_back_at) = (node.peers.watch_health(), None);
    loop {
        health.mark_unchanged();
        let metrics = replica.raft.metrics().borrow_watched().clone();
        let is_changing = replace_voters(node, replica, &metrics).await;
        let is_unfit = node.peers.health().fitness(node.peers.own) != Some(Fitness::Fit);

        let heirs = heirs(node, replica, &metrics);
        let first = founding::nodes_of(&node.charter, replica.id)[0];
        let first = heirs.iter().find(|heir| heir.node() == first);
        first_back_at = first.and(first_back_at.or(Some(Instant::now())));
        let due = first.filter(|_| first_back_at.is_some_and(|at| at.elapsed() >= PROBATION));
        if let Some(&heir) = if is_unfit { heirs.first() } else { due } {
            drop(replica.raft.trigger().transfer_leader(heir).await);
            tokio::time::sleep(HANDOVER_PATIENCE).await;
        }
        let pause = if is_changing || is_unfit { BUSY_LOOK } else { IDLE_LOOK };
        drop(timeout(pause, changed(&mut health)).await);
    }
}

/// The other voters that could lead at once, in an order that spreads a node's leaderships.
fn heirs(node: &Node, replica: &Replica, metrics: &RaftMetrics<Types>) -> Vec<ReplicaId> {
    let is_heir = |&voter: &ReplicaId| {
        voter != node.peers.own
            && node.peers.health().fitness(voter) == Some(Fitness::Fit)
            && keeps_up(metrics, voter)
    };
    let mut heirs: Vec<_> = metrics.membership_config.voter_ids().filter(is_heir).collect();
    let turn = (replica.id.id as usize).checked_rem(heirs.len());
    heirs.rotate_left(turn.unwrap_or(0));
    heirs
}

fn keeps_up(metrics: &RaftMetrics<Types>, replica: ReplicaId) -> bool {
    let matched = metrics.replication.as_ref().and_then(|all| *all.get(&replica)?);
    matched.is_some_and(|matched| Some(matched.index + MAX_LAG) >= metrics.last_log_index)
}

/// Takes one step towards a vote for the folder that each node runs on. Says whether any is left.
async fn replace_voters(node: &Node, replica: &Replica, metrics: &RaftMetrics<Types>) -> bool {
    let membership = metrics.membership_config.membership();
    let Some(latest) = membership.get_joint_config().last() else { return false };
    let successor = |&voter: &ReplicaId| node.peers.health().replica_of(voter.node()).unwrap_or(voter);
    let wanted: BTreeSet<_> = latest.iter().map(successor).collect();
    let strays: BTreeSet<_> =
        membership.non_write_voter_ids().filter(|learner| !wanted.contains(learner)).collect();

    let change = if membership.get_joint_config().len() > 1 {
        // An earlier leader began this.
        ChangeMembers::ReplaceAllVoters(latest.clone())
    } else if let Some(&new) = wanted.iter().find(|wanted| membership.get_node(wanted).is_none()) {
        ChangeMembers::AddNodes([(new, EmptyNode {})].into())
    } else if !strays.is_empty() {
        ChangeMembers::RemoveNodes(strays)
    } else if wanted == *latest {
        return false;
    } else if wanted.difference(latest).all(|&new| keeps_up(metrics, new)) {
        ChangeMembers::ReplaceAllVoters(wanted)
    } else {
        return true;
    };
    let adds_learner = matches!(change, ChangeMembers::AddNodes(_));
    match replica.raft.change_membership(change, false).await {
        Ok(_) if adds_learner => {
            tracing::info!(coordinator = %replica.id, "rebuilding a node that has a new data folder")
        }
        Ok(_) => {}
        Err(error) => tracing::debug!(coordinator = %replica.id, "cannot change the voters yet: {error}"),
    }
    true
}
