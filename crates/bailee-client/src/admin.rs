//! Administration: each method is one call of the API, with its pages joined.

use std::collections::BTreeMap;

use bailee_proto::v1::cluster_service_client::ClusterServiceClient;
use bailee_proto::v1::dead_letter_service_client::DeadLetterServiceClient;
use bailee_proto::v1::group_service_client::GroupServiceClient;
use bailee_proto::v1::reset_group_request::To;
use bailee_proto::v1::resource::Kind;
use bailee_proto::v1::selection::Scope;
use bailee_proto::v1::topic_service_client::TopicServiceClient;
use bailee_proto::v1::*;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::client::MAX_RESPONSE_BYTES;
use crate::{Client, Result};

/// Makes one attempt at a call, given a channel.
macro_rules! rpc {
    ($service:ident.$method:ident($request:expr)) => {
        |channel| {
            let (mut service, request) =
                ($service::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES), $request);
            async move { service.$method(request).await }
        }
    };
}

/// Streams the `$items` of a listing, fetching each page when the last is used up.
macro_rules! pages {
    ($client:expr, $service:ident.$method:ident($request:expr).$items:ident) => {{
        let (client, request) = ($client.clone(), $request);
        let pages = stream::try_unfold(Some(String::new()), move |token| {
            let (client, mut request) = (client.clone(), request.clone());
            async move {
                let Some(token) = token else { return Result::<_>::Ok(None) };
                request.page_token = token;
                let page = client.call(rpc!($service.$method(request.clone()))).await?;
                let next = Some(page.next_page_token).filter(|token| !token.is_empty());
                Ok(Some((stream::iter(page.$items).map(Ok), next)))
            }
        });
        pages.try_flatten().boxed()
    }};
}

/// Topics, groups, settings and dead letters.
///
/// Reads, and changes of settings, are tried on node after node. Any other call is sent once, so after
/// [`Error::Unavailable`](crate::Error::Unavailable) it may or may not have taken effect.
///
/// ```
/// use bailee_client::proto::selection::Scope;
/// use futures::TryStreamExt;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let node = bailee_rig::Cluster::bailee(1).launch()?;
/// # let client = bailee_client::Client::connect(node.api_addresses()).await?;
/// # client.producer("payments").await?.send("charge 17").await?;
/// # let mut consumer = client.consumer("billing", ["payments"]).join().await?;
/// # consumer.recv().await?.reject("the card has expired").await?;
/// let admin = client.admin();
/// let dead: Vec<_> = admin.dead_letters("billing", Scope::All(true)).try_collect().await?;
/// assert_eq!(dead[0].reason, "the card has expired");
/// assert_eq!(admin.redrive("billing", Scope::All(true)).await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Admin(pub(crate) Client);

impl Admin {
    /// Without a number of partitions, it gets the cluster's default.
    pub async fn create_topic(
        &self,
        name: &str,
        partition_count: Option<u32>,
        settings: BTreeMap<String, String>,
    ) -> Result<Topic> {
        let request = CreateTopicRequest { name: name.into(), partition_count, settings };
        self.0.call_once(rpc!(TopicServiceClient.create_topic(request))).await
    }

    /// By name.
    pub fn topics(&self) -> BoxStream<'static, Result<Topic>> {
        pages!(self.0, TopicServiceClient.list_topics(ListTopicsRequest::default()).topics)
    }

    /// With their offsets and nodes.
    pub fn partitions(&self, topic: &str) -> BoxStream<'static, Result<Partition>> {
        let request = ListPartitionsRequest { topic: topic.into(), ..Default::default() };
        pages!(self.0, TopicServiceClient.list_partitions(request).partitions)
    }

    /// Up to this total. Keys then choose other partitions than before.
    pub async fn add_partitions(&self, topic: &str, partition_count: u32) -> Result<Topic> {
        let request = AddPartitionsRequest { topic: topic.into(), partition_count };
        self.0.call_once(rpc!(TopicServiceClient.add_partitions(request))).await
    }

    /// With its records.
    pub async fn delete_topic(&self, name: &str) -> Result<Topic> {
        self.0
            .call_once(rpc!(TopicServiceClient.delete_topic(DeleteTopicRequest { name: name.into() })))
            .await
    }

    /// Up to 1,000 records from an offset, without locking them. It is empty only at the partition's end.
    pub async fn peek(
        &self,
        topic: &str,
        partition: u32,
        offset: u64,
        max_records: u32,
    ) -> Result<Vec<Record>> {
        let request = PeekRequest { topic: topic.into(), partition, offset, max_records };
        Ok(self.0.call(rpc!(TopicServiceClient.peek(request.clone()))).await?.records)
    }

    /// By name.
    pub fn groups(&self) -> BoxStream<'static, Result<Group>> {
        pages!(self.0, GroupServiceClient.list_groups(ListGroupsRequest::default()).groups)
    }

    /// One group.
    pub async fn group(&self, name: &str) -> Result<Group> {
        self.0.call(rpc!(GroupServiceClient.get_group(GetGroupRequest { name: name.into() }))).await
    }

    /// Native and Kafka workers alike.
    pub fn members(&self, group: &str) -> BoxStream<'static, Result<Member>> {
        let request = ListMembersRequest { group: group.into(), ..Default::default() };
        pages!(self.0, GroupServiceClient.list_members(request).members)
    }

    /// The group's lag and oldest waiting record, on each partition.
    pub fn progress(&self, group: &str) -> BoxStream<'static, Result<PartitionProgress>> {
        let request = ListProgressRequest { group: group.into(), ..Default::default() };
        pages!(self.0, GroupServiceClient.list_progress(request).partitions)
    }

    /// The locked records, with their holders, ages and counts.
    pub fn in_flight(&self, group: &str, scope: Scope) -> BoxStream<'static, Result<InFlightRange>> {
        let request =
            ListInFlightRequest { group: group.into(), selection: select(scope), ..Default::default() };
        pages!(self.0, GroupServiceClient.list_in_flight(request).in_flight)
    }

    /// Drops the records that wait, for this group alone, and says how many there were.
    pub async fn purge(&self, group: &str, scope: Scope) -> Result<u64> {
        let request = PurgeGroupRequest { group: group.into(), selection: select(scope) };
        Ok(self.0.call_once(rpc!(GroupServiceClient.purge_group(request))).await?.record_count)
    }

    /// Moves a group that has no members, forgetting its counts and dead letters there. Says on how
    /// many partitions.
    pub async fn reset(&self, group: &str, scope: Scope, to: To) -> Result<u32> {
        let request = ResetGroupRequest { group: group.into(), selection: select(scope), to: Some(to) };
        Ok(self.0.call_once(rpc!(GroupServiceClient.reset_group(request))).await?.partition_count)
    }

    /// A group that has no members, with its dead letters.
    pub async fn delete_group(&self, name: &str) -> Result<()> {
        let request = DeleteGroupRequest { name: name.into() };
        self.0.call_once(rpc!(GroupServiceClient.delete_group(request))).await.map(drop)
    }

    /// In ranges of records that died together.
    pub fn dead_letters(&self, group: &str, scope: Scope) -> BoxStream<'static, Result<DeadLetterRange>> {
        let request =
            ListDeadLettersRequest { group: group.into(), selection: select(scope), ..Default::default() };
        pages!(self.0, DeadLetterServiceClient.list_dead_letters(request).dead_letters)
    }

    /// One dead letter, with its record.
    pub async fn dead_letter(
        &self,
        group: &str,
        topic: &str,
        partition: u32,
        offset: u64,
    ) -> Result<GetDeadLetterResponse> {
        let request = GetDeadLetterRequest { group: group.into(), topic: topic.into(), partition, offset };
        self.0.call(rpc!(DeadLetterServiceClient.get_dead_letter(request.clone()))).await
    }

    /// Returns dead letters to this group with a fresh count, and says how many there were.
    pub async fn redrive(&self, group: &str, scope: Scope) -> Result<u64> {
        let request = RedriveDeadLettersRequest { group: group.into(), selection: select(scope) };
        Ok(self.0.call_once(rpc!(DeadLetterServiceClient.redrive_dead_letters(request))).await?.record_count)
    }

    /// Forgets dead letters for good, and says how many there were.
    pub async fn discard(&self, group: &str, scope: Scope) -> Result<u64> {
        let request = DiscardDeadLettersRequest { group: group.into(), selection: select(scope) };
        Ok(self.0.call_once(rpc!(DeadLetterServiceClient.discard_dead_letters(request))).await?.record_count)
    }

    /// Every setting of a topic, a group or the cluster.
    pub async fn settings(&self, of: Kind) -> Result<Vec<Setting>> {
        let request = GetSettingsRequest { resource: Some(Resource { kind: Some(of) }) };
        Ok(self.0.call(rpc!(ClusterServiceClient.get_settings(request.clone()))).await?.settings)
    }

    /// Makes all of the changes or none, and returns every setting as it then is.
    pub async fn configure(
        &self,
        of: Kind,
        set: BTreeMap<String, String>,
        unset: Vec<String>,
    ) -> Result<Vec<Setting>> {
        let request = UpdateSettingsRequest { resource: Some(Resource { kind: Some(of) }), set, unset };
        Ok(self.0.call(rpc!(ClusterServiceClient.update_settings(request.clone()))).await?.settings)
    }

    /// As the client's node sees them.
    pub async fn nodes(&self) -> Result<ListNodesResponse> {
        self.0.call(rpc!(ClusterServiceClient.list_nodes(ListNodesRequest {}))).await
    }

    /// Each Raft group's leader, and how far its replicas are behind.
    pub async fn coordinators(&self) -> Result<Vec<Coordinator>> {
        Ok(self
            .0
            .call(rpc!(ClusterServiceClient.list_coordinators(ListCoordinatorsRequest {})))
            .await?
            .coordinators)
    }
}

fn select(scope: Scope) -> Option<Selection> {
    Some(Selection { scope: Some(scope) })
}
