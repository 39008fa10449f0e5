//! ShareGroupHeartbeat, ShareGroupDescribe, ListGroups and DeleteGroups.

use bailee_broker::{Client, GroupDescription, GroupListing, MemberDescription};
use bailee_proto::{Heartbeat, Subscription};
use itertools::Itertools;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::share_group_describe_response::{self as described, DescribedGroup};
use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, GroupId, ListGroupsRequest, ListGroupsResponse, RequestHeader,
    ShareGroupDescribeRequest, ShareGroupDescribeResponse, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{client_id, each, text, uuid};
use crate::errors::Status;

/// Both the type and the protocol of every group.
const SHARE: &str = "share";

pub(crate) async fn heartbeat(
    client: &Client,
    header: &RequestHeader,
    request: ShareGroupHeartbeatRequest,
) -> anyhow::Result<ShareGroupHeartbeatResponse> {
    let subscription =
        request.subscribed_topic_names.map(|names| names.iter().map(|name| name.to_string()).collect());
    let heartbeat = Heartbeat {
        from_earliest: false,
        group: request.group_id.to_string(),
        member: request.member_id.to_string(),
        epoch: request.member_epoch,
        subscription: subscription.map(|topics| Subscription { topics }),
        rack: request.rack_id.map(|rack| rack.to_string()),
        client_id: client_id(header).to_owned(),
        client_host: client.host().to_string(),
    };
    let (status, standing) = Status::of_coordinator(client.heartbeat(heartbeat).await);
    let response = ShareGroupHeartbeatResponse::default()
        .with_error_code(status.code)
        .with_error_message(status.message);
    let Some(standing) = standing else { return Ok(response) };
    let assignment = standing.assignment.map(|assignment| {
        let topics = assignment.by_topic().map(|(topic, partitions)| {
            TopicPartitions::default().with_topic_id(uuid(topic)).with_partitions(indexes(partitions))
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
            let (status, description) = Status::of_coordinator(description);
            let group = description.map_or_else(DescribedGroup::default, describe_group);
            group.with_group_id(text(name)).with_error_code(status.code).with_error_message(status.message)
        });
    Ok(ShareGroupDescribeResponse::default().with_groups(groups.collect()))
}

fn describe_group(GroupDescription { group, assignor, members }: GroupDescription) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(text(state(!members.is_empty())))
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text(assignor.as_str_name().to_lowercase()))
        .with_members(members.into_iter().map(describe_member).collect())
}

fn describe_member(MemberDescription { id, member, assigned }: MemberDescription) -> described::Member {
    let assigned = assigned.into_iter().map(|(id, name, partitions)| {
        described::TopicPartitions::default()
            .with_topic_id(uuid(id))
            .with_topic_name(text(name))
            .with_partitions(indexes(partitions))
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

pub(crate) async fn list(
    client: &Client,
    _: &RequestHeader,
    request: ListGroupsRequest,
) -> anyhow::Result<ListGroupsResponse> {
    let passes = |filter: &[StrBytes], word| {
        filter.is_empty() || filter.iter().any(|it| it.trim().eq_ignore_ascii_case(word))
    };
    let (status, groups) = Status::of_coordinator(client.broker().list_groups().await);
    let shown = [false, true].map(|has_members| {
        passes(&request.states_filter, state(has_members)) && passes(&request.types_filter, SHARE)
    });
    let groups = groups.into_iter().flatten().filter(|group| shown[usize::from(group.members > 0)]);
    let listed = groups.map(|GroupListing { name, members, .. }| {
        ListedGroup::default()
            .with_group_id(text(name))
            .with_protocol_type(text(SHARE))
            .with_group_type(text(SHARE))
            .with_group_state(text(state(members > 0)))
    });
    Ok(ListGroupsResponse::default().with_error_code(status.code).with_groups(listed.collect()))
}

pub(crate) async fn delete(
    client: &Client,
    _: &RequestHeader,
    request: DeleteGroupsRequest,
) -> anyhow::Result<DeleteGroupsResponse> {
    let delete = async |name: GroupId| {
        let (status, _) = Status::of_coordinator(client.broker().delete_group(&name).await);
        DeletableGroupResult::default()
            .with_group_id(name)
            .with_error_code(status.code)
            .with_error_message(status.message)
    };
    Ok(DeleteGroupsResponse::default()
        .with_results(each(request.groups_names.into_iter().unique().collect(), delete).await))
}

fn state(has_members: bool) -> &'static str {
    if has_members { "Stable" } else { "Empty" }
}

fn indexes(partitions: impl IntoIterator<Item = u32>) -> Vec<i32> {
    partitions.into_iter().map(|index| index as i32).collect()
}
