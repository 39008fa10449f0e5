//! One link: requests and responses in both directions, for all coordinators, on one stream.
//!
//! Sharing the stream lets whatever is ready at once leave in one write. Its queue needs no limit of
//! its own, since each kind of caller bounds what it has under way, and a silent link is closed.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bailee_proto::{Frame, NodeId, Request, Response, frame, request, response};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Contact;
use crate::Node;

/// A killed process may close its connections a moment before its listener.
const PROBES: u32 = 10;
const PROBE_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Link {
    outbound: mpsc::UnboundedSender<Frame>,
    calls: Mutex<Calls>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<response::Kind>>,
}

impl Link {
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<Frame>) {
        let (outbound, frames) = mpsc::unbounded_channel();
        (Arc::new(Self { outbound, calls: Mutex::default(), closed: CancellationToken::new() }), frames)
    }

    pub fn send(&self, frame: impl Into<Frame>) {
        if self.outbound.send(frame.into()).is_err() {
            self.close();
        }
    }

    /// The answer's sender is dropped with the link.
    pub fn call(&self, request: Request) -> oneshot::Receiver<response::Kind> {
        let (reply, response) = oneshot::channel();
        let mut calls = self.calls.lock();
        calls.last_id += 1;
        let id = calls.last_id;
        calls.waiting.insert(id, reply);
        self.send(Request { id, ..request });
        response
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Makes this the link to `peer`, until it breaks or a newer one replaces it.
    pub async fn run(self: Arc<Self>, node: Arc<Node>, peer: NodeId, inbound: impl Stream<Item = Frame>) {
        let (peers, slot) = (&node.peers, &node.peers.others[&peer]);
        if let Some(older) = slot.link.lock().replace(self.clone()) {
            older.close();
        }
        peers.heard_from(peer);
        peers.pulse();
        self.closed.run_until_cancelled(self.serve(&node, peer, inbound)).await;

        let was_current = slot.link.lock().take_if(|link| Arc::ptr_eq(link, &self)).is_some();
        drop(self);
        if was_current && peers.health().contact(peer) == Some(Contact::Up) {
            peers.set_contact(peer, Contact::Unsure);
            if is_refusing(&node, peer).await && peers.link(peer).is_none() {
                peers.set_contact(peer, Contact::Down);
            }
        }
    }

    async fn serve(&self, node: &Node, peer: NodeId, inbound: impl Stream<Item = Frame>) {
        let mut inbound = std::pin::pin!(inbound);
        let mut serving = FuturesUnordered::new();
        loop {
            let frame = tokio::select! {
                biased;
                Some(response) = serving.next() => {
                    self.send(response);
                    continue;
                }
                frame = inbound.next() => frame,
            };
            let Some(frame) = frame else { return };
            node.peers.heard_from(peer);
            match frame.kind {
                Some(frame::Kind::Request(request)) => {
                    let id = request.id;
                    // Polling it here, whatever tokio's budget, makes requests start in order.
                    let served = tokio::task::unconstrained(respond(node, request));
                    let mut response = Box::pin(served.map(move |kind| Response { id, kind }));
                    match futures::poll!(&mut response) {
                        std::task::Poll::Ready(response) => self.send(response),
                        std::task::Poll::Pending => serving.push(response),
                    }
                }
                Some(frame::Kind::Response(Response { id, kind })) => {
                    if let Some((reply, kind)) = self.calls.lock().waiting.remove(&id).zip(kind) {
                        drop(reply.send(kind));
                    }
                }
                Some(frame::Kind::Pulse(pulse)) => {
                    // Only now is it known which data folder the peer runs on.
                    node.peers.take_pulse(pulse);
                    node.peers.set_contact(peer, Contact::Up);
                }
                Some(frame::Kind::Greeting(_)) | None => {}
            }
        }
    }
}

async fn respond(node: &Node, request: Request) -> Option<response::Kind> {
    if request.to != node.id() {
        // Only over a direct link, so that no request goes round in circles.
        return node.peers.send_over(Some(request.to), request).await;
    }
    match request.kind.filter(|_| request.replica.is_none_or(|replica| replica == node.peers.own))? {
        request::Kind::Pulse(pulse) => {
            node.peers.take_pulse(pulse);
            None
        }
        kind => node.replicas.get(&request.coordinator)?.serve(kind).await,
    }
}

async fn is_refusing(node: &Node, peer: NodeId) -> bool {
    for _ in 0..PROBES {
        let dial = tokio::time::timeout(PROBE_INTERVAL, node.host.dial(node.config.seeds[&peer].clone()));
        match dial.await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => return true,
            Ok(_) => tokio::time::sleep(PROBE_INTERVAL).await,
            Err(_) => {}
        }
    }
    false
}
