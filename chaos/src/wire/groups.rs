//! Administering share groups and their offsets.

use anyhow::Result;
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DeleteGroupsRequest, DeleteShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequest, ShareGroupDescribeRequest,
};

use super::{Connection, Topic, check_explained, text};

/// Where a group stands in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The lowest unfinished offset.
    pub start: i64,
    /// How many records are unfinished.
    pub lag: i64,
}

impl Progress {
    pub const UNSET: Self = Self { start: -1, lag: -1 };
}

pub fn describe_groups_request(groups: &[impl AsRef<str>]) -> ShareGroupDescribeRequest {
    let groups = groups.iter().map(|group| text(group.as_ref()));
    ShareGroupDescribeRequest::default().with_group_ids(groups.collect())
}

pub fn delete_group_request(group: &str) -> DeleteGroupsRequest {
    DeleteGroupsRequest::default().with_groups_names(vec![text(group)])
}

/// Asks for every partition that each of `groups` reads.
pub fn progress_request(groups: &[impl AsRef<str>]) -> DescribeShareGroupOffsetsRequest {
    let groups = groups.iter().map(|group| {
        DescribeShareGroupOffsetsRequestGroup::default().with_group_id(text(group.as_ref())).with_topics(None)
    });
    DescribeShareGroupOffsetsRequest::default().with_groups(groups.collect())
}

pub fn reset_request(group: &str, topic: &str, partition: i32, start: i64) -> AlterShareGroupOffsetsRequest {
    let partition = AlterShareGroupOffsetsRequestPartition::default()
        .with_partition_index(partition)
        .with_start_offset(start);
    let topic = AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(text(topic))
        .with_partitions(vec![partition]);
    AlterShareGroupOffsetsRequest::default().with_group_id(text(group)).with_topics(vec![topic])
}

pub fn delete_offsets_request(group: &str, topic: &str) -> DeleteShareGroupOffsetsRequest {
    let topic = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(text(topic));
    DeleteShareGroupOffsetsRequest::default().with_group_id(text(group)).with_topics(vec![topic])
}

impl Connection {
    pub fn describe_group(&mut self, group: &str) -> Result<DescribedGroup> {
        let described = self.call(1, &describe_groups_request(&[group]))?.groups.remove(0);
        check_explained(described.error_code, &described.error_message)?;
        Ok(described)
    }

    pub fn delete_group(&mut self, group: &str) -> Result<()> {
        let deleted = self.call(3, &delete_group_request(group))?.results.remove(0);
        check_explained(deleted.error_code, &deleted.error_message)
    }

    pub fn progress(&mut self, group: &str, topic: &Topic, partition: i32) -> Result<Progress> {
        let wanted = DescribeShareGroupOffsetsRequestTopic::default()
            .with_topic_name(text(&topic.name))
            .with_partitions(vec![partition]);
        let mut request = progress_request(&[group]);
        request.groups[0].topics = Some(vec![wanted]);
        let group = self.call(1, &request)?.groups.remove(0);
        check_explained(group.error_code, &group.error_message)?;
        let found = &group.topics[0].partitions[0];
        check_explained(found.error_code, &found.error_message)?;
        Ok(Progress { start: found.start_offset, lag: found.lag })
    }

    /// Moves the group's start offset.
    pub fn reset(&mut self, group: &str, topic: &str, partition: i32, start: i64) -> Result<()> {
        let response = self.call(0, &reset_request(group, topic, partition, start))?;
        check_explained(response.error_code, &response.error_message)?;
        let answer = &response.responses[0].partitions[0];
        check_explained(answer.error_code, &answer.error_message)
    }

    pub fn delete_offsets(&mut self, group: &str, topic: &str) -> Result<()> {
        let response = self.call(0, &delete_offsets_request(group, topic))?;
        check_explained(response.error_code, &response.error_message)?;
        check_explained(response.responses[0].error_code, &response.responses[0].error_message)
    }
}
