//! Every advertised version of every API does its job.

mod admin;
mod clients;

use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_queue;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

type Exercise = fn(&Queue, i16) -> Result<()>;

/// Each API, versions that stock clients need of it, and how to try one.
const APIS: [(ApiKey, RangeInclusive<i16>, Exercise); 27] = [
    (ApiKey::ApiVersions, 0..=4, clients::api_versions),
    (ApiKey::Metadata, 4..=13, clients::metadata),
    (ApiKey::Produce, 0..=10, clients::produce),
    (ApiKey::Fetch, 4..=11, clients::fetch),
    (ApiKey::InitProducerId, 0..=4, clients::init_producer_id),
    (ApiKey::FindCoordinator, 0..=4, clients::find_coordinator),
    (ApiKey::ShareGroupHeartbeat, 1..=1, clients::join_and_describe),
    (ApiKey::ShareGroupDescribe, 1..=1, clients::join_and_describe),
    (ApiKey::ShareFetch, 1..=2, clients::fetch_and_acknowledge),
    (ApiKey::ShareAcknowledge, 1..=2, clients::fetch_and_acknowledge),
    (ApiKey::CreateTopics, 4..=7, admin::create_topics),
    (ApiKey::DeleteTopics, 4..=6, admin::delete_topics),
    (ApiKey::CreatePartitions, 2..=3, admin::create_partitions),
    (ApiKey::DescribeTopicPartitions, 0..=0, admin::describe_topic_partitions),
    (ApiKey::ListPartitionReassignments, 0..=0, admin::list_reassignments),
    (ApiKey::DescribeCluster, 0..=2, admin::describe_cluster),
    (ApiKey::ListOffsets, 2..=7, admin::list_offsets),
    (ApiKey::OffsetForLeaderEpoch, 2..=4, admin::epoch_end),
    (ApiKey::DeleteRecords, 2..=2, admin::delete_records),
    (ApiKey::IncrementalAlterConfigs, 0..=1, admin::alter_configs),
    (ApiKey::DescribeConfigs, 1..=4, admin::describe_configs),
    (ApiKey::ListConfigResources, 1..=1, admin::list_config_resources),
    (ApiKey::ListGroups, 5..=5, admin::list_groups),
    (ApiKey::DeleteGroups, 2..=3, admin::delete_groups),
    (ApiKey::DescribeShareGroupOffsets, 0..=1, admin::describe_offsets),
    (ApiKey::AlterShareGroupOffsets, 0..=0, admin::alter_offsets),
    (ApiKey::DeleteShareGroupOffsets, 0..=0, admin::delete_offsets),
];

#[test]
fn every_advertised_version_round_trips() {
    on_queue(1, |queue| {
        let mut advertised = queue.connect()?.call(0, &ApiVersionsRequest::default())?.api_keys;
        for (key, needed, exercise) in APIS {
            let position = advertised.iter().position(|api| api.api_key == key as i16);
            let api = advertised.remove(position.ok_or_else(|| anyhow!("{key:?} is not advertised"))?);
            assert!(
                api.min_version <= *needed.start() && *needed.end() <= api.max_version,
                "{key:?}: {api:?}"
            );
            for version in api.min_version..=api.max_version {
                exercise(&queue, version).with_context(|| format!("{key:?} v{version}"))?;
            }
        }
        assert_eq!(advertised, [], "these are advertised and not tried here");
        Ok(())
    });
}

#[track_caller]
fn only_version(spoken: i16, advertised: i16) {
    assert_eq!(advertised, spoken, "the raw client speaks no other");
}
