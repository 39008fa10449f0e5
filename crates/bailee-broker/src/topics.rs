//! Creating and deleting topics.

use std::collections::BTreeMap;

use bailee_proto::{CreateTopic, DeleteTopic, Reason, Refusal, TopicRow};

use crate::settings::{LARGEST_BATCH_BYTES, parse_number};
use crate::{Broker, TopicDescription, TopicRef};

const MAX_BATCH_BYTES: &str = "max.message.bytes";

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
    ) -> Result<TopicDescription, Refusal> {
        let NewTopic { name, partitions, replication, settings } = topic;
        let copies = self.node.replication();
        if replication.is_some_and(|wanted| !(1..=copies).contains(&wanted)) {
            return Err(Reason::InvalidReplication
                .because(format!("the replication factor must be from 1 to {copies}")));
        }
        for (name, value) in &settings {
            check_setting(name, value.trim(), copies)
                .map_err(|problem| Reason::InvalidSetting.because(problem))?;
        }
        let (id, partitions) =
            (uuid::Uuid::new_v4().as_u128().into(), partitions.unwrap_or(self.settings.default_partitions));
        let create = CreateTopic { name: name.clone(), id, partitions, settings };
        if validate_only {
            self.catch_up().await?;
            self.node.catalogue(|catalogue| catalogue.check_new_topic(&create))?;
        } else {
            self.change_catalogue(create).await?;
        }
        Ok(TopicDescription { name, id, partitions })
    }

    pub async fn delete_topic(&self, topic: TopicRef<'_>) -> Result<TopicDescription, Refusal> {
        self.catch_up().await?;
        let topic = self.node.catalogue(|catalogue| topic.find(catalogue).map(TopicDescription::from))?;
        self.change_catalogue(DeleteTopic { id: topic.id }).await?;
        Ok(topic)
    }
}

/// Accepts only what Bailee does.
fn check_setting(name: &str, value: &str, copies: u32) -> Result<(), String> {
    let only = |allowed: &str, why: &str| {
        if value == allowed { Ok(()) } else { Err(format!("{name} must be {allowed}, not {value:?}: {why}")) }
    };
    match name {
        MAX_BATCH_BYTES => parse_number(name, value, 1..=LARGEST_BATCH_BYTES).map(drop),
        // A write is confirmed by a majority.
        "min.insync.replicas" => parse_number(name, value, 1..=u64::from(copies / 2 + 1)).map(drop),
        "cleanup.policy" => only("delete", "topics are not compacted"),
        "retention.ms" | "retention.bytes" => only("-1", "records stay until their topic is deleted"),
        _ => Err(format!("{name:?} is not a supported topic setting")),
    }
}

pub(crate) fn max_batch_bytes(topic: &TopicRow) -> Option<usize> {
    topic.settings.get(MAX_BATCH_BYTES)?.trim().parse().ok()
}
