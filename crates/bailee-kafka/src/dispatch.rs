//! The table of APIs, from which both ApiVersions and the handling of each request follow.

use std::ops::RangeInclusive;

use anyhow::{Context, bail};
use bailee_broker::Client;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use crate::apis::{
    configs, fetch, group_offsets, groups, metadata, offsets, placement, produce, share, topics, versions,
};
use crate::frames::Frame;

/// The bytes of a response, which are none if the request wants none. An error closes the connection.
pub(crate) type Reply<'a> = BoxFuture<'a, anyhow::Result<Bytes>>;

macro_rules! apis {
    ($($key:ident $versions:expr => $handler:path,)+) => {
        /// Produce has no place among the handlers, since its requests overlap.
        pub(crate) const APIS: &[(ApiKey, RangeInclusive<i16>)] = &[(ApiKey::Produce, 3..=13), $((ApiKey::$key, $versions)),+];

        fn handle(client: &Client, key: ApiKey, header: RequestHeader, mut body: Bytes) -> anyhow::Result<Reply<'_>> {
            match key {
                $(ApiKey::$key => Ok(Box::pin(async move {
                    let request = Decodable::decode(&mut body, header.request_api_version);
                    let request = request.with_context(|| format!("a malformed {key:?} request"))?;
                    encode(&header, &$handler(client, &header, request).await?)
                })),)+
                _ => bail!("{key:?} has no handler"),
            }
        }
    };
}

apis! {
    Fetch 4..=12 => fetch::fetch,
    ListOffsets 1..=11 => offsets::list_offsets,
    Metadata 0..=13 => metadata::metadata,
    FindCoordinator 0..=6 => metadata::find_coordinator,
    ListGroups 0..=5 => groups::list,
    ApiVersions 0..=5 => versions::api_versions,
    CreateTopics 2..=7 => topics::create_topics,
    DeleteTopics 1..=6 => topics::delete_topics,
    DeleteRecords 0..=2 => offsets::delete_records,
    InitProducerId 0..=5 => produce::init_producer_id,
    OffsetForLeaderEpoch 2..=4 => offsets::epoch_ends,
    DescribeConfigs 1..=4 => configs::describe_configs,
    CreatePartitions 0..=3 => topics::create_partitions,
    DeleteGroups 0..=3 => groups::delete,
    IncrementalAlterConfigs 0..=1 => configs::alter_configs,
    ListPartitionReassignments 0..=0 => placement::list_reassignments,
    DescribeCluster 0..=2 => metadata::describe_cluster,
    ListConfigResources 0..=1 => configs::list_resources,
    DescribeTopicPartitions 0..=0 => placement::describe_partitions,
    ShareGroupHeartbeat 1..=1 => groups::heartbeat,
    ShareGroupDescribe 1..=1 => groups::describe,
    ShareFetch 1..=2 => share::share_fetch,
    ShareAcknowledge 1..=2 => share::share_acknowledge,
    DescribeShareGroupOffsets 0..=1 => group_offsets::describe,
    AlterShareGroupOffsets 0..=0 => group_offsets::alter,
    DeleteShareGroupOffsets 0..=0 => group_offsets::delete,
}

fn is_supported(key: ApiKey, version: i16) -> bool {
    APIS.iter().any(|(api, versions)| *api == key && versions.contains(&version))
}

/// ApiVersions passes in any version, since it has an answer for those it does not know.
pub(crate) fn check_supported(key: i16, version: i16) -> anyhow::Result<ApiKey> {
    match ApiKey::try_from(key) {
        Ok(key) if key == ApiKey::ApiVersions || is_supported(key, version) => Ok(key),
        Ok(key) => bail!("{key:?} version {version} is not supported"),
        Err(()) => bail!("{key} is not an API key"),
    }
}

/// Does the part of a request that must be done before the next is read.
pub(crate) async fn start(client: &Client, frame: Frame) -> anyhow::Result<Reply<'_>> {
    let Frame { key, version, mut bytes, room: _room } = frame;
    if !is_supported(key, version) {
        let correlation_id = (&bytes[4..]).get_i32();
        let response =
            encode(&RequestHeader::default().with_correlation_id(correlation_id), &versions::unsupported());
        return Ok(std::future::ready(response).boxed());
    }
    let header = RequestHeader::decode(&mut bytes, key.request_header_version(version))
        .context("a malformed header")?;
    match key {
        ApiKey::Produce => produce::produce(client, header, bytes).await,
        _ => handle(client, key, header, bytes),
    }
}

pub(crate) fn encode<R: Encodable + HeaderVersion>(
    request: &RequestHeader,
    response: &R,
) -> anyhow::Result<Bytes> {
    let (version, header_version) =
        (request.request_api_version, R::header_version(request.request_api_version));
    let header = ResponseHeader::default().with_correlation_id(request.correlation_id);
    let size = header.compute_size(header_version)? + response.compute_size(version)?;
    let mut frame = BytesMut::with_capacity(size_of::<i32>() + size);
    frame.put_i32(size.try_into()?);
    header.encode(&mut frame, header_version)?;
    response.encode(&mut frame, version)?;
    Ok(frame.freeze())
}
