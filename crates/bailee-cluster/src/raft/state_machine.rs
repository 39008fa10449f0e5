//! A coordinator and its rows, as openraft's state machine. Its snapshots are our checkpoints.

use std::io;
use std::sync::Arc;

use bailee_core::{Coordinator, Machine};
use bailee_proto::{Applied, CoordinatorId, Outcome, Round};
use bailee_store::{RowStore, RowsView, Store};
use futures::{Stream, TryStreamExt};
use openraft::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{RaftSnapshotBuilder, Snapshot};
use parking_lot::{Mutex, MutexGuard};
use prost::Message;
use tokio::sync::watch;

use super::Types;
use super::convert::Convert;
use crate::changed;

pub(crate) struct State<M: ?Sized> {
    pub applied: Applied,
    pub rows: RowStore,
    pub coordinator: Coordinator<M>,
}

/// A replica's state. Only openraft's state machine task changes it.
pub(crate) struct Shared<M: ?Sized> {
    state: Arc<Mutex<State<M>>>,
    /// Signals each change.
    applied: watch::Sender<()>,
}

impl<M: ?Sized> Clone for Shared<M> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), applied: self.applied.clone() }
    }
}

impl<M: Machine + Default + 'static> Shared<M> {
    pub fn open(store: &Store, id: CoordinatorId) -> io::Result<Self> {
        let (mut rows, applied) = store.rows(id)?;
        let mut coordinator = Coordinator::default();
        coordinator.load(&mut rows).map_err(io::Error::other)?;
        Ok(Self {
            state: Arc::new(Mutex::new(State { applied, rows, coordinator })),
            applied: watch::Sender::new(()),
        })
    }

    pub fn erased(&self) -> Shared<dyn Machine> {
        Shared { state: self.state.clone(), applied: self.applied.clone() }
    }
}

impl<M: ?Sized> Shared<M> {
    pub fn lock(&self) -> MutexGuard<'_, State<M>> {
        self.state.lock()
    }

    pub fn applied_index(&self) -> Option<u64> {
        self.lock().applied.last.map(|id| id.index)
    }

    pub fn watch_applied(&self) -> watch::Receiver<()> {
        self.applied.subscribe()
    }

    pub async fn wait_applied(&self, index: u64) {
        let mut applied = self.watch_applied();
        while self.applied_index() < Some(index) {
            changed(&mut applied).await;
        }
    }
}

impl State<dyn Machine> {
    fn apply(&mut self, entry: EntryOf<Types>) -> io::Result<Vec<Outcome>> {
        let entry = entry.into_message();
        let outcomes = match entry.proposal {
            Some(proposal) => {
                let round = Round::decode(proposal.round)?;
                self.coordinator.apply(entry.id, round, &mut self.rows).map_err(io::Error::other)?
            }
            None => Vec::new(),
        };
        if let Some(membership) = entry.membership {
            (self.applied.membership_id, self.applied.membership) = (Some(entry.id), membership);
        }
        self.applied.last = Some(entry.id);
        Ok(outcomes)
    }
}

pub(crate) struct StateMachine {
    pub id: CoordinatorId,
    pub store: Store,
    pub state: Shared<dyn Machine>,
}

impl StateMachine {
    /// Nothing is applied meanwhile, which costs about as much as one more round.
    async fn checkpoint(&mut self) -> io::Result<()> {
        let written = {
            let state = &mut *self.state.lock();
            state.coordinator.save(&mut state.rows);
            state.rows.checkpoint(state.applied.clone())
        };
        written.await?;
        self.state.lock().rows.checkpointed();
        Ok(())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = RowsView;
    type SnapshotBuilder = Checkpointed;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = SnapshotMetaOf::<Types>::from_message(self.state.lock().applied.clone());
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcomes = self.state.lock().apply(entry)?;
            if let Some(responder) = responder {
                responder.send(outcomes);
            }
            // A long replay must not keep the node's other tasks waiting.
            tokio::task::consume_budget().await;
        }
        self.state.applied.send_replace(());
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Checkpointed {
        let snapshot = match self.checkpoint().await {
            Ok(()) => self.get_current_snapshot().await,
            Err(error) => Err(error),
        };
        Checkpointed(snapshot.transpose())
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, rows: RowsView) -> io::Result<()> {
        let copied = self.state.lock().rows.copy_from(rows);
        copied.await?;
        {
            let state = &mut *self.state.lock();
            state.rows.switch_to_copy();
            state.coordinator.load(&mut state.rows).map_err(io::Error::other)?;
            state.applied = meta.clone().into_message();
        }
        self.checkpoint().await?;
        self.state.applied.send_replace(());
        tracing::info!(coordinator = %self.id, index = self.state.applied_index(), "installed snapshot");
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, RowsView>>> {
        let checkpoint = self.store.checkpoint_view(self.id)?;
        Ok(checkpoint.map(|(snapshot, applied)| Snapshot { meta: Convert::from_message(applied), snapshot }))
    }
}

/// A checkpoint that is already written by the time openraft asks for it to be built.
pub(crate) struct Checkpointed(Option<io::Result<SnapshotOf<Types, RowsView>>>);

impl RaftSnapshotBuilder<Types> for Checkpointed {
    type SnapshotData = RowsView;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, RowsView>> {
        self.0.take().ok_or_else(|| io::Error::other("there is no checkpoint"))?
    }
}
