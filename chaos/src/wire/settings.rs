//! The settings of topics, groups and brokers.

use anyhow::{Context, Result};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::{Connection, check_explained, text};

const DELETE_OPERATION: i8 = 1;

/// Something that has settings.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    /// One broker, by its id.
    Broker(&'a str),
    /// Every broker.
    Cluster,
}

impl<'a> Resource<'a> {
    /// Kafka's number for this type of resource.
    pub fn kind(self) -> i8 {
        match self {
            Self::Topic(_) => 2,
            Self::Broker(_) | Self::Cluster => 4,
            Self::Group(_) => 32,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Topic(name) | Self::Group(name) | Self::Broker(name) => name,
            Self::Cluster => "",
        }
    }
}

pub fn set_request(resource: Resource, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    let configs = settings
        .iter()
        .map(|(name, value)| AlterableConfig::default().with_name(text(name)).with_value(Some(text(value))));
    let resource = AlterConfigsResource::default()
        .with_resource_type(resource.kind())
        .with_resource_name(text(resource.name()))
        .with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

/// Asks for every setting of `resource`.
pub fn describe_settings_request(resource: Resource) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(resource.kind())
        .with_resource_name(text(resource.name()))
        .with_configuration_keys(None);
    DescribeConfigsRequest::default().with_resources(vec![resource]).with_include_synonyms(true)
}

impl Connection {
    pub fn set(&mut self, resource: Resource, settings: &[(&str, &str)]) -> Result<()> {
        self.alter(&set_request(resource, settings))
    }

    pub fn set_group(&mut self, group: &str, settings: &[(&str, &str)]) -> Result<()> {
        self.set(Resource::Group(group), settings)
    }

    /// Returns a setting to its default.
    pub fn unset(&mut self, resource: Resource, name: &str) -> Result<()> {
        let mut request = set_request(resource, &[(name, "")]);
        let change = &mut request.resources[0].configs[0];
        (change.config_operation, change.value) = (DELETE_OPERATION, None);
        self.alter(&request)
    }

    pub fn alter(&mut self, request: &IncrementalAlterConfigsRequest) -> Result<()> {
        let altered = self.call(1, request)?.responses.remove(0);
        check_explained(altered.error_code, &altered.error_message)
    }

    /// Every setting of `resource`.
    pub fn settings(&mut self, resource: Resource) -> Result<Vec<DescribeConfigsResourceResult>> {
        let described = self.call(4, &describe_settings_request(resource))?.results.remove(0);
        check_explained(described.error_code, &described.error_message)?;
        Ok(described.configs)
    }

    pub fn setting(&mut self, resource: Resource, name: &str) -> Result<DescribeConfigsResourceResult> {
        let found = self.settings(resource)?.into_iter().find(|setting| &*setting.name == name);
        found.with_context(|| format!("{resource:?} does not list {name}"))
    }
}
