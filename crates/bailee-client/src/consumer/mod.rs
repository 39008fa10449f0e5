//! Taking records and settling them one by one.
//!
//! A [`Lease`] writes its verdict into the [`books`], and a task of its own, the [`session`], sends
//! what has gathered there, extends locks, and carries both from node to node.

mod books;
mod lease;
mod session;

use std::fmt;
use std::sync::Arc;

use bailee_proto::v1::Subscribe;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::books::{Books, Phase};
use self::lease::Arrivals;
pub use self::lease::{Job, Lease, Settling};
use self::session::Session;
use crate::{Client, Error, Result};

const DEFAULT_MAX_HELD: u32 = 100;
/// Keeps what a consumer says it holds within one request.
pub(crate) const MOST_HELD: u32 = 20_000;

/// A [`Consumer`] that has yet to join its group.
#[derive(Debug)]
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    subscribe: Subscribe,
    max_held: u32,
}

/// A member of a group, whose records' locks are extended until they are settled.
///
/// Records that it has not handed out within a third of their lock are put back uncounted, as they are
/// when it is dropped. It then leaves its group once the last [`Lease`] is settled,
/// if the runtime lives that long; [`Consumer::close`] makes sure.
///
/// ```
/// use std::time::Duration;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let node = bailee_rig::Cluster::bailee(1).launch()?;
/// # let client = bailee_client::Client::connect(node.api_addresses()).await?;
/// client.producer("payments").await?.send("charge 17").await?;
///
/// let mut consumer = client.consumer("billing", ["payments"]).max_held(10).join().await?;
/// let lease = consumer.recv().await?;
/// lease.release(Duration::from_millis(100), "the gateway is down").await?;
///
/// let lease = consumer.recv().await?;
/// assert_eq!((lease.text()?, lease.attempt()), ("charge 17", 2));
/// lease.accept().await?;
/// consumer.close().await?;
/// # Ok(())
/// # }
/// ```
pub struct Consumer {
    id: String,
    missing_topics: Vec<String>,
    books: Arc<Books>,
    current: Option<Arrivals>,
    arrivals: mpsc::UnboundedReceiver<Arrivals>,
    session: JoinHandle<Result<()>>,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, group: String, topics: Vec<String>) -> Self {
        let subscribe =
            Subscribe { group, topics, client_id: "bailee-client".into(), ..Subscribe::default() };
        Self { client, subscribe, max_held: DEFAULT_MAX_HELD }
    }

    /// How many unsettled records it may have, in memory and kept from other workers: 100 by default,
    /// and from 1 to 20,000.
    pub fn max_held(self, records: u32) -> Self {
        Self { max_held: records, ..self }
    }

    /// What operators see beside its id.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.subscribe.client_id = name.into();
        self
    }

    /// Joins the group. Its topics need not exist yet.
    pub async fn join(self) -> Result<Consumer> {
        let Self { client, mut subscribe, max_held } = self;
        if !(1..=MOST_HELD).contains(&max_held) {
            return Err(Error::Invalid(format!("a consumer holds 1 to {MOST_HELD} records, not {max_held}")));
        }
        subscribe.worker_id = uuid::Uuid::new_v4().to_string();
        let (id, books) = (subscribe.worker_id.clone(), Arc::new(Books::default()));
        let (deliver, arrivals) = mpsc::unbounded_channel();
        let session = Session::new(client, subscribe, max_held, books.clone(), deliver);
        let (session, missing_topics) = session.start().await?;
        for topic in &missing_topics {
            tracing::warn!("waiting for topic {topic}, which does not exist yet");
        }
        Ok(Consumer { id, missing_topics, books, current: None, arrivals, session })
    }
}

impl Consumer {
    /// Its id in the group, which listings give as the holder of its records.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Those of its topics that did not exist when it joined. It reads them once they do.
    pub fn missing_topics(&self) -> &[String] {
        &self.missing_topics
    }

    /// The next record. It waits through any outage, and is safe to cancel.
    pub async fn recv(&mut self) -> Result<Lease> {
        loop {
            if let Some(lease) = self.try_recv() {
                return Ok(lease);
            }
            self.current = Some(self.arrivals.recv().await.ok_or_else(|| self.books.ending())?);
        }
    }

    /// The next record, if it is here already.
    pub fn try_recv(&mut self) -> Option<Lease> {
        loop {
            if let Some(lease) = self.current.as_mut().and_then(Arrivals::next) {
                return Some(lease);
            }
            self.current = None;
            self.current = Some(self.arrivals.try_recv().ok()?);
        }
    }

    /// Takes no more records, and puts back those that it has not handed out.
    pub(crate) fn stop(&mut self) {
        self.books.enter(Phase::Stopping);
        self.current = None;
        self.arrivals.close();
        while self.arrivals.try_recv().is_ok() {}
    }

    /// Waits until every verdict so far is confirmed, and leaves the group. Records that were never
    /// handed out cost no attempt. Unsettled leases go to other workers at once.
    pub async fn close(mut self) -> Result<()> {
        self.stop();
        self.books.enter(Phase::Closing);
        (&mut self.session).await.unwrap_or(Err(Error::Closed))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("id", &self.id).finish_non_exhaustive()
    }
}
