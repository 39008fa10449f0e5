//! DescribeConfigs, IncrementalAlterConfigs and ListConfigResources.

use bailee_broker::{Client, Described, Resource, Source};
use bailee_proto::SettingChange;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, ListConfigResourcesRequest, ListConfigResourcesResponse, RequestHeader,
};
use kafka_protocol::protocol::StrBytes;

use super::{client_id, each, named_twice, text};
use crate::VIRTUAL_BROKER_ID;
use crate::errors::Status;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;
/// Of one request. Each is answered with many times its own size.
const MAX_DESCRIBED: usize = 20_000;

pub(crate) async fn describe_configs(
    client: &Client,
    _: &RequestHeader,
    request: DescribeConfigsRequest,
) -> anyhow::Result<DescribeConfigsResponse> {
    let mut ready = client.broker().catch_up().await.map_err(Status::from);
    if request.resources.len() > MAX_DESCRIBED {
        ready = Err(Status::new(
            ResponseError::InvalidRequest,
            format!("describe at most {MAX_DESCRIBED} resources at once"),
        ));
    }
    let describe = |wanted: DescribeConfigsResource| {
        let resource =
            ready.clone().and_then(|()| resource(client, wanted.resource_type, &wanted.resource_name));
        let (status, settings) =
            Status::split(resource.and_then(|it| Ok(client.broker().describe_settings(it)?)));
        let keys = wanted.configuration_keys.unwrap_or_default();
        let is_wanted =
            |setting: &Described| keys.is_empty() || keys.iter().any(|key| key.as_str() == setting.name);
        let settings = settings.into_iter().flatten().filter(is_wanted);
        DescribeConfigsResult::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name)
            .with_error_code(status.code)
            .with_error_message(status.message)
            .with_configs(settings.map(|setting| described(setting, request.include_synonyms)).collect())
    };
    let resources =
        request.resources.into_iter().unique_by(|it| (it.resource_type, it.resource_name.clone()));
    Ok(DescribeConfigsResponse::default().with_results(resources.map(describe).collect()))
}

fn described(setting: Described, with_synonyms: bool) -> DescribeConfigsResourceResult {
    let (value, source) = in_force(&setting);
    let synonyms = setting.values.into_iter().filter(|_| with_synonyms).map(|value| {
        DescribeConfigsSynonym::default()
            .with_name(text(value.name))
            .with_value(Some(text(value.text)))
            .with_source(source_code(value.source))
    });
    DescribeConfigsResourceResult::default()
        .with_name(text(setting.name))
        .with_value(value)
        .with_config_source(source)
        .with_read_only(setting.read_only)
        .with_documentation(None)
        .with_synonyms(synonyms.collect())
}

/// The setting's value, and the code of its source.
pub(super) fn in_force(setting: &Described) -> (Option<StrBytes>, i8) {
    let value = setting.values.first();
    (value.map(|value| text(&value.text)), source_code(value.map_or(Source::Default, |value| value.source)))
}

fn source_code(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::Cluster => 3,
        Source::Node => 4,
        Source::Default => 5,
        Source::Group => 8,
    }
}

pub(crate) async fn alter_configs(
    client: &Client,
    _: &RequestHeader,
    request: IncrementalAlterConfigsRequest,
) -> anyhow::Result<IncrementalAlterConfigsResponse> {
    let key = |resource: &AlterConfigsResource| (resource.resource_type, resource.resource_name.clone());
    let counts = request.resources.iter().map(key).counts();
    let alter = async |wanted: AlterConfigsResource| {
        let altered = async {
            if counts[&key(&wanted)] > 1 {
                return Err(named_twice());
            }
            let resource = resource(client, wanted.resource_type, &wanted.resource_name)?;
            if let Some(name) = wanted.configs.iter().map(|config| &config.name).duplicates().next() {
                return Err(Status::new(ResponseError::InvalidRequest, format!("{name} is named twice")));
            }
            let changes = wanted.configs.iter().map(change).collect::<Result<_, _>>()?;
            Ok(client.broker().alter_settings(resource, changes, request.validate_only).await?)
        };
        let (status, _) = Status::split(altered.await);
        AlterConfigsResourceResponse::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name)
            .with_error_code(status.code)
            .with_error_message(status.message)
    };
    Ok(IncrementalAlterConfigsResponse::default().with_responses(each(request.resources, alter).await))
}

fn change(
    AlterableConfig { name, config_operation, value, .. }: &AlterableConfig,
) -> Result<SettingChange, Status> {
    match (*config_operation, value) {
        (SET, Some(value)) => Ok(SettingChange { name: name.to_string(), value: Some(value.to_string()) }),
        // The only list there is has one possible value.
        (APPEND, Some(value)) if name.ends_with("cleanup.policy") => {
            Ok(SettingChange { name: name.to_string(), value: Some(value.to_string()) })
        }
        (SUBTRACT, Some(value)) if name.ends_with("cleanup.policy") && value.trim() == "compact" => {
            Ok(SettingChange { name: name.to_string(), value: Some("delete".into()) })
        }
        (SET, None) => Err(Status::new(ResponseError::InvalidRequest, format!("{name} has no value"))),
        (DELETE, _) => Ok(SettingChange { name: name.to_string(), value: None }),
        _ => Err(Status::new(ResponseError::InvalidConfig, format!("{name} can only be set or deleted"))),
    }
}

fn resource<'a>(client: &Client, kind: i8, name: &'a str) -> Result<Resource<'a>, Status> {
    let brokers = client.broker().node().node_ids().map(|node| node.id).chain([VIRTUAL_BROKER_ID]);
    match kind {
        TOPIC => Ok(Resource::Topic(name)),
        GROUP => Ok(Resource::Group(name)),
        BROKER if name.is_empty() => Ok(Resource::Cluster),
        // Clients send this to the broker that it names.
        BROKER if brokers.map(|id| id.to_string()).contains(name) => Ok(Resource::Node),
        BROKER => Err(Status::new(ResponseError::InvalidRequest, format!("{name:?} is not a broker id"))),
        _ => Err(Status::new(ResponseError::InvalidRequest, "only topics, groups and brokers have settings")),
    }
}

pub(crate) async fn list_resources(
    client: &Client,
    header: &RequestHeader,
    request: ListConfigResourcesRequest,
) -> anyhow::Result<ListConfigResourcesResponse> {
    let (broker, roster) = (client.broker(), client.roster(client_id(header)).await?);
    let kinds = match header.request_api_version {
        0 => vec![CLIENT_METRICS],
        _ if request.resource_types.is_empty() => vec![TOPIC, BROKER, GROUP],
        _ => request.resource_types,
    };
    let (response, mut resources) = (ListConfigResourcesResponse::default(), Vec::new());
    for kind in kinds.into_iter().unique() {
        let names = match kind {
            TOPIC => broker.describe_all_topics().into_iter().map(|topic| topic.name).collect(),
            BROKER => roster.living.iter().map(|(node, _)| node.to_string()).collect(),
            GROUP => broker.groups_with_settings(),
            BROKER_LOGGER | CLIENT_METRICS => Vec::new(),
            _ => return Ok(response.with_error_code(ResponseError::UnsupportedVersion.code())),
        };
        let resource =
            |name| ConfigResource::default().with_resource_type(kind).with_resource_name(text(name));
        resources.extend(names.into_iter().map(resource));
    }
    Ok(response.with_config_resources(resources))
}
