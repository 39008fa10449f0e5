//! A running node, as its broker sees it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bailee_core::GroupMachine;
use bailee_proto::{
    Answer, BatchId, BatchIds, Call, Charter, Command, CoordinatorId, NodeId, Outcome, Posted, Question,
    ReadIndex, ReadPoint, Reason, Refusal, ReplicaId, request, response,
};
use bailee_store::Store;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::forward::{Forwarder, Submitted};
use crate::peers::Peers;
use crate::raft::Shared;
use crate::replica::{self, Replica, Rules};
use crate::{Config, Error, Host, changed, founding, peers, presence};

/// How long to leave a leader that did not answer, unless a new one is announced first.
pub(crate) const RETRY: Duration = Duration::from_millis(25);

/// None of its methods gives up by itself. Bound them with [`within`](crate::within).
pub struct Node {
    pub(crate) config: Config,
    pub(crate) charter: Charter,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) store: Store,
    pub(crate) peers: Arc<Peers>,
    /// The coordinators of which this node has a copy.
    pub(crate) replicas: BTreeMap<CoordinatorId, Arc<Replica>>,
    pub(crate) serving: watch::Sender<bool>,
    /// Every replica has made up for the time that the node was away.
    pub(crate) caught_up: AtomicBool,
    catalogue: Shared<GroupMachine>,
    forwarders: BTreeMap<CoordinatorId, Forwarder>,
}

impl Node {
    pub(crate) async fn open(
        config: Config,
        charter: Charter,
        own: ReplicaId,
        store: Store,
        host: Arc<dyn Host>,
    ) -> Result<(Arc<Self>, JoinSet<Result<(), Error>>), Error> {
        let run = store.begin_run().await?;
        let peers = Arc::new(Peers::new(own, &charter));
        let catalogue = Shared::open(&store, CoordinatorId::GROUP)?;
        let (mut replicas, mut forwarders, mut queues) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for id in founding::coordinators(&charter) {
            if founding::nodes_of(&charter, id).contains(&own.node()) {
                let rules = match id {
                    CoordinatorId::GROUP => Rules::Group(catalogue.clone()),
                    _ => Rules::Share(Shared::open(&store, id)?),
                };
                replicas.insert(id, Arc::new(Replica::open(id, rules, &store, &peers).await?));
            }
            let (forwarder, queue) = Forwarder::new(id, own, run);
            forwarders.insert(id, forwarder);
            queues.push(queue);
        }
        let serving = watch::Sender::new(false);
        let node = Arc::new(Self {
            config,
            charter,
            host,
            store,
            peers,
            replicas,
            serving,
            caught_up: AtomicBool::new(false),
            catalogue,
            forwarders,
        });

        let mut tasks = JoinSet::new();
        for replica in node.replicas.values() {
            tasks.spawn(replica::play_role(node.clone(), replica.clone()).map(Err));
        }
        for queue in queues {
            tasks.spawn(queue.run(node.clone()).map(Ok));
        }
        tasks.spawn(peers::keep_links(node.clone()).map(Ok));
        tasks.spawn(replica::keep_up(node.clone()));
        tasks.spawn(presence::keep(node.clone()).map(Ok));
        tasks.spawn(node.clone().catch_up_replicas().map(Ok));
        Ok((node, tasks))
    }

    pub fn id(&self) -> NodeId {
        self.config.node
    }

    /// Of every node of the cluster, living or not.
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.config.seeds.keys().copied()
    }

    pub fn cluster_id(&self) -> &str {
        &self.charter.cluster_id
    }

    /// Milliseconds since the Unix epoch.
    pub fn wall_ms(&self) -> u64 {
        self.host.wall_ms()
    }

    /// How many copies there are of each record.
    pub fn replication(&self) -> u32 {
        self.charter.replicas
    }

    /// Reads this node's copy of the group coordinator. What it has is true; to trust what it
    /// lacks, [`Node::catch_up`] first.
    pub fn catalogue<T>(&self, read: impl FnOnce(&GroupMachine) -> T) -> T {
        read(self.catalogue.lock().coordinator.machine())
    }

    /// Waits until `read` finds something in the catalogue. It is also tried when a peer's health
    /// changes.
    pub async fn catalogue_when<T>(&self, mut read: impl FnMut(&GroupMachine) -> Option<T>) -> T {
        let (mut applied, mut health) = (self.catalogue.watch_applied(), self.peers.watch_health());
        loop {
            if let Some(found) = self.catalogue(&mut read) {
                return found;
            }
            tokio::select! {
                () = changed(&mut applied) => {}
                () = changed(&mut health) => {}
            }
        }
    }

    /// Waits until the catalogue here holds everything that any node had confirmed.
    pub async fn catch_up(&self) -> Result<(), Refusal> {
        self.catch_up_on(&self.replicas[&CoordinatorId::GROUP]).await
    }

    async fn catch_up_on(&self, replica: &Replica) -> Result<(), Refusal> {
        let ReadPoint { index } = self.ask(replica.id, || ReadIndex {}).await?;
        replica.state.wait_applied(index).await;
        Ok(())
    }

    async fn catch_up_replicas(self: Arc<Self>) {
        // Much may arrive during the first pass.
        for _ in 0..2 {
            futures::future::join_all(self.replicas.values().map(|replica| self.catch_up_on(replica))).await;
        }
        self.caught_up.store(true, Ordering::Relaxed);
    }

    /// Waits until a change to the catalogue is in force at the share coordinators.
    pub async fn delivered(&self, posted: &Posted) {
        self.catalogue_when(|catalogue| catalogue.outbox().has_delivered(posted).then_some(())).await;
    }

    /// Queues a command behind the earlier ones for its coordinator, waiting while that queue is
    /// full. From then on it will be applied exactly once. If the result is no longer awaited when the
    /// command has to be sent again, it may be withdrawn instead.
    pub async fn submit<C: Call>(
        &self,
        coordinator: CoordinatorId,
        command: C,
        batch: Bytes,
    ) -> Submitted<C::Answer> {
        let command: Command = command.into();
        self.forwarders[&coordinator].submit(command, batch).await
    }

    /// Submits a command that carries no batch, and waits for its outcome.
    pub async fn call<C: Call>(&self, coordinator: CoordinatorId, command: C) -> Result<C::Answer, Refusal> {
        self.submit(coordinator, command, Bytes::new()).await.outcome().await
    }

    /// Asks each leader in turn until one answers, so the question must be safe to repeat.
    pub async fn ask<Q: Into<Question>, A: Answer>(
        &self,
        coordinator: CoordinatorId,
        mut question: impl FnMut() -> Q,
    ) -> Result<A, Refusal> {
        let outcome =
            self.with_leader(coordinator, |leader| self.ask_node(leader, coordinator, question().into()));
        A::from_outcome(outcome.await)
    }

    /// Sends a question to the present leader, if there is one, and ignores the answer.
    pub fn tell(&self, coordinator: CoordinatorId, question: impl Into<Question>) {
        if let Some(leader) = self.peers.leaders.current(coordinator) {
            drop(self.ask_node(leader, coordinator, question.into()));
        }
    }

    /// The bytes of batches: from this node's replica where it has them, and else from the leader.
    pub async fn read_batches(
        &self,
        coordinator: CoordinatorId,
        ids: &[BatchId],
    ) -> Result<Vec<Bytes>, Refusal> {
        let mut batches = Vec::with_capacity(ids.len());
        if let Some(replica) = self.replicas.get(&coordinator) {
            batches = replica.read_batches(ids, usize::MAX).await;
        }
        while batches.len() < ids.len() {
            let lacking = &ids[batches.len()..];
            let found = self
                .with_leader(coordinator, |leader| self.read_batches_at(leader, coordinator, lacking))
                .await;
            if found.is_empty() {
                return Err(Reason::UnknownTopicOrPartition.because("the records are no longer stored"));
            }
            batches.extend(found);
        }
        Ok(batches)
    }

    /// True from when the node has announced itself, until it has been cut off from the quorum for
    /// longer than a request is held.
    pub fn watch_serving(&self) -> watch::Receiver<bool> {
        self.serving.subscribe()
    }

    /// Whether clients can be sent here. Unlike readiness, this outlasts an election.
    pub fn takes_clients(&self) -> bool {
        *self.serving.borrow() && self.peers.health().has_quorum()
    }

    /// Whether a request for any coordinator would be served now, and another node may be stopped.
    pub fn is_ready(&self) -> bool {
        let has_leader = |id| self.peers.leaders.current(id).is_some_and(|leader| self.reaches(leader));
        self.takes_clients()
            && !self.is_draining()
            && self.caught_up.load(Ordering::Relaxed)
            && self.replicas.values().all(|replica| replica.is_voter())
            && founding::coordinators(&self.charter).all(has_leader)
    }

    /// Stops replicating and closes the store. Nothing needs saving: all that was confirmed is on disk.
    pub async fn shut_down(&self) -> io::Result<()> {
        futures::future::join_all(self.replicas.values().map(|replica| replica.raft.shutdown())).await;
        self.store.close().await
    }

    /// Sends the question now. None if the node is not the leader, or cannot be reached.
    pub(crate) fn ask_node(
        &self,
        node: NodeId,
        coordinator: CoordinatorId,
        question: Question,
    ) -> BoxFuture<'static, Option<Outcome>> {
        if node == self.id() {
            return match self.replicas.get(&coordinator) {
                Some(replica) => replica.answer(question),
                None => futures::future::ready(None).boxed(),
            };
        }
        let response = self.peers.call(node, coordinator, request::Kind::Question(question));
        Box::pin(async move {
            match response.await? {
                response::Kind::Outcome(outcome) => Some(outcome),
                _ => None,
            }
        })
    }

    async fn read_batches_at(
        &self,
        node: NodeId,
        coordinator: CoordinatorId,
        ids: &[BatchId],
    ) -> Option<Vec<Bytes>> {
        if node == self.id() {
            return Some(self.replicas.get(&coordinator)?.read_batches(ids, usize::MAX).await);
        }
        match self
            .peers
            .call(node, coordinator, request::Kind::ReadBatches(BatchIds { ids: ids.to_vec() }))
            .await?
        {
            response::Kind::Batches(found) => {
                Some(found.batches.into_iter().map(|batch| batch.data).collect())
            }
            _ => None,
        }
    }

    /// Tries `attempt` on the coordinator's leader until it gives something, starting afresh
    /// whenever the leader changes.
    pub(crate) async fn with_leader<T, F: Future<Output = Option<T>>>(
        &self,
        coordinator: CoordinatorId,
        mut attempt: impl FnMut(NodeId) -> F,
    ) -> T {
        let mut leaders = self.peers.leaders.watch(coordinator);
        loop {
            let leader = leaders.borrow_and_update().map(|leader| leader.node);
            let attempt = leader.map(&mut attempt);
            let attempt_or_pause = async {
                let result = futures::future::OptionFuture::from(attempt).await.flatten();
                if result.is_none() {
                    tokio::time::sleep(RETRY).await;
                }
                result
            };
            tokio::select! {
                biased;
                result = attempt_or_pause => if let Some(result) = result { return result },
                () = changed(&mut leaders) => {}
            }
        }
    }
}
