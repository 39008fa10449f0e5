//! ApiVersions.

use bailee_broker::{Client, Habits};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader};

use crate::dispatch::APIS;

const FRANZ_GO: &str = "kgo";

pub(crate) async fn api_versions(
    client: &Client,
    _: &RequestHeader,
    request: ApiVersionsRequest,
) -> anyhow::Result<ApiVersionsResponse> {
    // The node id is not checked, because any node answers for the virtual broker.
    if request.cluster_id.is_some_and(|id| id.as_str() != client.broker().node().cluster_id()) {
        return Ok(ApiVersionsResponse::default().with_error_code(ResponseError::RebootstrapRequired.code()));
    }
    let is_librdkafka = is_librdkafka(&request.client_software_name, &request.client_software_version);
    client.set_habits(Habits {
        gives_credit: false,
        forgets_acks_on_reconnect: is_librdkafka,
        moves_hastily: request.client_software_name.as_str() == FRANZ_GO,
        follows_its_home: is_librdkafka,
        waits_for_dead_home: is_librdkafka,
    });
    Ok(ApiVersionsResponse::default().with_api_keys(advertised().collect()))
}

/// The answer to a version that is too new, which must be encoded as version 0.
pub(crate) fn unsupported() -> ApiVersionsResponse {
    let own = advertised().filter(|api| api.api_key == ApiKey::ApiVersions as i16);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own.collect())
}

fn advertised() -> impl Iterator<Item = ApiVersion> {
    APIS.iter().map(|(key, versions)| {
        // As in Kafka: older librdkafka compresses only for a broker that lists Produce version 0.
        let min = if *key == ApiKey::Produce { 0 } else { *versions.start() };
        ApiVersion::default()
            .with_api_key(*key as i16)
            .with_min_version(min)
            .with_max_version(*versions.end())
    })
}

/// Each of its bindings gives a name of its own.
fn is_librdkafka(name: &str, version: &str) -> bool {
    name.starts_with("confluent-kafka") || name.contains("rdkafka") || version.contains("rdkafka")
}
