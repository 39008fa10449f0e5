//! ShareGroupHeartbeat and ShareGroupDescribe.

use bailee_broker::{Client, GroupDescription, MemberDescription};
use bailee_proto::{Heartbeat, Subscription};
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response::{self as described, DescribedGroup};
use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{
    RequestHeader, ShareGroupDescribeRequest, ShareGroupDescribeResponse, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
};

use super::{client_id, text, uuid};
use crate::errors::Status;

/// Every member gets every partition of its topics.
const ASSIGNOR: &str = "all";

pub(crate) async fn heartbeat(
    client: &Client,
    header: &RequestHeader,
    request: ShareGroupHeartbeatRequest,
) -> anyhow::Result<ShareGroupHeartbeatResponse> {
    let subscription =
        request.subscribed_topic_names.map(|names| names.iter().map(|name| name.to_string()).collect());
    let heartbeat = Heartbeat {
        group: request.group_id.to_string(),
        member: request.member_id.to_string(),
        epoch: request.member_epoch,
        subscription: subscription.map(|topics| Subscription { topics }),
        rack: request.rack_id.map(|rack| rack.to_string()),
        client_id: client_id(header).to_owned(),
        client_host: client.host().to_string(),
    };
    let (status, standing) = Status::split(client.heartbeat(heartbeat).await);
    let status = status.or_on_timeout(ResponseError::CoordinatorLoadInProgress);
    let response = ShareGroupHeartbeatResponse::default()
        .with_error_code(status.code)
        .with_error_message(status.message);
    let Some(standing) = standing else { return Ok(response) };
    let assignment = standing.assignment.map(|assignment| {
        let topics = assignment.topics.iter().map(|assigned| {
            TopicPartitions::default()
                .with_topic_id(uuid(assigned.topic))
                .with_partitions(all_of(assigned.partitions))
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    Ok(response
        .with_member_id(Some(request.member_id))
        .with_member_epoch(standing.epoch)
        .with_heartbeat_interval_ms(standing.heartbeat_ms as i32)
        .with_assignment(assignment))
}

pub(crate) async fn describe(
    client: &Client,
    _: &RequestHeader,
    request: ShareGroupDescribeRequest,
) -> anyhow::Result<ShareGroupDescribeResponse> {
    let names: Vec<_> = request.group_ids.iter().map(|name| name.as_str()).unique().collect();
    let groups =
        names.iter().zip(client.broker().describe_groups(&names).await).map(|(&name, description)| {
            let (status, description) = Status::split(description);
            let status = status.or_on_timeout(ResponseError::CoordinatorLoadInProgress);
            let group = description.map_or_else(DescribedGroup::default, describe_group);
            group.with_group_id(text(name)).with_error_code(status.code).with_error_message(status.message)
        });
    Ok(ShareGroupDescribeResponse::default().with_groups(groups.collect()))
}

fn describe_group(GroupDescription { group, members }: GroupDescription) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(text(if members.is_empty() { "Empty" } else { "Stable" }))
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text(ASSIGNOR))
        .with_members(members.into_iter().map(describe_member).collect())
}

fn describe_member(MemberDescription { id, member, assigned }: MemberDescription) -> described::Member {
    let assigned = assigned.into_iter().map(|topic| {
        described::TopicPartitions::default()
            .with_topic_id(uuid(topic.id))
            .with_topic_name(text(topic.name))
            .with_partitions(all_of(topic.partitions))
    });
    described::Member::default()
        .with_member_id(text(id))
        .with_rack_id(member.rack.map(text))
        .with_member_epoch(member.epoch)
        .with_client_id(text(member.client_id))
        // Kafka's tools expect the form in which Java prints an address.
        .with_client_host(text(format!("/{}", member.client_host)))
        .with_subscribed_topic_names(member.subscription.topics.into_iter().map(text).collect())
        .with_assignment(described::Assignment::default().with_topic_partitions(assigned.collect()))
}

fn all_of(partitions: u32) -> Vec<i32> {
    (0..partitions as i32).collect()
}
