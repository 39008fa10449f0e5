//! The connection that all of a client's parts share, and retrying calls across nodes.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bailee_proto::v1::ListNodesRequest;
use bailee_proto::v1::cluster_service_client::ClusterServiceClient;
use bailee_proto::v1::queue_service_client::QueueServiceClient;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::nodes::Nodes;
use crate::{Admin, ConsumerBuilder, Error, Producer, Result, Worker};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const START_PATIENCE: Duration = Duration::from_secs(10);
/// Above the largest record that a topic can take.
pub(crate) const MAX_RESPONSE_BYTES: usize = 64 << 20;
/// Between looks at the cluster's nodes: while one has yet to announce itself, and afterwards.
const EAGER_REFRESH: Duration = Duration::from_millis(200);
const REFRESH: Duration = Duration::from_secs(30);

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Mutex<Connection>>,
    pub(crate) timeout: Duration,
}

struct Connection {
    nodes: Nodes,
    link: Option<Arc<Link>>,
}

pub(crate) struct Link {
    pub address: String,
    pub channel: Channel,
}

impl Client {
    /// Connects to the API port of any of `servers`, which are `HOST:PORT` and separated by commas.
    ///
    /// Fails at once with [`Error::Unreachable`] if none of them is running, and waits up to 10 s
    /// for one that is starting.
    pub async fn connect(servers: impl AsRef<str>) -> Result<Self> {
        let connection = Connection { nodes: Nodes::new(servers.as_ref())?, link: None };
        let client = Self { connection: Arc::new(Mutex::new(connection)), timeout: DEFAULT_TIMEOUT };
        let (began, mut pauses) = (Instant::now(), Pauses::default());
        loop {
            match client.link().await {
                Err(Error::Unavailable(_)) if began.elapsed() < START_PATIENCE => pauses.next().await,
                linked => return linked.map(|_| client),
            }
        }
    }

    /// For how long a call tries node after node before it fails with [`Error::Unavailable`]; 30 s by
    /// default. A worker or consumer that has started waits out an outage of any length.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// A producer for a topic, which is created if it is missing and the cluster allows that.
    pub async fn producer(&self, topic: impl Into<String>) -> Result<Producer> {
        Producer::start(self.clone(), topic.into(), None).await
    }

    /// A producer whose records all go to one partition, whatever their keys.
    pub async fn partition_producer(&self, topic: impl Into<String>, partition: u32) -> Result<Producer> {
        Producer::start(self.clone(), topic.into(), Some(partition)).await
    }

    /// A worker in a group. A new group starts at each topic's earliest record.
    pub fn worker(&self, group: impl Into<String>, topics: impl IntoIterator<Item: Into<String>>) -> Worker {
        Worker::new(self.consumer(group, topics))
    }

    /// A consumer in a group. A new group starts at each topic's earliest record.
    pub fn consumer(
        &self,
        group: impl Into<String>,
        topics: impl IntoIterator<Item: Into<String>>,
    ) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), group.into(), topics.into_iter().map(Into::into).collect())
    }

    /// Topics, groups, settings and dead letters.
    pub fn admin(&self) -> Admin {
        Admin(self.clone())
    }

    /// The address of the node that the next call would go to.
    pub async fn node(&self) -> Result<String> {
        Ok(self.link().await?.address.clone())
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let mut connection = self.connection.lock().await;
        if let Some(link) = &connection.link {
            return Ok(link.clone());
        }
        let contact = connection.nodes.dial().await?;
        connection.nodes.learn(&contact.address, &contact.listing);
        let link = Arc::new(Link { address: contact.address, channel: contact.channel });
        tokio::spawn(keep_learning(Arc::downgrade(&self.connection), Arc::downgrade(&link)));
        Ok(connection.link.insert(link).clone())
    }

    /// Has the next call look for another node.
    pub(crate) async fn give_up(&self, link: &Arc<Link>, cause: &str) {
        if self.connection.lock().await.link.take_if(|current| Arc::ptr_eq(current, link)).is_some() {
            tracing::info!("leaving the node at {}: {cause}", link.address);
        }
    }

    /// One attempt. Also returns the link that it went over.
    pub(crate) async fn attempt<T, F: Reply<T>>(
        &self,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<(T, Arc<Link>)> {
        let link = self.link().await.map_err(|error| match error {
            Error::Unreachable { .. } => Error::Unavailable(error.to_string()),
            error => error,
        })?;
        let error = match call(link.channel.clone()).await {
            Ok(response) => return Ok((response.into_inner(), link)),
            Err(status) => Error::from(status),
        };
        if let Error::Unavailable(cause) = &error {
            self.give_up(&link, cause).await;
        }
        Err(error)
    }

    /// For a call that is safe to repeat.
    pub(crate) async fn call<T, F: Reply<T>>(&self, call: impl Fn(Channel) -> F) -> Result<T> {
        Ok(self.call_until(Instant::now() + self.timeout, call).await?.0)
    }

    pub(crate) async fn call_until<T, F: Reply<T>>(
        &self,
        deadline: Instant,
        call: impl Fn(Channel) -> F,
    ) -> Result<(T, Arc<Link>)> {
        let (mut pauses, mut cause) = (Pauses::default(), format!("no answer in {:?}", self.timeout));
        while Instant::now() < deadline {
            match timeout_at(deadline, self.attempt(&call)).await {
                Ok(Err(Error::Unavailable(latest))) => cause = latest,
                Ok(result) => return result,
                Err(_) => break,
            }
            let _ = timeout_at(deadline, pauses.next()).await;
        }
        Err(Error::Unavailable(cause))
    }

    /// For a call whose repeat would do more, or report a false error. It may take any time.
    pub(crate) async fn call_once<T, F: Reply<T>>(&self, call: impl FnOnce(Channel) -> F) -> Result<T> {
        // So that a node which died before the call does not fail it.
        self.call(async |channel| ClusterServiceClient::new(channel).list_nodes(ListNodesRequest {}).await)
            .await?;
        Ok(self.attempt(call).await?.0)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

/// A gRPC call under way.
pub(crate) trait Reply<T>: Future<Output = Result<Response<T>, Status>> {}

impl<T, F: Future<Output = Result<Response<T>, Status>>> Reply<T> for F {}

pub(crate) fn queue(channel: Channel) -> QueueServiceClient<Channel> {
    QueueServiceClient::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES)
}

/// Between attempts: none after the first, since another node can usually take over at once.
#[derive(Default)]
pub(crate) struct Pauses(Duration);

impl Pauses {
    pub async fn next(&mut self) {
        if !self.0.is_zero() {
            sleep(self.0.mul_f64(rand::random_range(0.5..1.0))).await;
        }
        self.0 = (self.0 * 2).clamp(Duration::from_millis(10), Duration::from_millis(500));
    }
}

/// Ends with the link.
async fn keep_learning(connection: Weak<Mutex<Connection>>, link: Weak<Link>) -> Option<()> {
    let mut pause = EAGER_REFRESH;
    loop {
        sleep(pause).await;
        let link = link.upgrade()?;
        let listing =
            ClusterServiceClient::new(link.channel.clone()).list_nodes(ListNodesRequest {}).await.ok()?;
        let is_whole = listing.get_ref().nodes.iter().all(|node| !node.api_address.is_empty());
        pause = if is_whole { REFRESH } else { (pause * 2).min(REFRESH) };
        let connection = connection.upgrade()?;
        let Connection { nodes, link: current } = &mut *connection.lock().await;
        current.as_ref().filter(|current| Arc::ptr_eq(current, &link))?;
        nodes.learn(&link.address, listing.get_ref());
    }
}
