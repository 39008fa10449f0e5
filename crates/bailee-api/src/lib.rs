//! The API port: health and readiness over HTTP.

use std::io;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use bailee_broker::Broker;
use tokio::net::TcpListener;

/// Empty while the node starts, which for a new cluster lasts until every seed has.
pub type BrokerSlot = Arc<OnceLock<Arc<Broker>>>;

/// Serves the API port for as long as it is polled.
pub async fn serve(listener: TcpListener, broker: BrokerSlot) -> io::Result<()> {
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness));
    axum::serve(listener, routes.with_state(broker)).await
}

async fn readiness(State(broker): State<BrokerSlot>) -> (StatusCode, &'static str) {
    match broker.get() {
        Some(broker) if broker.node().is_ready() => (StatusCode::OK, "ready\n"),
        Some(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "waiting for a quorum and for every coordinator's leader\n")
        }
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    }
}
