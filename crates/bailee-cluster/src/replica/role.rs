//! What a replica does in each of Raft's roles: lead, watch the leader, or call an election.
//!
//! openraft's timers would take seconds to replace a leader. So once the leader's node is down, each
//! follower drops its lease and campaigns, a little apart from the others. Terms and logs are checked
//! as always, and nothing is ever read on the strength of a lease, so a false alarm is safe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bailee_proto::{Fitness, ReplicaId};
use openraft::EmptyNode;
use openraft::alias::VoteOf;
use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::raft::TransferLeaderRequest;
use tokio::time::sleep;

use super::{Replica, steward};
use crate::peers::Health;
use crate::raft::Types;
use crate::{Error, Node, founding, leader};

/// Between the turns of two followers.
const STAGGER: Duration = Duration::from_millis(15);
/// What an election that has reached the vote is given to finish. Doubles while they keep failing.
const ELECTION_PATIENCE: Duration = Duration::from_millis(100);
/// Longer than an election takes on a starved machine, or candidates would outbid each other for ever.
const MAX_PATIENCE: Duration = Duration::from_secs(4);
/// Between a replica's pre-votes.
const MAX_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
struct Role {
    vote: VoteOf<Types>,
    leader: Option<ReplicaId>,
}

impl Role {
    fn of(metrics: &RaftServerMetrics<Types>) -> Self {
        // After a restart the vote may still name this replica, which no longer leads.
        let leader =
            metrics.current_leader.filter(|&leader| leader != metrics.id || metrics.state.is_leader());
        Self { vote: metrics.vote, leader }
    }
}

/// Ends only when Raft stops.
pub(crate) async fn play_role(node: Arc<Node>, replica: Arc<Replica>) -> Error {
    let mut metrics = replica.raft.server_metrics();
    let mut patience = Duration::ZERO;
    loop {
        let role = Role::of(&metrics.borrow_watched());
        let wait = patience;
        patience = match role.leader {
            Some(_) => ELECTION_PATIENCE,
            None => (patience * 2).clamp(ELECTION_PATIENCE, MAX_PATIENCE),
        };
        let act = async {
            match role.leader {
                Some(leader) if leader == node.peers.own => {
                    tokio::join!(
                        leader::lead(&node, &replica, role.vote.leader_id.term),
                        steward::tend(&node, &replica)
                    );
                }
                Some(leader) => follow(&node, &replica, role.vote, leader).await,
                None => elect(&node, &replica, wait).await,
            }
            std::future::pending::<()>().await;
        };
        let role_changed = async {
            while Role::of(&metrics.borrow_watched()) == role {
                metrics.changed().await.ok()?;
            }
            Some(())
        };
        tokio::select! {
            () = act => {}
            changed = role_changed => if changed.is_none() { break },
        }
    }
    let state = replica.raft.metrics().borrow_watched().running_state.clone();
    Error::Coordinator {
        coordinator: replica.id,
        cause: state.err().map_or("shut down".into(), |fatal| fatal.to_string()),
    }
}

async fn follow(node: &Node, replica: &Replica, vote: VoteOf<Types>, leader: ReplicaId) {
    let until_down = |down| node.peers.until(move |health| health.has_failed(leader) == down);
    loop {
        until_down(true).await;
        // Naming the dead leader as its own successor does nothing but end its lease.
        drop(replica.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await);
        tokio::select! {
            () = campaign(node, replica) => {}
            () = until_down(false) => {}
        }
    }
}

async fn elect(node: &Node, replica: &Replica, wait: Duration) {
    if replica.raft.voter_ids().next().is_none() {
        let founder = |id| node.charter.founders.iter().copied().find(|founder| founder.node() == id);
        let voters: Vec<_> =
            founding::nodes_of(&node.charter, replica.id).into_iter().filter_map(founder).collect();
        // One replica alone starts a new group, or all would campaign at once and split the vote.
        if voters.first() == Some(&node.peers.own) && replica.log.bounds().last.is_none() {
            quorum_reached(node, &voters).await;
            let voters: BTreeMap<_, _> = voters.into_iter().map(|voter| (voter, EmptyNode {})).collect();
            drop(replica.raft.initialize(voters).await);
        }
        sleep(ELECTION_PATIENCE).await;
    }
    sleep(wait).await;
    campaign(node, replica).await;
}

/// Calls pre-votes, ever less often. They disturb nothing unless a quorum has lost its leader.
async fn campaign(node: &Node, replica: &Replica) {
    let mut pause = 2 * STAGGER;
    loop {
        let voters: Vec<_> = replica.raft.voter_ids().collect();
        if !voters.is_empty() {
            let membership = replica.raft.server_metrics().borrow_watched().membership_config.clone();
            for config in membership.membership().get_joint_config() {
                quorum_reached(node, &config.iter().copied().collect::<Vec<_>>()).await;
            }
            // Turns differ between coordinators, which spreads a dead node's leaderships.
            let is_fit = |&&voter: &&ReplicaId| node.peers.health().fitness(voter) == Some(Fitness::Fit);
            let fit: Vec<_> = voters.iter().filter(is_fit).collect();
            let place = fit.iter().position(|&&voter| voter == node.peers.own);
            let turn = place.map(|place| STAGGER * ((place + replica.id.id as usize) % fit.len()) as u32);
            // An unfit node goes last, but it may be the only one with the whole log.
            sleep(turn.unwrap_or(MAX_PAUSE / 2)).await;
            drop(replica.raft.trigger().elect(true).await);
        }
        sleep(pause).await;
        pause = (pause * 2).min(MAX_PAUSE);
    }
}

async fn quorum_reached(node: &Node, voters: &[ReplicaId]) {
    let up = |health: &Health| voters.iter().filter(|&&voter| health.fitness(voter).is_some()).count();
    node.peers.until(|health| up(health) > voters.len() / 2).await;
}
