//! Raft's messages, sent over the node's links.

use std::sync::Arc;

use bailee_proto::{CoordinatorId, HandOver, ReplicaId, Request, RequestVote, request, response};
use bailee_store::RowsView;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use openraft::alias::{SnapshotOf, VoteOf};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};

use super::Types;
use super::convert::Convert;
use super::pacing::{Race, pace};
use super::transfer::{self, Transfers};
use crate::peers::Peers;

/// Requests under way to one follower.
const PIPELINE_DEPTH: usize = 8;

#[derive(Clone)]
pub(crate) struct Network {
    pub coordinator: CoordinatorId,
    pub peers: Arc<Peers>,
    pub transfers: Arc<Transfers>,
    pub race: Arc<Race>,
}

/// The way to one other replica.
pub(crate) struct Route {
    pub network: Network,
    pub to: ReplicaId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Route;

    async fn new_client(&mut self, target: ReplicaId, _: &EmptyNode) -> Route {
        Route { network: self.clone(), to: target }
    }
}

impl Route {
    pub fn call(&self, request: request::Kind) -> impl Future<Output = Option<response::Kind>> + use<> {
        let (to, replica, coordinator) = (self.to.node(), Some(self.to), self.network.coordinator);
        self.network.peers.send(Request { id: 0, to, replica, coordinator, kind: Some(request) })
    }

    pub fn unreachable(to: ReplicaId) -> Unreachable<Types> {
        Unreachable::from_string(format!("replica {to} did not answer"))
    }

    fn append(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> impl Future<Output = Result<AppendResult<Types>, RPCError<Types>>> + use<> {
        let to = self.to;
        self.call(request::Kind::AppendEntries(request.into_message())).map(move |response| match response {
            Some(response::Kind::AppendAnswer(answer)) => Ok(Convert::from_message(answer)),
            _ => Err(Self::unreachable(to).into()),
        })
    }

    async fn request_vote(&self, request: RequestVote) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(request::Kind::RequestVote(request)).await {
            Some(response::Kind::VoteAnswer(answer)) => Ok(Convert::from_message(answer)),
            _ => Err(Self::unreachable(self.to).into()),
        }
    }
}

/// No call has a timer of its own: a silent link is closed, and that fails all of its calls.
impl RaftNetworkV2<Types> for Route {
    type SnapshotData = RowsView;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        self.append(request).await
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<AppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            // Spares reading the log for a node that is away.
            if self.network.peers.health().fitness(self.to).is_none() {
                return Err(Self::unreachable(self.to).into());
            }
            // Every node routes by its own copy of the group coordinator, so that must be prompt.
            let requests = match self.network.coordinator {
                CoordinatorId::GROUP => requests.boxed(),
                _ => pace(requests, self.network.race.clone(), self.to).boxed(),
            };
            // Requests that took different ways could overtake each other, which Raft would take for
            // a follower that lost entries. So the stream ends when the way changes.
            let route = &*self;
            let way = move || route.network.peers.health().way_to(route.to.node());
            let first_way = way();
            let append = move |request| {
                if way() == first_way {
                    route.append(request).left_future()
                } else {
                    std::future::ready(Err(Self::unreachable(route.to).into())).right_future()
                }
            };
            let note = move |answer: &Result<AppendResult<Types>, _>| {
                if let Ok(Ok(Some(matched))) = answer {
                    route.network.race.note(route.to, matched.index);
                }
            };
            Ok(requests.map(append).buffered(PIPELINE_DEPTH).inspect(note).boxed())
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request.into_message()).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(RequestVote { pre_vote: true, ..request.into_message() }).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) =
            (request.from_leader().into_message(), request.last_log_id().copied().into_message());
        let answer =
            self.call(request::Kind::HandOver(HandOver { vote, heir: *request.to_node_id(), last })).await;
        answer.map(|_| Ok(())).ok_or_else(|| Self::unreachable(self.to).into())
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, RowsView>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            vote = transfer::send(self, vote, snapshot) => Ok(SnapshotResponse::new(vote?)),
        }
    }
}
