//! Finding a node that serves, among those that were given and those that were learnt of.

use std::time::Duration;

use bailee_proto::v1::cluster_service_client::ClusterServiceClient;
use bailee_proto::v1::{ListNodesRequest, ListNodesResponse, Node};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rand::seq::SliceRandom;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

use crate::error::root_cause;
use crate::{Error, Result};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(50);
/// A node that is silent for both together is given up, which costs its workers nothing.
const PING_AFTER: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// With HTTP/2's defaults, a large answer would take many writes and wait for several window updates.
const WINDOW_BYTES: u32 = 8 << 20;
const FRAME_BYTES: u32 = 1 << 20;

pub(crate) struct Nodes {
    seeds: Vec<String>,
    /// These count only while they are of the cluster that named them.
    learnt: Vec<String>,
    cluster_id: String,
    /// The node that was used last, and so has probably failed.
    latest: Option<String>,
}

/// A node that has answered.
pub(crate) struct Contact {
    pub address: String,
    pub channel: Channel,
    pub listing: ListNodesResponse,
}

impl Nodes {
    pub fn new(servers: &str) -> Result<Self> {
        let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty());
        let mut seeds: Vec<_> =
            servers.map(|server| server.trim_start_matches("http://").to_owned()).collect();
        if seeds.is_empty() {
            return Err(Error::Invalid("no server is given; name a node's API port as HOST:PORT".into()));
        }
        seeds.iter().try_for_each(|seed| endpoint(seed).map(drop))?;
        seeds.shuffle(&mut rand::rng());
        Ok(Self { seeds, learnt: Vec::new(), cluster_id: String::new(), latest: None })
    }

    /// Takes up what the node at `address` says of its cluster.
    pub fn learn(&mut self, address: &str, listing: &ListNodesResponse) {
        let is_internal = listing.nodes.iter().any(|node| node.internal_api_address == address);
        let pick =
            |node: &Node| if is_internal { &node.internal_api_address } else { &node.api_address }.clone();
        let others = listing.nodes.iter().filter(|node| node.id != listing.node_id).map(pick);
        self.learnt = others.chain([address.to_owned()]).collect();
        self.learnt.retain(|address| !address.is_empty() && !self.seeds.contains(address));
        self.learnt.shuffle(&mut rand::rng());
        self.cluster_id.clone_from(&listing.cluster_id);
        self.latest = Some(address.to_owned());
    }

    /// A node that serves, or else one that can at least say what is wrong.
    pub async fn dial(&self) -> Result<Contact> {
        let mut order: Vec<_> = self.seeds.iter().chain(&self.learnt).collect();
        order.sort_by_key(|&address| Some(address) == self.latest.as_ref());
        let (mut untried, mut dialling) = (order.iter(), FuturesUnordered::new());
        let (mut unfit, mut starting, mut cause) = (None, None, String::new());
        loop {
            dialling.extend(untried.next().map(|address| self.greet(address)));
            let patience = if untried.len() > 0 { HEAD_START } else { 2 * DIAL_TIMEOUT };
            match timeout(patience, dialling.next()).await {
                Ok(Some(Ok(contact))) if contact.listing.serving => return Ok(contact),
                Ok(Some(Ok(contact))) => unfit = Some(contact),
                Ok(Some(Err(error @ Error::Unavailable(_)))) => starting = Some(error),
                Ok(Some(Err(error))) => cause = error.to_string(),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        let servers = order.into_iter().cloned().collect::<Vec<_>>().join(", ");
        unfit.ok_or(starting.unwrap_or(Error::Unreachable { servers, cause }))
    }

    /// Only a node that is starting gives [`Error::Unavailable`].
    async fn greet(&self, address: &String) -> Result<Contact> {
        let greeting = async {
            let channel =
                endpoint(address)?.connect().await.map_err(|error| Error::Invalid(root_cause(&error)))?;
            match ClusterServiceClient::new(channel.clone()).list_nodes(ListNodesRequest {}).await {
                Ok(listing) => {
                    Ok(Contact { address: address.clone(), channel, listing: listing.into_inner() })
                }
                Err(status) if status.code() == tonic::Code::Unavailable => Err(status.into()),
                Err(_) => Err(Error::Invalid("what listens there is not a node's API port".into())),
            }
        };
        let contact = timeout(DIAL_TIMEOUT, greeting)
            .await
            .map_err(|_| Error::Invalid(format!("no answer in {DIAL_TIMEOUT:?}")))??;
        let is_ours = self.seeds.contains(address) || contact.listing.cluster_id == self.cluster_id;
        is_ours
            .then_some(contact)
            .ok_or_else(|| Error::Invalid(format!("{address} is now another cluster's")))
    }
}

fn endpoint(address: &str) -> Result<Endpoint> {
    let is_host_and_port = |endpoint: &Endpoint| {
        let uri = endpoint.uri();
        uri.port_u16().is_some() && uri.path() == "/" && uri.host().is_some_and(|host| !host.is_empty())
    };
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok().filter(is_host_and_port);
    Ok(endpoint
        .ok_or_else(|| Error::Invalid(format!("the server {address:?} is not HOST:PORT")))?
        .connect_timeout(DIAL_TIMEOUT)
        .http2_keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(2 * WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_learns_the_addresses_of_its_own_network() {
        let node = |id| Node {
            id,
            api_address: format!("outer:{id}"),
            internal_api_address: format!("inner:{id}"),
            ..Node::default()
        };
        let listing = ListNodesResponse { node_id: 1, nodes: vec![node(1), node(2)], ..Default::default() };
        for (seed, learnt) in [("outer:1", "outer:2"), ("inner:1", "inner:2"), ("alias:1", "outer:2")] {
            let mut nodes = Nodes::new(seed).unwrap();
            nodes.learn(seed, &listing);
            assert_eq!(nodes.learnt, [learnt]);
        }
    }
}
