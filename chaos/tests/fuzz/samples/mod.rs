//! A sound request of every API, in any version, aimed at a [`Scene`].

mod cluster;
mod groups;
mod records;
mod settings;
mod share;
mod topics;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use bailee_chaos::wire::{Connection, frame};
use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};
pub use settings::{restore_broker_settings, setting_names};

use crate::fields::{self, Field};
use crate::scene::Scene;

type Make = fn(&mut Scene, i16) -> Result<Sample>;

const SAMPLES: &[(ApiKey, Make)] = &[
    (ApiKey::ApiVersions, cluster::api_versions),
    (ApiKey::Metadata, cluster::metadata),
    (ApiKey::FindCoordinator, cluster::find_coordinator),
    (ApiKey::DescribeCluster, cluster::describe),
    (ApiKey::InitProducerId, records::init_producer_id),
    (ApiKey::Produce, records::produce),
    (ApiKey::Fetch, records::fetch),
    (ApiKey::ListOffsets, records::list_offsets),
    (ApiKey::OffsetForLeaderEpoch, records::epoch_end),
    (ApiKey::DeleteRecords, records::delete),
    (ApiKey::ShareGroupHeartbeat, share::heartbeat),
    (ApiKey::ShareFetch, share::fetch),
    (ApiKey::ShareAcknowledge, share::acknowledge),
    (ApiKey::ListGroups, groups::list),
    (ApiKey::ShareGroupDescribe, groups::describe),
    (ApiKey::DeleteGroups, groups::delete),
    (ApiKey::DescribeShareGroupOffsets, groups::describe_offsets),
    (ApiKey::AlterShareGroupOffsets, groups::alter_offsets),
    (ApiKey::DeleteShareGroupOffsets, groups::delete_offsets),
    (ApiKey::CreateTopics, topics::create),
    (ApiKey::DeleteTopics, topics::delete),
    (ApiKey::CreatePartitions, topics::create_partitions),
    (ApiKey::DescribeTopicPartitions, topics::describe_partitions),
    (ApiKey::ListPartitionReassignments, topics::list_reassignments),
    (ApiKey::DescribeConfigs, settings::describe),
    (ApiKey::IncrementalAlterConfigs, settings::alter),
    (ApiKey::ListConfigResources, settings::list_resources),
];

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    pub sample: Make,
}

/// Fails if the node advertises an API that has no sample.
pub fn advertised(node: SocketAddr) -> Result<Vec<Api>> {
    let mut apis = Vec::new();
    for api in Connection::open(node)?.call(0, &ApiVersionsRequest::default())?.api_keys {
        let known = SAMPLES.iter().find(|(key, _)| *key as i16 == api.api_key);
        let &(key, sample) = known
            .with_context(|| format!("API {} is advertised, but has no sample to mutate", api.api_key))?;
        apis.push(Api { key, versions: api.min_version..=api.max_version, sample });
    }
    Ok(apis)
}

pub struct Sample {
    pub key: i16,
    pub version: i16,
    pub header: Vec<Field>,
    pub body: Vec<Field>,
    /// The version that the body is written in.
    layout: i16,
    decodes: fn(&[u8], i16) -> bool,
    error_codes: fn(Bytes, i16) -> Result<Vec<i16>>,
}

impl Sample {
    fn new<R: Request<Response: Debug>>(scene: &mut Scene, version: i16, request: R) -> Result<Self> {
        let header_version = R::header_version(version);
        let header = scene.member.connection.header(R::KEY, version, header_version)?;
        // Produce is advertised from version 0, but has had no layout below 3 since Kafka 4.
        let layout = version.max(R::VERSIONS.min);
        let mut body = Vec::new();
        request.encode(&mut body, layout)?;
        Ok(Self {
            key: R::KEY,
            version,
            header: fields::split::<RequestHeader>(&header, header_version)?,
            body: fields::split::<R>(&body, layout)?,
            layout,
            decodes: |mut body, layout| R::decode(&mut body, layout).is_ok(),
            error_codes: error_codes::<R::Response>,
        })
    }

    /// Whether `body` is still that of a request like this one.
    pub fn decodes(&self, body: &[Field]) -> bool {
        (self.decodes)(&fields::encode(body), self.layout)
    }

    /// Decodes the whole of a response to this request, and lists its error codes.
    pub fn error_codes(&self, response: Bytes) -> Result<Vec<i16>> {
        (self.error_codes)(response, self.version)
    }

    pub fn frame(&self) -> Vec<u8> {
        frame(&[fields::encode(&self.header), fields::encode(&self.body)].concat())
    }
}

/// Responses share no type, but every one names its codes alike, at whatever depth.
fn error_codes<R: Decodable + HeaderVersion + Debug>(mut bytes: Bytes, version: i16) -> Result<Vec<i16>> {
    ResponseHeader::decode(&mut bytes, R::header_version(version))?;
    let printed = format!("{:?}", R::decode(&mut bytes, version)?);
    ensure!(bytes.is_empty(), "{} bytes follow it", bytes.len());
    let code = |rest: &str| Ok(rest.split([',', ' ']).next().unwrap_or_default().parse()?);
    printed.split("error_code: ").skip(1).map(code).collect()
}
