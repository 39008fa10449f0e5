//! IncrementalAlterConfigs, for groups.

use bailee_broker::Client;
use bailee_proto::{AlterGroup, SettingChange};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, RequestHeader,
};

use super::each;
use crate::errors::Status;

const GROUP_RESOURCE: i8 = 32;
const SET: i8 = 0;
const DELETE: i8 = 1;

pub(crate) async fn alter_configs(
    client: &Client,
    _: &RequestHeader,
    request: IncrementalAlterConfigsRequest,
) -> anyhow::Result<IncrementalAlterConfigsResponse> {
    let alter = async |resource: AlterConfigsResource| {
        let altered = async {
            Ok::<_, Status>(
                client.broker().alter_group(alter_group(&resource)?, request.validate_only).await?,
            )
        };
        let (status, _) = Status::split(altered.await);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(status.code)
            .with_error_message(status.message)
    };
    Ok(IncrementalAlterConfigsResponse::default().with_responses(each(request.resources, alter).await))
}

fn alter_group(resource: &AlterConfigsResource) -> Result<AlterGroup, Status> {
    if resource.resource_type != GROUP_RESOURCE {
        return Err(Status::new(ResponseError::InvalidRequest, "only a group's settings can be altered"));
    }
    let change = |AlterableConfig { name, config_operation, value, .. }: &AlterableConfig| match (
        *config_operation,
        value,
    ) {
        (SET, Some(value)) => Ok(SettingChange { name: name.to_string(), value: Some(value.to_string()) }),
        (SET, None) => Err(Status::new(ResponseError::InvalidRequest, format!("{name} has no value"))),
        (DELETE, _) => Ok(SettingChange { name: name.to_string(), value: None }),
        _ => Err(Status::new(
            ResponseError::InvalidConfig,
            format!("{name} is not a list, so it can only be set or deleted"),
        )),
    };
    Ok(AlterGroup {
        group: resource.resource_name.to_string(),
        changes: resource.configs.iter().map(change).collect::<Result<_, _>>()?,
    })
}
