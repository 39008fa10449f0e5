//! Topics, group settings and cluster metadata.

use anyhow::{Context, Result};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    CreateTopicsRequest, IncrementalAlterConfigsRequest, MetadataRequest, MetadataResponse,
    ShareGroupDescribeRequest,
};
use uuid::Uuid;

use super::{Connection, check, text};

const GROUP_RESOURCE: i8 = 32;
/// The virtual broker that leads every partition.
const VIRTUAL_BROKER: i32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
    pub partitions: i32,
}

pub fn create_topic_request(name: &str, partitions: i32) -> CreateTopicsRequest {
    let topic = CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(-1);
    CreateTopicsRequest::default().with_topics(vec![topic])
}

pub fn set_group_request(group: &str, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    let configs = settings
        .iter()
        .map(|(name, value)| AlterableConfig::default().with_name(text(name)).with_value(Some(text(value))));
    let resource = AlterConfigsResource::default()
        .with_resource_type(GROUP_RESOURCE)
        .with_resource_name(text(group))
        .with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

impl Connection {
    /// Creates a topic, with the broker's default number of partitions if `partitions` is -1.
    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Result<Topic> {
        let created = self.call(7, &create_topic_request(name, partitions))?.topics.remove(0);
        check(created.error_code)?;
        Ok(Topic { name: name.to_owned(), id: created.topic_id, partitions: created.num_partitions })
    }

    /// Looks a topic up without creating it.
    pub fn topic(&mut self, name: &str) -> Result<Topic> {
        let wanted = MetadataRequestTopic::default().with_name(Some(text(name)));
        let request =
            MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(false);
        let found = self.call(12, &request)?.topics.remove(0);
        check(found.error_code)?;
        let partitions = found.partitions.len() as i32;
        Ok(Topic { name: name.to_owned(), id: found.topic_id, partitions })
    }

    /// The brokers and every topic.
    pub fn metadata(&mut self) -> Result<MetadataResponse> {
        self.call(12, &MetadataRequest::default().with_topics(None))
    }

    /// The `host:port` at which this client is told to find the virtual broker.
    pub fn home(&mut self) -> Result<String> {
        let brokers = self.metadata()?.brokers;
        let home = brokers.iter().find(|broker| broker.node_id == VIRTUAL_BROKER);
        let home = home.context("Metadata lacks the virtual broker")?;
        Ok(format!("{}:{}", home.host, home.port))
    }

    pub fn set_group(&mut self, group: &str, settings: &[(&str, &str)]) -> Result<()> {
        check(self.call(1, &set_group_request(group, settings))?.responses[0].error_code)
    }

    pub fn describe_group(&mut self, group: &str) -> Result<DescribedGroup> {
        let request = ShareGroupDescribeRequest::default().with_group_ids(vec![text(group)]);
        let described = self.call(1, &request)?.groups.remove(0);
        check(described.error_code)?;
        Ok(described)
    }
}
