//! What a client can do, in no protocol: produce, acquire, acknowledge and administer.
//!
//! Any node's [`Broker`] serves any client. It routes by its own copy of the catalogue, hands
//! commands to its [`Node`], and holds each request through an election rather than fail it. Front
//! ends only translate.

mod client;
mod groups;
mod metadata;
mod produce;
mod read;
mod routing;
mod settings;
mod share;
mod topics;

use std::sync::Arc;

use bailee_cluster::{Node, within};
use bailee_proto::{Call, CoordinatorId, Posted, Refusal};
use tokio::sync::Semaphore;

pub use bailee_cluster::HOLD;
pub use client::Client;
pub use groups::{GroupDescription, MemberDescription};
pub use metadata::{Roster, TopicDescription};
pub use produce::NewBatch;
pub use read::{LogRecords, ReadRequest};
pub use routing::{PartitionRef, TopicRef};
pub use settings::Settings;
pub use share::{Delivery, Fetch, ShareRequest, ShareResponse};
pub use topics::NewTopic;

/// How many large batches may be decompressed at once, which bounds the memory that takes.
const CONCURRENT_DECOMPRESSIONS: usize = 2;

pub struct Broker {
    node: Arc<Node>,
    settings: Settings,
    members: client::Members,
    decompressions: Arc<Semaphore>,
}

impl Broker {
    pub fn new(node: Arc<Node>, settings: Settings) -> Arc<Self> {
        let decompressions = Arc::new(Semaphore::new(CONCURRENT_DECOMPRESSIONS));
        Arc::new(Self { node, settings, members: client::Members::default(), decompressions })
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Changes the catalogue, and waits until the change is in force.
    async fn change_catalogue(&self, command: impl Call<Answer = Posted>) -> Result<(), Refusal> {
        within(HOLD, async {
            let posted = self.node.call(CoordinatorId::GROUP, command).await?;
            self.node.delivered(&posted).await;
            Ok(())
        })
        .await
    }

    /// Makes it safe to report that something is not in the catalogue.
    async fn catch_up(&self) -> Result<(), Refusal> {
        within(HOLD, self.node.catch_up()).await
    }
}
