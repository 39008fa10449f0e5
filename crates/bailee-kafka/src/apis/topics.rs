//! CreateTopics, CreatePartitions and DeleteTopics.

use bailee_broker::{Client, NewTopic, TopicDescription, TopicRef};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse, RequestHeader,
};

use super::{amount, configs, each, once_each, text, topic_id, uuid};
use crate::errors::Status;

const BROKER_DEFAULT: i32 = -1;
const MAX_NEW_TOPICS: usize = 10_000;

pub(crate) async fn create_topics(
    client: &Client,
    _: &RequestHeader,
    request: CreateTopicsRequest,
) -> anyhow::Result<CreateTopicsResponse> {
    let is_too_many = request.topics.len() > MAX_NEW_TOPICS;
    let create = async |(topic, once): (CreatableTopic, Result<(), Status>)| {
        let created = async {
            once?;
            if is_too_many {
                return Err(Status::new(
                    ResponseError::PolicyViolation,
                    format!("create at most {MAX_NEW_TOPICS} topics at once"),
                ));
            }
            Ok::<_, Status>(client.broker().create_topic(new_topic(&topic)?, request.validate_only).await?)
        };
        let (status, created) = Status::split(created.await);
        let result = CreatableTopicResult::default()
            .with_name(topic.name)
            .with_error_code(status.code)
            .with_error_message(status.message);
        let Some((TopicDescription { id, partitions, .. }, settings)) = created else { return result };
        let settings = settings.iter().map(|setting| {
            let (value, source) = configs::in_force(setting);
            CreatableTopicConfigs::default()
                .with_name(text(&setting.name))
                .with_value(value)
                .with_config_source(source)
        });
        result
            .with_configs(Some(settings.collect()))
            .with_topic_id(if request.validate_only { uuid::Uuid::nil() } else { uuid(id) })
            .with_num_partitions(partitions as i32)
            .with_replication_factor(client.broker().node().replication() as i16)
    };
    let topics = once_each(request.topics, |topic| topic.name.clone());
    Ok(CreateTopicsResponse::default().with_topics(each(topics, create).await))
}

fn new_topic(topic: &CreatableTopic) -> Result<NewTopic, Status> {
    if !topic.assignments.is_empty() {
        return Err(no_assignments());
    }
    let settings = topic.configs.iter().map(|config| match &config.value {
        Some(value) => Ok((config.name.to_string(), value.to_string())),
        None => Err(Status::new(ResponseError::InvalidConfig, format!("{} has no value", config.name))),
    });
    let chosen = |number| (number != BROKER_DEFAULT).then(|| amount(number));
    Ok(NewTopic {
        name: topic.name.to_string(),
        partitions: chosen(topic.num_partitions),
        replication: chosen(topic.replication_factor.into()),
        settings: settings.collect::<Result<_, _>>()?,
    })
}

pub(crate) async fn create_partitions(
    client: &Client,
    _: &RequestHeader,
    request: CreatePartitionsRequest,
) -> anyhow::Result<CreatePartitionsResponse> {
    let grow = async |(topic, once): (CreatePartitionsTopic, Result<(), Status>)| {
        let (status, _) = match (once, &topic.assignments) {
            (Err(status), _) => (status, None),
            (_, Some(assignments)) if !assignments.is_empty() => (no_assignments(), None),
            _ => Status::split(
                client.broker().add_partitions(&topic.name, amount(topic.count), request.validate_only).await,
            ),
        };
        CreatePartitionsTopicResult::default()
            .with_name(topic.name)
            .with_error_code(status.code)
            .with_error_message(status.message)
    };
    Ok(CreatePartitionsResponse::default()
        .with_results(each(once_each(request.topics, |topic| topic.name.clone()), grow).await))
}

fn no_assignments() -> Status {
    Status::new(ResponseError::InvalidReplicaAssignment, "Bailee places partitions itself")
}

pub(crate) async fn delete_topics(
    client: &Client,
    _: &RequestHeader,
    request: DeleteTopicsRequest,
) -> anyhow::Result<DeleteTopicsResponse> {
    let delete = async |(topic, once): (DeleteTopicState, Result<(), Status>)| {
        let deleted = async {
            once?;
            let wanted = match (&topic.name, topic.topic_id.is_nil()) {
                (Some(name), true) => TopicRef::Name(name),
                (None, false) => TopicRef::Id(topic_id(topic.topic_id)),
                _ => {
                    return Err(Status::new(
                        ResponseError::InvalidRequest,
                        "give either a topic's name or its id",
                    ));
                }
            };
            Ok(client.broker().delete_topic(wanted).await?)
        };
        let (status, deleted) = Status::split(deleted.await);
        let (name, id) = deleted
            .map_or((topic.name, topic.topic_id), |deleted| (Some(text(deleted.name)), uuid(deleted.id)));
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(status.code)
            .with_error_message(status.message)
    };
    let by_name =
        request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let topics =
        once_each(by_name.chain(request.topics).collect(), |topic| (topic.name.clone(), topic.topic_id));
    Ok(DeleteTopicsResponse::default().with_responses(each(topics, delete).await))
}
