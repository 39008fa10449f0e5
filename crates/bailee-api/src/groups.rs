//! `bailee.v1.GroupService`.

use std::time::Duration;

use bailee_broker::{Cursor, GroupListing, InFlight, Landmark, MemberDescription, RecordRange, ResetTarget};
use bailee_proto::v1::group_service_server::GroupService;
use bailee_proto::v1::partition_progress::Waiting;
use bailee_proto::v1::reset_group_request::To;
use bailee_proto::v1::{
    DeleteGroupRequest, DeleteGroupResponse, GetGroupRequest, Group, InFlightRange, ListGroupsRequest,
    ListGroupsResponse, ListInFlightRequest, ListInFlightResponse, ListMembersRequest, ListMembersResponse,
    ListProgressRequest, ListProgressResponse, Member, PartitionProgress, PurgeGroupRequest,
    PurgeGroupResponse, ResetGroupRequest, ResetGroupResponse,
};
use bailee_proto::{Arrival, Progress};
use tonic::{Request, Response, Status};

use crate::grpc::{Answer, Api, status};
use crate::pages;
use crate::records::{read_filter, read_selection, read_time_ms, write_duration, write_range};

#[tonic::async_trait]
impl GroupService for Api {
    async fn list_groups(&self, request: Request<ListGroupsRequest>) -> Answer<ListGroupsResponse> {
        let ListGroupsRequest { page_size, page_token } = request.into_inner();
        let all = self.broker()?.list_groups().await.map_err(status)?;
        let (groups, next_page_token) = pages::by_name(all, |group| &group.name, page_size, &page_token);
        Ok(Response::new(ListGroupsResponse {
            groups: groups.into_iter().map(write_group).collect(),
            next_page_token,
        }))
    }

    async fn get_group(&self, request: Request<GetGroupRequest>) -> Answer<Group> {
        let group = self.broker()?.find_group(&request.get_ref().name).await.map_err(status)?;
        Ok(Response::new(write_group(group)))
    }

    async fn list_members(&self, request: Request<ListMembersRequest>) -> Answer<ListMembersResponse> {
        let ListMembersRequest { group, page_size, page_token } = request.into_inner();
        let all = self.broker()?.describe_groups(&[&group]).await.remove(0).map_err(status)?.members;
        let (members, next_page_token) = pages::by_name(all, |member| &member.id, page_size, &page_token);
        let members = members.into_iter().map(|MemberDescription { id, member, .. }| Member {
            id,
            client_id: member.client_id,
            host: member.client_host.trim_start_matches('/').to_owned(),
            topics: member.subscription.topics,
        });
        Ok(Response::new(ListMembersResponse { members: members.collect(), next_page_token }))
    }

    async fn list_progress(&self, request: Request<ListProgressRequest>) -> Answer<ListProgressResponse> {
        let ListProgressRequest { group, page_size, page_token } = request.into_inner();
        let (from, limit, broker) =
            (pages::read_cursor(&page_token)?, pages::limit(page_size), self.broker()?);
        let mut names = broker.find_group(&group).await.map_err(status)?.topics;
        names.retain(|name| *name >= from.topic);
        // Each has a partition, though the first may have none left.
        names.truncate(limit + 2);
        let is_wanted = |name: &str| names.binary_search_by(|it| it.as_str().cmp(name)).is_ok();
        let topics = broker.detailed_progress(&group, is_wanted).await.map_err(status)?;
        let now_ms = broker.node().wall_ms();
        let all = topics
            .iter()
            .flat_map(|it| it.partitions.values().flatten().map(|progress| (&it.topic.name, progress)));
        let rest = all.filter(|(topic, it)| (*topic, it.partition.index) >= (&from.topic, from.partition));
        let mut partitions: Vec<_> =
            rest.take(limit + 1).map(|(topic, it)| write_progress(topic, it, now_ms)).collect();
        let next = partitions.split_off(limit.min(partitions.len())).pop();
        let next = next.map(|it| Cursor { topic: it.topic, partition: it.partition, offset: 0 });
        Ok(Response::new(ListProgressResponse { partitions, next_page_token: pages::write_cursor(next) }))
    }

    async fn list_in_flight(&self, request: Request<ListInFlightRequest>) -> Answer<ListInFlightResponse> {
        let ListInFlightRequest { group, selection, page_size, page_token } = request.into_inner();
        let (selection, from) = (read_filter(selection)?, pages::read_cursor(&page_token)?);
        let page = self.broker()?.list_in_flight(&group, &selection, &from, pages::limit(page_size));
        let page = page.await.map_err(status)?;
        Ok(Response::new(ListInFlightResponse {
            in_flight: page.items.into_iter().map(write_in_flight).collect(),
            next_page_token: pages::write_cursor(page.next),
        }))
    }

    async fn purge_group(&self, request: Request<PurgeGroupRequest>) -> Answer<PurgeGroupResponse> {
        let PurgeGroupRequest { group, selection } = request.into_inner();
        let record_count = self.broker()?.purge(&group, &read_selection(selection)?).await.map_err(status)?;
        Ok(Response::new(PurgeGroupResponse { record_count }))
    }

    async fn reset_group(&self, request: Request<ResetGroupRequest>) -> Answer<ResetGroupResponse> {
        let ResetGroupRequest { group, selection, to } = request.into_inner();
        let target = match to
            .ok_or_else(|| Status::invalid_argument("a reset needs earliest, latest, time or offset"))?
        {
            To::Earliest(()) => ResetTarget::Landmark(Landmark::Start),
            To::Latest(()) => ResetTarget::Landmark(Landmark::End),
            To::Time(time) => ResetTarget::Landmark(Landmark::Time(read_time_ms(time)? as i64)),
            To::Offset(offset) => ResetTarget::Offset(offset),
        };
        let moved =
            self.broker()?.reset_group(&group, &read_selection(selection)?, target).await.map_err(status)?;
        Ok(Response::new(ResetGroupResponse { partition_count: moved as u32 }))
    }

    async fn delete_group(&self, request: Request<DeleteGroupRequest>) -> Answer<DeleteGroupResponse> {
        self.broker()?.delete_group(&request.get_ref().name).await.map_err(status)?;
        Ok(Response::new(DeleteGroupResponse {}))
    }
}

fn write_group(GroupListing { name, members, topics, is_paused }: GroupListing) -> Group {
    Group { name, topics, member_count: members as u32, paused: is_paused }
}

fn write_progress(topic: &str, progress: &Progress, now_ms: u64) -> PartitionProgress {
    let waiting = |Arrival { offset, appended_wall_ms }| Waiting {
        offset,
        age: write_duration(Duration::from_millis(now_ms.saturating_sub(appended_wall_ms))),
    };
    PartitionProgress {
        topic: topic.to_owned(),
        partition: progress.partition.index,
        start_offset: progress.start_offset,
        lag: progress.lag,
        in_flight: progress.locked,
        held_back: progress.parked,
        oldest_waiting: progress.oldest_waiting.map(waiting),
    }
}

fn write_in_flight((records, held): (RecordRange, InFlight)) -> InFlightRange {
    InFlightRange {
        records: Some(write_range(records)),
        holder: held.holder,
        delivery_count: held.delivery_count,
        age: write_duration(held.age),
        expires_in: write_duration(held.expires_in),
    }
}
