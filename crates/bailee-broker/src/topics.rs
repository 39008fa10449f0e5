//! Creating, growing and deleting topics.

use std::collections::BTreeMap;

use bailee_proto::{AddPartitions, CreateTopic, DeleteTopic, Reason, Refusal};

use crate::settings::table;
use crate::{Broker, Described, TopicDescription, TopicRef};

#[derive(Default)]
pub struct NewTopic {
    pub name: String,
    /// None for the broker's default.
    pub partitions: Option<u32>,
    /// The least that will do. Every topic gets as many copies as its coordinators have.
    pub replication: Option<u32>,
    pub settings: BTreeMap<String, String>,
}

impl Broker {
    pub async fn create_topic(
        &self,
        topic: NewTopic,
        validate_only: bool,
    ) -> Result<(TopicDescription, Vec<Described>), Refusal> {
        let NewTopic { name, partitions, replication, mut settings } = topic;
        let copies = self.node.replication();
        if replication.is_some_and(|wanted| !(1..=copies).contains(&wanted)) {
            return Err(Reason::InvalidReplication
                .because(format!("the replication factor must be from 1 to {copies}")));
        }
        for (name, value) in &mut settings {
            self.check_topic_setting(name, Some(value))?;
            *value = value.trim().to_owned();
        }
        let described = self.describe_new_topic(&settings);
        let id = uuid::Uuid::new_v4().as_u128().into();
        let partitions = partitions.unwrap_or(self.settings.layers().amount(&table::PARTITIONS) as u32);
        let create = CreateTopic { name: name.clone(), id, partitions, settings };
        if validate_only {
            self.catch_up().await?;
            self.node.catalogue(|catalogue| catalogue.check_new_topic(&create))?;
        }
        self.change_unless(validate_only, create).await?;
        Ok((TopicDescription { name, id, partitions }, described))
    }

    /// Every group that reads the topic starts at offset 0 of the new partitions.
    pub async fn add_partitions(&self, name: &str, total: u32, validate_only: bool) -> Result<(), Refusal> {
        self.catch_up().await?;
        let add = self.node.catalogue(|catalogue| {
            let add = AddPartitions { topic: catalogue.topic_id(name)?, total };
            catalogue.check_new_partitions(add).map(|()| add)
        })?;
        self.change_unless(validate_only, add).await
    }

    pub async fn delete_topic(&self, topic: TopicRef<'_>) -> Result<TopicDescription, Refusal> {
        self.catch_up().await?;
        let topic = self.node.catalogue(|catalogue| topic.find(catalogue).map(TopicDescription::from));
        let topic = topic.map_err(|refusal| match refusal.reason() {
            Reason::InvalidTopicName => Reason::UnknownTopicOrPartition.because(refusal.message),
            _ => refusal,
        })?;
        self.change_catalogue(DeleteTopic { id: topic.id }).await?;
        Ok(topic)
    }
}
