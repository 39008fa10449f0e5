//! The peer port, and dialling it. The only place that knows the transport is gRPC.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bailee_proto::peer_client::PeerClient;
use bailee_proto::peer_server::{Peer, PeerServer};
use bailee_proto::{Done, Frame, Greeting, Identity, NodeId, frame};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryFutureExt};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::server::Connected;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};

use super::link::Link;
use crate::founding::Survey;
use crate::{Config, Connection, Host, Node};

/// Above the largest entry: a full round and one more batch of the largest size allowed.
const MAX_FRAME_BYTES: usize = 64 << 20;
/// HTTP/2's default windows and frames cost half as much CPU again per byte.
const WINDOW_BYTES: u32 = 16 << 20;
const HTTP2_FRAME_BYTES: u32 = 1 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// Short, since a frozen peer delays each start by this much.
const SURVEY_TIMEOUT: Duration = Duration::from_millis(500);
const REDIAL_INTERVAL: Duration = Duration::from_millis(100);
/// Frees the connection of a peer that vanished without a reset.
const KEEPALIVE: Duration = Duration::from_secs(10);

pub(crate) struct Service {
    identity: Mutex<Identity>,
    node: OnceLock<Arc<Node>>,
}

/// Answers `Identify` at once, and takes links after [`Service::set_node`].
pub(crate) fn serve<C: Connection + Connected + 'static>(
    identity: Identity,
    connections: impl Stream<Item = io::Result<C>> + Send + 'static,
) -> Arc<Service> {
    let service = Arc::new(Service { identity: Mutex::new(identity), node: OnceLock::new() });
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .add_service(PeerServer::from_arc(service.clone()).max_decoding_message_size(MAX_FRAME_BYTES))
        .serve_with_incoming(connections);
    tokio::spawn(server.unwrap_or_else(|error| tracing::error!("the peer port has stopped: {error}")));
    service
}

impl Service {
    pub fn set_identity(&self, identity: Identity) {
        *self.identity.lock() = identity;
    }

    pub fn set_node(&self, node: Arc<Node>) {
        self.node.get_or_init(|| node);
    }
}

#[tonic::async_trait]
impl Peer for Service {
    type LinkStream = BoxStream<'static, Result<Frame, Status>>;

    async fn identify(&self, _: Request<Done>) -> Result<Response<Identity>, Status> {
        Ok(Response::new(self.identity.lock().clone()))
    }

    async fn link(&self, request: Request<Streaming<Frame>>) -> Result<Response<Self::LinkStream>, Status> {
        let node = self.node.get().ok_or_else(|| Status::unavailable("the node is starting"))?;
        let mut inbound = request.into_inner();
        let Ok(Ok(Some(Frame { kind: Some(frame::Kind::Greeting(greeting)) }))) =
            timeout(HANDSHAKE_TIMEOUT, inbound.message()).await
        else {
            return Err(Status::invalid_argument("a link begins with a greeting"));
        };
        let peer = greeting.from.node();
        let is_known = node.peers.others.contains_key(&peer);
        if greeting.cluster_id != node.cluster_id() || greeting.to != node.id() || !is_known {
            return Err(Status::permission_denied("the two data folders are not in one cluster"));
        }
        let (link, outbound) = Link::new();
        tokio::spawn(link.run(node.clone(), peer, until_error(inbound)));
        Ok(Response::new(UnboundedReceiverStream::new(outbound).map(Ok).boxed()))
    }
}

/// Asks the other seeds who they are.
pub(crate) async fn survey(host: &Arc<dyn Host>, config: &Config) -> Survey {
    let others = config.seeds.iter().filter(|&(&node, _)| node != config.node);
    let identify = async |address: &str| connect(host, address).await?.identify(Done {}).await;
    let answers = others.map(|(&node, address)| async move {
        Some((node, timeout(SURVEY_TIMEOUT, identify(address)).await.ok()?.ok()?.into_inner()))
    });
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

pub(super) async fn keep_dialling(node: Arc<Node>, peer: NodeId) {
    loop {
        let (link, outbound) = Link::new();
        link.send(Greeting { cluster_id: node.cluster_id().to_owned(), from: node.peers.own, to: peer });
        let open = async {
            let mut client = connect(&node.host, &node.config.seeds[&peer]).await?;
            client.link(UnboundedReceiverStream::new(outbound)).await
        };
        match timeout(HANDSHAKE_TIMEOUT, open).await {
            Ok(Ok(inbound)) => link.run(node.clone(), peer, until_error(inbound.into_inner())).await,
            Ok(Err(status)) => tracing::debug!("cannot link to node {peer}: {}", status.message()),
            Err(_) => tracing::debug!("node {peer} does not answer"),
        }
        tokio::time::sleep(REDIAL_INTERVAL).await;
    }
}

async fn connect(host: &Arc<dyn Host>, address: &str) -> Result<PeerClient<Channel>, Status> {
    let (host, address) = (host.clone(), address.to_owned());
    let dial = tower::service_fn(move |_| host.dial(address.clone()).map_ok(TokioIo::new));
    let endpoint = Endpoint::from_static("http://peer")
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES)
        .http2_keep_alive_interval(KEEPALIVE);
    let channel =
        endpoint.connect_with_connector(dial).await.map_err(|error| Status::from_error(error.into()))?;
    Ok(PeerClient::new(channel).max_decoding_message_size(MAX_FRAME_BYTES))
}

fn until_error(frames: Streaming<Frame>) -> impl Stream<Item = Frame> {
    tokio_stream::StreamExt::map_while(frames, Result::ok)
}
