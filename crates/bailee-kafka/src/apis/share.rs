//! ShareFetch and ShareAcknowledge.

use std::collections::BTreeMap;

use bailee_broker::{Client, Delivery, Fetch, Roster, ShareRequest, ShareResponse};
use bailee_proto::{
    Ack, AckRange, Address, Budget, PartitionAcks, PartitionId, PartitionRefusal, Reason, Refusal,
};
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_acknowledge_response::{
    self as acknowledged, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::share_fetch_response::{
    self as fetched, AcquiredRecords, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{
    GroupId, RequestHeader, ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest,
    ShareFetchResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::metadata::VIRTUAL_BROKER;
use super::{amount, client_id, millis, text, topic_id, uuid};
use crate::errors::Status;

const BATCH_OPTIMIZED: i8 = 0;
const RECORD_LIMIT: i8 = 1;
/// The default, 0, would name a broker.
const NO_LEADER: i32 = -1;

pub(crate) async fn share_fetch(
    client: &Client,
    header: &RequestHeader,
    request: ShareFetchRequest,
) -> anyhow::Result<ShareFetchResponse> {
    let mut call =
        Call::new(&request.group_id, &request.member_id, request.share_session_epoch, request.is_renew_ack);
    for topic in &request.topics {
        for partition in &topic.partitions {
            let batches = partition.acknowledgement_batches.iter();
            let batches =
                batches.map(|batch| (batch.first_offset, batch.last_offset, &batch.acknowledge_types[..]));
            call.add(topic_id(topic.topic_id).partition(partition.partition_index as u32), batches);
        }
    }
    let (status, answer) =
        Status::split(match fetch_of(&request, call.partitions.keys().copied().collect()) {
            Ok(fetch) => call.run(client, Some(fetch)).await?,
            Err(refusal) => Err(refusal),
        });
    let Answer { lock_ms, partitions } = answer.unwrap_or_default();
    let has_moved =
        partitions.values().any(|result| result.fetch.code == ResponseError::NotLeaderOrFollower.code());
    let roster = if has_moved && !client.habits().moves_hastily {
        client.roster(client_id(header)).await.ok()
    } else {
        None
    };
    let (leader, epoch) =
        roster.as_ref().map_or((NO_LEADER, NO_LEADER), |roster| (VIRTUAL_BROKER.0, roster.epoch as i32));
    let leader = fetched::LeaderIdAndEpoch::default().with_leader_id(leader).with_leader_epoch(epoch);
    let new_home = roster.map(|Roster { home: (_, Address { host, port }), .. }| {
        fetched::NodeEndpoint::default()
            .with_node_id(VIRTUAL_BROKER)
            .with_host(text(host))
            .with_port(port as i32)
    });
    let partition = |index, result| fetched_partition(index, result).with_current_leader(leader.clone());
    let topics = by_topic(partitions, partition).map(|(id, partitions)| {
        ShareFetchableTopicResponse::default().with_topic_id(id).with_partitions(partitions)
    });
    Ok(ShareFetchResponse::default()
        .with_node_endpoints(new_home.into_iter().collect())
        .with_error_code(status.code)
        .with_error_message(status.message)
        .with_acquisition_lock_timeout_ms(lock_ms as i32)
        .with_responses(topics.collect()))
}

pub(crate) async fn share_acknowledge(
    client: &Client,
    _: &RequestHeader,
    request: ShareAcknowledgeRequest,
) -> anyhow::Result<ShareAcknowledgeResponse> {
    let mut call =
        Call::new(&request.group_id, &request.member_id, request.share_session_epoch, request.is_renew_ack);
    for topic in &request.topics {
        for partition in &topic.partitions {
            let batches = partition.acknowledgement_batches.iter();
            let batches =
                batches.map(|batch| (batch.first_offset, batch.last_offset, &batch.acknowledge_types[..]));
            call.add(topic_id(topic.topic_id).partition(partition.partition_index as u32), batches);
        }
    }
    let (status, answer) = Status::split(call.run(client, None).await?);
    let Answer { lock_ms, partitions } = answer.unwrap_or_default();
    let partition = |index, result: PartitionResult| {
        acknowledged::PartitionData::default()
            .with_partition_index(index)
            .with_error_code(result.ack.code)
            .with_error_message(result.ack.message)
            .with_current_leader(
                acknowledged::LeaderIdAndEpoch::default()
                    .with_leader_id(NO_LEADER)
                    .with_leader_epoch(NO_LEADER),
            )
    };
    let topics = by_topic(partitions, partition).map(|(id, partitions)| {
        ShareAcknowledgeTopicResponse::default().with_topic_id(id).with_partitions(partitions)
    });
    Ok(ShareAcknowledgeResponse::default()
        .with_error_code(status.code)
        .with_error_message(status.message)
        .with_acquisition_lock_timeout_ms(lock_ms as i32)
        .with_responses(topics.collect()))
}

fn fetch_of(request: &ShareFetchRequest, add: Vec<PartitionId>) -> Result<Fetch, Refusal> {
    let limits = [request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records];
    if request.is_renew_ack && limits != [0; 4] {
        return Err(
            Reason::InvalidRequest.because("a fetch that renews locks must ask for no records and no wait")
        );
    }
    let exact = match request.share_acquire_mode {
        BATCH_OPTIMIZED => false,
        RECORD_LIMIT => true,
        other => return Err(Reason::InvalidRequest.because(format!("{other} is not an acquire mode"))),
    };
    let forget = request.forgotten_topics_data.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&index| topic_id(topic.topic_id).partition(index as u32))
    });
    let (records, bytes) = (amount(request.max_records), amount(request.max_bytes));
    let budget =
        Budget { records, bytes, exact, cohort_records: amount(request.batch_size), ..Budget::default() };
    let (min_bytes, wait) = (amount(request.min_bytes), millis(request.max_wait_ms));
    Ok(Fetch { add, forget: forget.collect(), budget, min_bytes, wait })
}

fn fetched_partition(
    index: i32,
    PartitionResult { ack, fetch, delivery }: PartitionResult,
) -> fetched::PartitionData {
    let (ranges, batches) = delivery.map(|delivery| (delivery.ranges, delivery.batches)).unwrap_or_default();
    let acquired = ranges.iter().map(|range| {
        AcquiredRecords::default()
            .with_first_offset(range.first as i64)
            .with_last_offset(range.end as i64 - 1)
            .with_delivery_count(range.delivery_count as i16)
    });
    // Java retries this one quietly, and would throw a timeout at the application.
    let fetch = fetch.or_on_timeout(ResponseError::OffsetNotAvailable);
    fetched::PartitionData::default()
        .with_partition_index(index)
        .with_error_code(fetch.code)
        .with_error_message(fetch.message)
        .with_acknowledge_error_code(ack.code)
        .with_acknowledge_error_message(ack.message)
        .with_records(Some(batches))
        .with_acquired_records(acquired.collect())
}

fn by_topic<T>(
    partitions: BTreeMap<PartitionId, PartitionResult>,
    translate: impl Fn(i32, PartitionResult) -> T,
) -> impl Iterator<Item = (uuid::Uuid, Vec<T>)> {
    let translated = partitions
        .into_iter()
        .map(move |(id, result)| (uuid(id.topic), vec![translate(id.index as i32, result)]));
    translated.coalesce(|(topic, mut partitions), (next_topic, next)| {
        if topic != next_topic {
            return Err(((topic, partitions), (next_topic, next)));
        }
        partitions.extend(next);
        Ok((topic, partitions))
    })
}

/// What the two requests have in common.
struct Call {
    group: String,
    member: String,
    epoch: i32,
    may_renew: bool,
    /// Every partition named, with its acknowledgements or what is wrong with them.
    partitions: BTreeMap<PartitionId, Result<Vec<AckRange>, Refusal>>,
}

#[derive(Default)]
struct Answer {
    lock_ms: u32,
    /// Those that the request named, since Java fails an acknowledgement whose partition is left
    /// out, and any other with something to report.
    partitions: BTreeMap<PartitionId, PartitionResult>,
}

#[derive(Default)]
struct PartitionResult {
    ack: Status,
    fetch: Status,
    delivery: Option<Delivery>,
}

impl Call {
    fn new(group: &Option<GroupId>, member: &Option<StrBytes>, epoch: i32, may_renew: bool) -> Self {
        let group = group.as_ref().map(|group| group.to_string()).unwrap_or_default();
        let member = member.as_ref().map(StrBytes::to_string).unwrap_or_default();
        Self { group, member, epoch, may_renew, partitions: BTreeMap::new() }
    }

    fn add<'a>(&mut self, partition: PartitionId, mut batches: impl Iterator<Item = (i64, i64, &'a [i8])>) {
        let acks = self.partitions.entry(partition).or_insert(Ok(Vec::new()));
        if let Ok(ranges) = acks
            && let Err(problem) = batches.try_for_each(|batch| push_ranges(ranges, batch, self.may_renew))
        {
            *acks = Err(Reason::InvalidRequest.because(problem));
        }
    }

    /// The outer error closes the connection, and the inner one is the request's.
    async fn run(self, client: &Client, fetch: Option<Fetch>) -> anyhow::Result<Result<Answer, Refusal>> {
        let Self { group, member, epoch, .. } = self;
        let (mut acks, mut partitions) = (Vec::new(), BTreeMap::<_, PartitionResult>::new());
        for (partition, ranges) in self.partitions {
            let (ack, ranges) = Status::split(ranges);
            partitions.insert(partition, PartitionResult { ack, ..PartitionResult::default() });
            acks.extend(
                ranges.filter(|ranges| !ranges.is_empty()).map(|ranges| PartitionAcks { partition, ranges }),
            );
        }
        let ShareResponse { lock_ms, refused_acks, refused_fetches, deliveries } =
            match client.share(ShareRequest { group, member, epoch, acks, fetch }).await {
                Err(refusal) if refusal.reason() == Reason::FencedSession => return Err(refusal.into()),
                Err(refusal) => return Ok(Err(refusal)),
                Ok(response) => response,
            };
        for PartitionRefusal { partition, mut refusal } in refused_acks {
            if refusal.reason() == Reason::NotSubscribed {
                refusal.set_reason(Reason::UnknownTopicOrPartition);
            }
            partitions.entry(partition).or_default().ack = refusal.into();
        }
        for PartitionRefusal { partition, refusal } in refused_fetches {
            partitions.entry(partition).or_default().fetch = refusal.into();
        }
        for delivery in deliveries {
            let result = partitions.entry(delivery.partition).or_default();
            result.delivery = Some(delivery);
        }
        Ok(Ok(Answer { lock_ms, partitions }))
    }
}

/// Adds one acknowledgement batch, which has one type for its whole range or one for each offset.
fn push_ranges(
    ranges: &mut Vec<AckRange>,
    (first, last, types): (i64, i64, &[i8]),
    may_renew: bool,
) -> Result<(), String> {
    let (Ok(mut first), true) = (u64::try_from(first), first <= last) else {
        return Err(format!("{first} to {last} is not a range of offsets"));
    };
    let length = last as u64 - first + 1;
    let offsets_per_type = match types.len() as u64 {
        1 => length,
        count if count == length => 1,
        count => return Err(format!("{count} acknowledgement types for {length} offsets")),
    };
    for (repeats, &code) in types.iter().dedup_with_count() {
        let ack = Ack::try_from(i32::from(code)).ok().filter(|&ack| ack != Ack::Renew || may_renew);
        let ack = ack.ok_or_else(|| format!("{code} is not an acknowledgement type of this request"))?.into();
        let end = first + repeats as u64 * offsets_per_type;
        match ranges.last_mut() {
            Some(previous) if previous.end == first && previous.ack == ack => previous.end = end,
            _ => ranges.push(AckRange { first, end, ack }),
        }
        first = end;
    }
    Ok(())
}
