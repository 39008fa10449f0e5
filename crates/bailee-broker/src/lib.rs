//! What a client can do, in no protocol: produce, acquire, acknowledge and administer.
//!
//! Any node's [`Broker`] serves any client. It routes by its own copy of the catalogue, hands
//! commands to its [`Node`], and holds each request through an election rather than fail it. Front
//! ends only translate.

mod chores;
mod client;
mod dead_letters;
mod drain;
mod group_offsets;
mod groups;
mod habits;
mod in_flight;
mod metadata;
mod offsets;
mod peek;
mod produce;
mod read;
mod routing;
mod selection;
mod send;
mod settings;
mod share;
mod status;
mod topics;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bailee_cluster::{Node, blocking, within};
use bailee_proto::{Call, CoordinatorId, Posted, Reason, Refusal};
use tokio::sync::Semaphore;

pub use bailee_cluster::HOLD;
pub use client::{Client, Listener};
pub use group_offsets::TopicProgress;
pub use groups::{GroupDescription, GroupListing, MemberDescription};
pub use habits::Habits;
pub use in_flight::{InFlight, ResetTarget};
pub use metadata::{Roster, TopicDescription};
pub use offsets::{Found, Landmark};
pub use produce::NewBatch;
pub use read::{LEADER_EPOCH, LogRecords, ReadRequest};
pub use routing::{PartitionRef, TopicRef};
pub use selection::{Cursor, MAX_PAGE, Page, RecordRange, RecordSelection};
pub use send::{NewRecord, Sent};
pub use settings::{Described, Resource, Settings, Source, Value};
pub use share::{
    Delivery, EarlierLocks, Enrolment, Fetch, Parcel, Parcels, ShareRequest, ShareResponse, Taking, Worker,
};
pub use status::{CoordinatorStatus, NodeStatus};
pub use topics::NewTopic;

/// How many large batches may be decompressed at once, which bounds the memory that takes.
const CONCURRENT_DECOMPRESSIONS: usize = 2;

pub struct Broker {
    node: Arc<Node>,
    settings: Settings,
    members: client::Members,
    prompted: habits::Prompted,
    drain: drain::Drain,
    stand_ins: share::StandIns,
    /// Takes records without keys to each partition in turn.
    unkeyed_sends: AtomicU64,
    sessions: Arc<Semaphore>,
    decompressions: Arc<Semaphore>,
}

impl Broker {
    pub fn new(node: Arc<Node>, settings: Settings) -> Arc<Self> {
        let decompressions = Arc::new(Semaphore::new(CONCURRENT_DECOMPRESSIONS));
        let sessions =
            Arc::new(Semaphore::new(settings.layers().amount(&settings::table::MAX_SESSIONS) as usize));
        Arc::new(Self {
            node,
            settings,
            members: client::Members::default(),
            prompted: habits::Prompted::default(),
            drain: drain::Drain::default(),
            stand_ins: share::StandIns::default(),
            unkeyed_sends: AtomicU64::new(0),
            sessions,
            decompressions,
        })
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

    async fn change_unless(
        &self,
        validate_only: bool,
        command: impl Call<Answer = Posted>,
    ) -> Result<(), Refusal> {
        if validate_only { Ok(()) } else { self.change_catalogue(command).await }
    }

    /// Makes it safe to report that something is not in the catalogue.
    pub async fn catch_up(&self) -> Result<(), Refusal> {
        within(HOLD, self.node.catch_up()).await
    }

    /// Runs work that may decompress a large batch off the runtime's threads, and in its turn.
    async fn decompressing<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, bailee_batch::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.decompressions.clone().acquire_owned().await;
        let done = blocking(move || {
            let _turn = turn;
            Ok(work())
        });
        done.await.map_err(|error| Reason::Internal.because(error.to_string()))?.map_err(produce::refusal)
    }
}
