//! Topics and cluster metadata.

use anyhow::{Context, Result};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeTopicPartitionsRequest,
    MetadataRequest, MetadataResponse,
};
use uuid::Uuid;

use super::{Connection, TIMEOUT_MS, check, check_explained, text};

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

pub fn delete_topic_request(version: i16, name: &str) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    match version {
        ..6 => request.with_topic_names(vec![text(name)]),
        _ => request.with_topics(vec![DeleteTopicState::default().with_name(Some(text(name)))]),
    }
}

pub fn grow_topic_request(name: &str, partitions: i32) -> CreatePartitionsRequest {
    let topic =
        CreatePartitionsTopic::default().with_name(text(name)).with_count(partitions).with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

/// No names means every topic.
pub fn describe_partitions_request(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topics = names.iter().map(|name| TopicRequest::default().with_name(text(name)));
    DescribeTopicPartitionsRequest::default().with_topics(topics.collect())
}

impl Connection {
    /// Creates a topic, with the broker's default number of partitions if `partitions` is -1.
    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Result<Topic> {
        self.create_topic_with(name, partitions, &[])
    }

    pub fn create_topic_with(
        &mut self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<Topic> {
        let mut request = create_topic_request(name, partitions);
        request.topics[0].configs.extend(settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        }));
        let created = self.call(7, &request)?.topics.remove(0);
        check_explained(created.error_code, &created.error_message)?;
        Ok(Topic { name: name.to_owned(), id: created.topic_id, partitions: created.num_partitions })
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let deleted = self.call(6, &delete_topic_request(6, name))?.responses.remove(0);
        check_explained(deleted.error_code, &deleted.error_message)
    }

    /// Adds partitions until the topic has `partitions`.
    pub fn grow_topic(&mut self, name: &str, partitions: i32) -> Result<()> {
        let grown = self.call(3, &grow_topic_request(name, partitions))?.results.remove(0);
        check_explained(grown.error_code, &grown.error_message)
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
}
