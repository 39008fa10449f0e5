//! The API port: health and readiness over HTTP, and the gRPC services of `proto/bailee/v1`.

mod cluster;
mod consume;
mod dead_letters;
mod groups;
mod grpc;
mod health;
mod pages;
mod queue;
mod receipts;
mod records;
mod topics;

use std::io;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use bailee_broker::Broker;
use futures::Stream;
use tokio::net::TcpStream;
use tonic::transport::Server;

/// Of one connection.
const MAX_STREAMS: u32 = 10_000;
/// With HTTP/2's defaults, a large request would take many writes and wait for several window updates.
const WINDOW_BYTES: u32 = 8 << 20;
const FRAME_BYTES: u32 = 1 << 20;

/// Empty while the node starts, which for a new cluster lasts until every seed has.
pub type BrokerSlot = Arc<OnceLock<Arc<Broker>>>;

/// Serves the API port for as long as it is polled.
pub async fn serve(
    connections: impl Stream<Item = io::Result<TcpStream>>,
    broker: BrokerSlot,
) -> io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/routez", get(routing))
        .with_state(broker.clone());
    let routes = routes.merge(grpc::routes(broker).map_err(io::Error::other)?);
    let mut server = Server::builder()
        .accept_http1(true)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(2 * WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    server.add_routes(routes.into()).serve_with_incoming(connections).await.map_err(io::Error::other)
}

async fn readiness(State(broker): State<BrokerSlot>) -> (StatusCode, &'static str) {
    match broker.get() {
        Some(broker) if broker.node().is_ready() => (StatusCode::OK, "ready\n"),
        Some(broker) if broker.node().is_draining() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        Some(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for a quorum, for every coordinator's leader, or to be rebuilt\n",
        ),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    }
}

/// For a load balancer that resets the connections of a node that fails its check. HAProxy reads
/// 404 as "no new connections", and leaves a draining node's workers to finish.
async fn routing(State(broker): State<BrokerSlot>) -> (StatusCode, &'static str) {
    match broker.get().map(|broker| broker.node()).filter(|node| node.takes_clients()) {
        Some(node) if node.is_draining() => (StatusCode::NOT_FOUND, "draining\n"),
        Some(_) => (StatusCode::OK, "serving\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting, or cut off from the quorum\n"),
    }
}
