//! Kafka's wire protocol, as a thin front end to the broker.
//!
//! Every stock client drops its acknowledgements when a partition's leader id changes. So Metadata
//! names one virtual broker as the leader of everything, and only its address ever moves: to
//! whichever living node is the client's home.

mod apis;
mod connection;
mod dispatch;
mod errors;
mod frames;
mod produce_request;

use std::sync::Arc;
use std::time::Duration;

use bailee_broker::{Broker, Listener};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// The id of the broker that leads every partition. Real nodes have lower ids.
pub const VIRTUAL_BROKER_ID: u32 = 1000;

/// After failing to accept, as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves Kafka clients for as long as it is polled, with at most `sockets` connections.
pub async fn serve(listeners: Vec<(Listener, TcpListener)>, broker: Arc<Broker>, sockets: usize) {
    let limits = frames::Limits::new(broker.settings().max_request_bytes());
    let max_connections = broker.settings().max_connections().min(sockets);
    let seats = Arc::new(Semaphore::new(max_connections));
    loop {
        let accepts =
            listeners.iter().map(|(kind, listener)| Box::pin(listener.accept().map(|it| (*kind, it))));
        let ((listener, accepted), ..) = futures::future::select_all(accepts).await;
        match (accepted, seats.clone().try_acquire_owned()) {
            (Ok((stream, address)), Ok(seat)) => {
                tokio::spawn(
                    connection::serve(stream, address, listener, broker.clone(), limits.clone())
                        .map(|()| drop(seat)),
                );
            }
            (Ok((_, address)), Err(_)) => {
                tracing::warn!(client = %address, "refusing a connection: the node has its limit of {max_connections}");
            }
            (Err(error), _) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
