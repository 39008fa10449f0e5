//! Metadata, FindCoordinator and DescribeCluster: where a client should connect.
//!
//! Without a quorum there is no true answer, so the connection is closed and the client asks
//! another node.

use bailee_broker::{Client, Roster, TopicDescription, TopicRef};
use bailee_proto::Address;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeClusterResponse, FindCoordinatorRequest,
    FindCoordinatorResponse, MetadataRequest, MetadataResponse, RequestHeader,
};

use super::{broker_id, client_id, text, topic_id, uuid};
use crate::VIRTUAL_BROKER_ID;
use crate::errors::Status;

pub(super) const VIRTUAL_BROKER: BrokerId = BrokerId(VIRTUAL_BROKER_ID as i32);
const GROUP_KEY_TYPE: i8 = 0;
const TRANSACTION_KEY_TYPE: i8 = 1;
const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

pub(crate) async fn metadata(
    client: &Client,
    header: &RequestHeader,
    request: MetadataRequest,
) -> anyhow::Result<MetadataResponse> {
    let Roster { home: (home, home_address), epoch, living } = client.roster(client_id(header)).await?;
    let (broker, version) = (client.broker(), header.request_api_version);
    // Version 0 asks for all topics with an empty list, and later ones with a null.
    let topics = match request.topics.filter(|topics| version > 0 || !topics.is_empty()) {
        None => broker.describe_all_topics().into_iter().map(|topic| known_topic(topic, epoch)).collect(),
        Some(topics) => {
            let wanted = topics.iter().map(|topic| match &topic.name {
                Some(name) if topic.topic_id.is_nil() => TopicRef::Name(name),
                _ => TopicRef::Id(topic_id(topic.topic_id)),
            });
            let wanted: Vec<_> = wanted.unique().collect();
            let described = broker.describe_topics(&wanted, request.allow_auto_topic_creation).await;
            let answers = wanted.into_iter().zip(described).map(|(wanted, described)| match described {
                Ok(topic) => known_topic(topic, epoch),
                Err(refusal) => unknown_topic(wanted, refusal.into(), version),
            });
            answers.collect()
        }
    };
    let brokers = living.into_iter().map(|(node, address)| (broker_id(node), address));
    let brokers = brokers.chain([(VIRTUAL_BROKER, home_address)]).map(|(id, Address { host, port })| {
        MetadataResponseBroker::default().with_node_id(id).with_host(text(host)).with_port(port as i32)
    });
    Ok(MetadataResponse::default()
        .with_cluster_id(Some(text(broker.node().cluster_id())))
        .with_controller_id(broker_id(home))
        .with_brokers(brokers.collect())
        .with_topics(topics))
}

fn known_topic(topic: TopicDescription, leader_epoch: u32) -> MetadataResponseTopic {
    let partition = |index| {
        MetadataResponsePartition::default()
            .with_partition_index(index as i32)
            .with_leader_id(VIRTUAL_BROKER)
            .with_leader_epoch(leader_epoch as i32)
            .with_replica_nodes(vec![VIRTUAL_BROKER])
            .with_isr_nodes(vec![VIRTUAL_BROKER])
    };
    MetadataResponseTopic::default()
        .with_name(Some(text(topic.name)))
        .with_topic_id(uuid(topic.id))
        .with_partitions((0..topic.partitions).map(partition).collect())
}

fn unknown_topic(wanted: TopicRef, status: Status, version: i16) -> MetadataResponseTopic {
    let topic = MetadataResponseTopic::default()
        .with_error_code(status.or_on_timeout(ResponseError::LeaderNotAvailable).code);
    match wanted {
        TopicRef::Name(name) => topic.with_name(Some(text(name))),
        TopicRef::Id(id) => topic.with_name((version < 12).then(|| text(""))).with_topic_id(uuid(id)),
    }
}

/// Names the home by its real id, because librdkafka ignores a new address for an unchanged one.
pub(crate) async fn find_coordinator(
    client: &Client,
    header: &RequestHeader,
    request: FindCoordinatorRequest,
) -> anyhow::Result<FindCoordinatorResponse> {
    let (status, (node, host, port)) = if request.key_type == GROUP_KEY_TYPE {
        let (node, Address { host, port }) = client.roster(client_id(header)).await?.home;
        (Status::default(), (broker_id(node), host, port as i32))
    } else {
        let status = match request.key_type {
            TRANSACTION_KEY_TYPE => super::produce::no_transactions(),
            _ => Status::new(ResponseError::InvalidRequest, "only groups have coordinators"),
        };
        (status, (BrokerId(-1), String::new(), -1))
    };
    let found = Coordinator::default()
        .with_error_code(status.code)
        .with_error_message(status.message)
        .with_node_id(node)
        .with_host(text(host))
        .with_port(port);
    let response = FindCoordinatorResponse::default();
    if header.request_api_version >= 4 {
        let coordinators =
            request.coordinator_keys.into_iter().unique().map(|key| found.clone().with_key(key));
        return Ok(response.with_coordinators(coordinators.collect()));
    }
    Ok(response
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port))
}

/// Shows the real nodes alone.
pub(crate) async fn describe_cluster(
    client: &Client,
    header: &RequestHeader,
    request: DescribeClusterRequest,
) -> anyhow::Result<DescribeClusterResponse> {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKER_ENDPOINTS {
        let error = match request.endpoint_type {
            CONTROLLER_ENDPOINTS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let status = Status::new(error, "Bailee has only brokers");
        return Ok(response.with_error_code(status.code).with_error_message(status.message));
    }
    let roster = client.roster(client_id(header)).await?;
    let brokers = roster.living.into_iter().map(|(node, Address { host, port })| {
        DescribeClusterBroker::default()
            .with_broker_id(broker_id(node))
            .with_host(text(host))
            .with_port(port as i32)
    });
    Ok(response
        .with_cluster_id(text(client.broker().node().cluster_id()))
        .with_controller_id(broker_id(roster.home.0))
        .with_brokers(brokers.collect()))
}
