//! This node's copy of one coordinator, and the requests it serves.

mod role;
mod steward;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use bailee_core::{Fault, GroupMachine, Machine, Rows, ShareMachine};
use bailee_proto::{
    BatchId, CoordinatorId, Done, Grant, HandOver, Outcome, Question, ReadLogs, ReadPoint, ReplicaLag,
    Replication, StoredBatch, StoredBatches, outcome, question, request, response,
};
use bailee_store::{Batches, Log, Store};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use tokio::time::Instant;

pub(crate) use self::role::play_role;
pub(crate) use self::upkeep::keep_up;
use crate::leader::Inbox;
use crate::peers::Peers;
use crate::raft::convert::Convert;
use crate::raft::transfer::Transfers;
use crate::raft::{self, LogStore, Network, Raft, SMALL_BYTES, Shared, StateMachine};
use crate::{Error, blocking, changed};

/// Of one answer to another node's `read_batches`.
const MAX_READ_BYTES: usize = 2 << 20;

pub(crate) enum Rules {
    Group(Shared<GroupMachine>),
    Share(Shared<ShareMachine>),
}

pub(crate) struct Replica {
    pub id: CoordinatorId,
    pub raft: Raft,
    pub rules: Rules,
    pub state: Shared<dyn Machine>,
    pub inbox: Inbox,
    log: Log,
    batches: Batches,
    transfers: Arc<Transfers>,
}

impl Replica {
    pub async fn open(
        id: CoordinatorId,
        rules: Rules,
        store: &Store,
        peers: &Arc<Peers>,
    ) -> Result<Self, Error> {
        let state = match &rules {
            Rules::Group(state) => state.erased(),
            Rules::Share(state) => state.erased(),
        };
        let (log, transfers) = (store.log(id)?, Arc::new(Transfers::new(store.staging(id))));
        let raft = Raft::new(
            peers.own,
            raft::config(),
            Network {
                coordinator: id,
                peers: peers.clone(),
                transfers: transfers.clone(),
                race: Arc::default(),
            },
            LogStore { log: log.clone(), transfers: transfers.clone() },
            StateMachine { id, store: store.clone(), state: state.clone() },
        );
        let raft =
            raft.await.map_err(|error| Error::Coordinator { coordinator: id, cause: error.to_string() })?;
        Ok(Self {
            id,
            raft,
            rules,
            state,
            inbox: Inbox::default(),
            log,
            batches: store.batches(id),
            transfers,
        })
    }

    /// Serves another node's request, or gives None if it cannot.
    pub async fn serve(self: &Arc<Self>, request: request::Kind) -> Option<response::Kind> {
        Some(match request {
            request::Kind::AppendEntries(append) => {
                let result = self.raft.append_entries(Convert::from_message(append)).await.ok()?;
                response::Kind::AppendAnswer(result.into_message())
            }
            request::Kind::Question(question) => {
                let mut outcome = self.answer(question).await?;
                if let Some(outcome::Kind::Worked(worked)) = &mut outcome.kind {
                    worked.carried = self.small_batches(&worked.grants).unwrap_or_default();
                }
                response::Kind::Outcome(outcome)
            }
            request::Kind::RequestVote(request) => {
                let answer = if request.pre_vote {
                    self.raft.pre_vote(Convert::from_message(request)).await
                } else {
                    self.raft.vote(Convert::from_message(request)).await
                };
                response::Kind::VoteAnswer(answer.ok()?.into_message())
            }
            request::Kind::HandOver(HandOver { vote, heir, last }) => {
                let request = TransferLeaderRequest::new(
                    Convert::from_message(vote),
                    heir,
                    Convert::from_message(last),
                );
                self.raft.handle_transfer_leader(request).await.ok()?.ok()?;
                response::Kind::Done(Done {})
            }
            request::Kind::Pulse(_) => return None,
            request::Kind::ReadBatches(wanted) => {
                let found = self.read_batches(&wanted.ids, MAX_READ_BYTES).await;
                let batches =
                    wanted.ids.iter().zip(found).map(|(&id, data)| StoredBatch { id, data }).collect();
                response::Kind::Batches(StoredBatches { batches })
            }
            request::Kind::SnapshotPart(part) => {
                // Boxed, or its size would be paid for every request.
                let answer =
                    Box::pin(self.transfers.receive(&self.raft, self.state.applied_index(), part)).await;
                let log =
                    |error: &_| tracing::warn!(coordinator = %self.id, "a snapshot transfer failed: {error}");
                response::Kind::SnapshotAnswer(answer.inspect_err(log).ok()?)
            }
        })
    }

    /// Takes the question at once, so that commands keep their order. None unless this replica leads.
    pub fn answer(self: &Arc<Self>, question: Question) -> BoxFuture<'static, Option<Outcome>> {
        match question.kind {
            Some(question::Kind::ReadIndex(_)) => {
                let replica = self.clone();
                async move { Some(ReadPoint { index: replica.confirm_lead().await? }.into()) }.boxed()
            }
            Some(question::Kind::ReadLogs(read)) => self.clone().read_logs(read).boxed(),
            Some(question::Kind::Locate(locate)) => self
                .clone()
                .answer_from_state(move |machine, rows| Ok(machine.locate(rows, &locate)?.into()))
                .boxed(),
            Some(question::Kind::ReadProgress(read)) => self
                .clone()
                .answer_from_state(move |machine, rows| Ok(machine.progress(rows, &read)?.into()))
                .boxed(),
            Some(question::Kind::ReadDead(read)) => self
                .clone()
                .answer_from_state(move |machine, rows| Ok(machine.read_dead(rows, &read)?.into()))
                .boxed(),
            Some(question::Kind::ReadHolders(_)) => {
                self.clone().answer_from_state(|machine, _| Ok(machine.holders().into())).boxed()
            }
            Some(question::Kind::ReadHeld(read)) => {
                let now = self.state.lock().coordinator.now();
                self.clone().answer_from_state(move |machine, _| Ok(machine.held(&read, now).into())).boxed()
            }
            Some(question::Kind::ReadReplication(_)) => {
                let replica = self.clone();
                async move { replica.confirm_lead().await.and(replica.replication()).map(Into::into) }.boxed()
            }
            Some(question) => self.inbox.ask(question).boxed(),
            None => futures::future::ready(None).boxed(),
        }
    }

    fn replication(&self) -> Option<Replication> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let last = metrics.last_log_index?;
        let lags = metrics.replication?.into_iter().filter_map(|(replica, matched)| {
            Some(ReplicaLag { node: replica.node(), entries: last.saturating_sub(matched?.index) })
        });
        Some(Replication { leader: metrics.id.node(), lags: lags.collect() })
    }

    /// For good. While a change of voters is half done, losing another would stop the group for ever.
    pub fn is_voter(&self) -> bool {
        let metrics = self.raft.server_metrics().borrow_watched().clone();
        let configs = metrics.committed_membership_config.membership().get_joint_config();
        matches!(&configs[..], [voters] if voters.contains(&metrics.id))
    }

    /// Asks a quorum whether this replica still leads, never a lease. If so, waits until it has
    /// applied all that is committed, and returns that index.
    pub async fn confirm_lead(&self) -> Option<u64> {
        Some(self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.ok()?.index())
    }

    /// The first of `ids`, up to one that is not here or that reaches `max_bytes`.
    pub async fn read_batches(&self, ids: &[BatchId], max_bytes: usize) -> Vec<Bytes> {
        let found = first_batches(ids, max_bytes, |id| self.batches.in_memory(id));
        let has_entry =
            |id: &BatchId| self.log.bounds().last.is_some_and(|last| last.index >= id.position.index);
        if !ids.get(found.len()).is_some_and(has_entry) {
            return found;
        }
        let (batches, ids, coordinator) = (self.batches.clone(), ids.to_vec(), self.id);
        let read = move |id| {
            batches
                .read(id)
                .inspect_err(|error| tracing::error!(%coordinator, "cannot read a batch: {error}"))
                .ok()?
        };
        blocking(move || Ok(first_batches(&ids, max_bytes, read))).await.unwrap_or(found)
    }

    /// The asker's replica may not have these yet, and sending them costs less than being asked.
    fn small_batches(&self, grants: &[Grant]) -> Option<Vec<Bytes>> {
        let bytes: usize = grants.iter().flat_map(|grant| &grant.batches).map(|it| it.bytes as usize).sum();
        let ids = grants.iter().flat_map(|grant| {
            grant.batches.iter().map(|batch| BatchId { partition: grant.partition, position: batch.position })
        });
        (bytes < SMALL_BYTES).then(|| ids.map(|id| self.batches.in_memory(id)).collect())?
    }

    async fn answer_from_state(
        self: Arc<Self>,
        answer: impl FnOnce(&ShareMachine, &dyn Rows) -> Result<Outcome, Fault>,
    ) -> Option<Outcome> {
        self.confirm_lead().await?;
        self.read_state(answer)
    }

    async fn read_logs(self: Arc<Self>, read: ReadLogs) -> Option<Outcome> {
        let deadline = Instant::now() + Duration::from_millis(read.wait_ms.into());
        self.confirm_lead().await?;
        let mut applied = self.state.watch_applied();
        loop {
            let found = self.read_state(|machine, rows| machine.read_logs(rows, &read))?;
            let has_news =
                found.slices.iter().any(|slice| slice.refusal.is_some() || !slice.batches.is_empty());
            if has_news || tokio::time::timeout_at(deadline, changed(&mut applied)).await.is_err() {
                return Some(found.into());
            }
        }
    }

    fn read_state<T>(&self, read: impl FnOnce(&ShareMachine, &dyn Rows) -> Result<T, Fault>) -> Option<T> {
        let Rules::Share(state) = &self.rules else { return None };
        let state = state.lock();
        let found = read(state.coordinator.machine(), &state.rows);
        found.inspect_err(|fault| tracing::error!(coordinator = %self.id, "cannot read: {fault}")).ok()
    }
}

fn first_batches(ids: &[BatchId], max_bytes: usize, read: impl Fn(BatchId) -> Option<Bytes>) -> Vec<Bytes> {
    let mut bytes = 0;
    let next = |&id| (bytes < max_bytes).then(|| read(id))?.inspect(|batch| bytes += batch.len());
    ids.iter().map_while(next).collect()
}
