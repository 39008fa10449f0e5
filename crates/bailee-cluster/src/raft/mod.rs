//! openraft, fitted to our store, our state machines and our links.

pub(crate) mod convert;
mod log_store;
mod network;
mod pacing;
mod state_machine;
#[cfg(test)]
mod tests;
pub(crate) mod transfer;

use std::sync::Arc;

use bailee_proto::{Outcome, Proposal, ReplicaId};
use openraft::SnapshotPolicy;

pub(crate) use self::log_store::LogStore;
pub(crate) use self::network::Network;
pub(crate) use self::pacing::SMALL_BYTES;
pub(crate) use self::state_machine::{Shared, StateMachine};
use crate::peers::BEAT;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Proposal,
        R = Vec<Outcome>,
        NodeId = ReplicaId,
        Node = openraft::EmptyNode,
        // One leader to a term, so that a term and an index name one entry's batches.
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, ReplicaId>,
);

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;

pub(crate) fn config() -> Arc<openraft::Config> {
    const ELECTION_TIMEOUT_MAX_MS: u64 = 1500;
    Arc::new(openraft::Config {
        // The node's beat triggers heartbeats.
        enable_tick: false,
        heartbeat_interval: BEAT.as_millis() as u64,
        // With no tick these only bound a leader's lease. Elections are called when its node is down.
        election_timeout_min: 1000,
        election_timeout_max: ELECTION_TIMEOUT_MAX_MS,
        enable_pre_vote: Some(true),
        // Or a leader that reaches only one follower would keep the others from electing.
        quorum_loss_probe_interval: Some(2 * ELECTION_TIMEOUT_MAX_MS),
        // A restarted leader would campaign without a pre-vote, and unseat its successor.
        enable_leader_restore: Some(false),
        backoff: Some("10ms 20ms ...200ms".into()),
        // The node's upkeep decides when to checkpoint and how much to purge.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // A transfer takes as long as it needs, and ends with its link.
        install_snapshot_timeout: 24 * 3600 * 1000,
        // Requests are limited by bytes instead.
        max_payload_entries: 4096,
        ..openraft::Config::default()
    })
}
