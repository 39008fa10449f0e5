//! What a client is told of the cluster: its home, the living nodes, and topics.

use std::hash::Hasher;
use std::time::Duration;

use bailee_cluster::Placement;
use bailee_core::GroupMachine;
use bailee_proto::{Address, NodeId, NodeRow, PartitionId, Reason, Refusal, TopicId, TopicRow};
use futures::StreamExt;

use crate::settings::table;
use crate::{Broker, Client, Listener, NewTopic, TopicRef};

/// One stale answer costs franz-go seven seconds, so an answer waits for a dead home to be replaced.
const DEAD_HOME_PATIENCE: Duration = Duration::from_secs(3);
const CONCURRENT_CREATIONS: usize = 256;

pub struct Roster {
    /// The node that is to serve this client.
    pub home: (NodeId, Address),
    /// Rises when any client's home changes.
    pub epoch: u32,
    pub living: Vec<(NodeId, Address)>,
}

pub struct TopicDescription {
    pub name: String,
    pub id: TopicId,
    pub partitions: u32,
}

impl From<(TopicId, &TopicRow)> for TopicDescription {
    fn from((id, topic): (TopicId, &TopicRow)) -> Self {
        Self { name: topic.name.clone(), id, partitions: topic.partitions }
    }
}

impl Client {
    /// Every node gives a client the same home. This also brings the catalogue up to date, for the
    /// descriptions below.
    pub async fn roster(&self, client_id: &str) -> Result<Roster, Refusal> {
        let node = &self.broker.node;
        self.broker.catch_up().await?;
        // The hash must be the same on every node and in every release.
        let mut hash = fnv::FnvHasher::default();
        hash.write(format!("{client_id}@{}", self.host()).as_bytes());
        let hash = (hash.finish() ^ hash.finish() >> 32) as u32;

        let roster = |catalogue: &GroupMachine, insist: bool| {
            let home = catalogue.home(hash).filter(|&home| !insist || node.reaches(home))?;
            let listed = catalogue.living_nodes().filter(|&(id, _)| id == home || node.reaches(id));
            let living: Vec<_> = listed.map(|(id, node)| (id, self.address_of(node).clone())).collect();
            let home = living.iter().find(|(id, _)| *id == home)?.clone();
            Some(Roster { home, epoch: catalogue.homes_epoch(), living })
        };
        match tokio::time::timeout(
            DEAD_HOME_PATIENCE,
            node.catalogue_when(|catalogue| roster(catalogue, true)),
        )
        .await
        {
            Ok(roster) => Ok(roster),
            // The leader still counts on the home, so the client may well reach it too.
            Err(_) => node
                .catalogue(|catalogue| roster(catalogue, false))
                .ok_or_else(|| Reason::TimedOut.because("the client's home has not started")),
        }
    }

    fn address_of<'a>(&self, node: &'a NodeRow) -> &'a Address {
        node.internal_address
            .as_ref()
            .filter(|_| self.listener == Listener::Internal)
            .unwrap_or(&node.address)
    }
}

impl Broker {
    pub fn describe_all_topics(&self) -> Vec<TopicDescription> {
        self.node.catalogue(|catalogue| catalogue.topics().map(TopicDescription::from).collect())
    }

    /// Which real nodes have the partition.
    pub fn placement(&self, partition: PartitionId) -> Option<Placement> {
        Some(self.node.placement(self.node.catalogue(|catalogue| catalogue.coordinator_of(partition))?))
    }

    /// With `create`, a missing topic is created if the broker allows that.
    pub async fn describe_topics(
        &self,
        topics: &[TopicRef<'_>],
        create: bool,
    ) -> Vec<Result<TopicDescription, Refusal>> {
        let described: Vec<_> = topics.iter().map(|&topic| self.describe_topic(topic, create)).collect();
        futures::stream::iter(described).buffered(CONCURRENT_CREATIONS).collect().await
    }

    pub async fn describe_topic(
        &self,
        topic: TopicRef<'_>,
        create: bool,
    ) -> Result<TopicDescription, Refusal> {
        let describe = || self.node.catalogue(|catalogue| topic.find(catalogue).map(TopicDescription::from));
        let name = match (describe(), topic) {
            (Err(refusal), TopicRef::Name(name))
                if refusal.reason() == Reason::UnknownTopicOrPartition
                    && create
                    && self.settings.layers().flag(&table::AUTO_CREATE_TOPICS) =>
            {
                name
            }
            (described, _) => return described,
        };
        Box::pin(async {
            match self.create_topic(NewTopic { name: name.to_owned(), ..NewTopic::default() }, false).await {
                Err(refusal) if refusal.reason() == Reason::TopicExists => {
                    self.catch_up().await.and_then(|()| describe())
                }
                created => created.map(|(topic, _)| topic),
            }
        })
        .await
    }
}
