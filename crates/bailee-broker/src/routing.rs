//! From the name or id that a client gives, to the coordinator that has the partition.

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_core::group::coordinator_of;
use bailee_proto::{CoordinatorId, PartitionId, Reason, Refusal, TopicId, TopicRow};

use crate::Broker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(TopicId),
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionRef<'a> {
    pub topic: TopicRef<'a>,
    pub index: u32,
}

impl From<PartitionId> for PartitionRef<'_> {
    fn from(partition: PartitionId) -> Self {
        Self { topic: TopicRef::Id(partition.topic), index: partition.index }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub partition: PartitionId,
    pub coordinator: CoordinatorId,
}

impl TopicRef<'_> {
    pub(crate) fn find(self, catalogue: &GroupMachine) -> Result<(TopicId, &TopicRow), Refusal> {
        let id = match self {
            Self::Name(name) => catalogue.topic_id(name)?,
            Self::Id(id) => id,
        };
        Ok((id, catalogue.topic(id)?))
    }
}

impl Broker {
    pub(crate) async fn route_one(&self, partition: PartitionRef<'_>) -> Result<Route, Refusal> {
        self.route(&[partition]).await.remove(0)
    }

    /// A route for each partition, in order. Waits only if one is missing or still being opened.
    pub(crate) async fn route(&self, partitions: &[PartitionRef<'_>]) -> Vec<Result<Route, Refusal>> {
        let find_all = |catalogue: &GroupMachine| {
            partitions.iter().map(|&partition| find(catalogue, partition)).collect()
        };
        let mut routes: Vec<_> = self.node.catalogue(find_all);
        if routes.iter().any(Result::is_err) {
            let settled = within(HOLD, async {
                self.node.catch_up().await?;
                let is_open = |route: &Result<_, Refusal>| {
                    !route.as_ref().is_err_and(|refusal| refusal.reason() == Reason::TimedOut)
                };
                Ok(self
                    .node
                    .catalogue_when(|catalogue| {
                        Some(find_all(catalogue)).filter(|all: &Vec<_>| all.iter().all(is_open))
                    })
                    .await)
            });
            match settled.await {
                Ok(settled) => routes = settled,
                Err(refusal) => routes
                    .iter_mut()
                    .filter(|route| route.is_err())
                    .for_each(|route| *route = Err(refusal.clone())),
            }
        }
        routes
    }
}

fn find(catalogue: &GroupMachine, PartitionRef { topic, index }: PartitionRef) -> Result<Route, Refusal> {
    let (id, topic) = topic.find(catalogue)?;
    let coordinator = coordinator_of(topic, index).ok_or_else(|| {
        Reason::UnknownTopicOrPartition
            .because(format!("topic {} has {} partitions", topic.name, topic.partitions))
    })?;
    if !catalogue.outbox().has_reached(&[coordinator], topic.version) {
        return Err(Reason::TimedOut.because("the partition is still being opened"));
    }
    Ok(Route { partition: id.partition(index), coordinator })
}
