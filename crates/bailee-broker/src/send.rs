//! Producing loose records: choose their partitions, and batch them as a Kafka producer would.
//!
//! A repeated request must make the same batches on any node, so all that shapes them is in its
//! ticket. Each request is a new epoch of its producer, which fences the ones before it, and its
//! batches are numbered from 0 on each partition.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use bailee_batch::{Builder, DELIVER_AT, Header, Limits, parse_due_ms};
use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_proto::{Append, ProducerTicket, Reason, Refusal, Sequence, TopicId};
use bytes::Bytes;
use itertools::Itertools;

use crate::produce::{self, append_of};
use crate::routing::Route;
use crate::settings::table;
use crate::{Broker, TopicRef, drain};

const MAX_RECORDS: usize = 100_000;
const MAX_HEADERS: usize = 10_000;
/// A grant from a smaller batch takes less reading.
const BATCH_BYTES: usize = 256 << 10;
/// Of one request on one partition. A coordinator knows only the last five as retries.
const MAX_FULL_BATCHES: usize = 4;
/// About what a batch adds to each record.
const RECORD_OVERHEAD_BYTES: usize = 12;
const NO_LIMITS: Limits = Limits { max_batch_bytes: usize::MAX, max_decompressed_bytes: usize::MAX };

pub struct NewRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
    pub headers: Vec<Header<'a>>,
    /// Since the Unix epoch.
    pub due_ms: Option<u64>,
}

/// Where each record was stored.
pub struct Sent {
    pub partitions: Vec<u32>,
    pub offsets: Vec<u64>,
    pub next_ticket: Option<ProducerTicket>,
}

/// A topic, as a producer needs it.
struct Outlet {
    topic: TopicId,
    partitions: u32,
    max_record_bytes: usize,
}

impl Broker {
    /// The first ticket of a new producer, and the most bytes that a record may have.
    pub async fn new_producer(&self, topic: &str) -> Result<(ProducerTicket, usize), Refusal> {
        self.catch_up().await?;
        let Outlet { topic, partitions, max_record_bytes } = self.outlet(topic, None).await?;
        let producer = self.new_producer_id().await?;
        Ok((ProducerTicket { producer, request: 0, topic, partitions }, max_record_bytes))
    }

    /// Refuses all of the records or none, unless it times out. With a ticket, that is safe to repeat.
    pub async fn send(
        &self,
        topic: &str,
        records: &[NewRecord<'_>],
        partition: Option<u32>,
        ticket: Option<ProducerTicket>,
    ) -> Result<Sent, Refusal> {
        if self.drain.moved.is_cancelled() {
            return Err(drain::moved());
        }
        if !(1..=MAX_RECORDS).contains(&records.len()) {
            return Err(Reason::InvalidRequest.because(format!("a request has 1 to {MAX_RECORDS} records")));
        }
        let outlet = self.outlet(topic, ticket).await?;
        check(records, outlet.max_record_bytes)?;
        let (turn, count) = match ticket {
            Some(ticket) => (ticket.producer.wrapping_add(ticket.request.into()), ticket.partitions),
            None => (self.unkeyed_sends.fetch_add(1, Ordering::Relaxed), outlet.partitions),
        };
        let unkeyed = (turn % u64::from(count)) as u32;
        let choose = |record: &NewRecord| record.key.map_or(unkeyed, |key| partition_of(key, count));
        let partitions =
            records.iter().map(|record| partition.unwrap_or_else(|| choose(record))).collect_vec();

        let mut places = BTreeMap::<u32, Vec<usize>>::new();
        for (index, run) in &(0..records.len()).chunk_by(|&place| partitions[place]) {
            places.entry(index).or_default().extend(run);
        }
        let chosen = places.keys().map(|&index| outlet.topic.partition(index).into()).collect_vec();
        let routes: Vec<Route> = self.route(&chosen).await.into_iter().try_collect()?;
        routes.iter().try_for_each(|&route| self.check_room(route))?;

        let store = async {
            let mut submitted = Vec::new();
            for (route, places) in routes.into_iter().zip(places.values()) {
                let mut first = 0;
                for part in split(records, places) {
                    let (append, data) =
                        self.build(route, records, part, ticket.map(|ticket| (ticket, first)))?;
                    submitted.push((part, self.node.submit(route.coordinator, append, data).await));
                    first += part.len() as u32;
                }
            }
            let mut offsets = vec![0; records.len()];
            for (part, submitted) in submitted {
                let first_offset = submitted.outcome().await.map_err(blame_ticket)?.first_offset;
                part.iter().zip(first_offset..).for_each(|(&place, offset)| offsets[place] = offset);
            }
            Ok(offsets)
        };
        let offsets = within(HOLD, store).await?;
        let next_ticket = match ticket.map(|ticket| (ticket, ticket.request.checked_add(1))) {
            Some((ticket, Some(request))) => {
                Some(ProducerTicket { request, partitions: outlet.partitions, ..ticket })
            }
            Some((_, None)) => Some(self.new_producer(topic).await?.0),
            None => None,
        };
        Ok(Sent { partitions, offsets, next_ticket })
    }

    async fn outlet(&self, name: &str, ticket: Option<ProducerTicket>) -> Result<Outlet, Refusal> {
        let find = |catalogue: &GroupMachine| {
            let (topic, row) = TopicRef::Name(name).find(catalogue)?;
            if ticket.is_some_and(|it| it.topic != topic || !(1..=row.partitions).contains(&it.partitions)) {
                return Err(Reason::UnknownProducer.because(format!(
                    "the ticket is not for topic {name} as it is now; create a new producer"
                )));
            }
            let max_record_bytes = self.layers(catalogue, Some(row)).amount(&table::MAX_BATCH_BYTES) as usize;
            Ok(Outlet { topic, partitions: row.partitions, max_record_bytes })
        };
        if let Ok(outlet) = self.node.catalogue(find) {
            return Ok(outlet);
        }
        self.catch_up().await?;
        self.describe_topic(TopicRef::Name(name), ticket.is_none()).await?;
        self.catch_up().await?;
        self.node.catalogue(find)
    }

    /// `numbering` is the request's ticket, and how many of its records precede these on the partition.
    fn build(
        &self,
        route: Route,
        records: &[NewRecord],
        places: &[usize],
        numbering: Option<(ProducerTicket, u32)>,
    ) -> Result<(Append, Bytes), Refusal> {
        let mut builder = Builder::new(self.node.wall_ms() as i64);
        builder.reserve(places.iter().map(|&place| records[place].batched_bytes()).sum());
        for NewRecord { key, value, headers, due_ms } in places.iter().map(|&place| &records[place]) {
            let fits = match due_ms.map(|due_ms| due_ms.to_string()) {
                None => builder.try_push(*key, Some(value), headers, usize::MAX),
                Some(due) => {
                    let due = [Header { key: DELIVER_AT, value: Some(due.as_bytes()) }];
                    builder.try_push(*key, Some(value), &[&headers[..], &due].concat(), usize::MAX)
                }
            };
            if !fits {
                return Err(Reason::Internal.because("a checked record did not fit its batch"));
            }
        }
        let sequence = numbering.map(|(ProducerTicket { producer, request, .. }, first)| Sequence {
            producer,
            epoch: request,
            first,
            checksum: Some(builder.checksum_of_records()),
        });
        let data = builder.finish();
        let summary = bailee_batch::validate(&data, &NO_LIMITS).map_err(produce::refusal)?;
        Ok((Append { sequence, ..append_of(route, &data, summary) }, data))
    }
}

impl NewRecord<'_> {
    fn bytes(&self) -> usize {
        let header = |header: &Header| header.key.len() + header.value.map_or(0, <[u8]>::len);
        self.key.map_or(0, <[u8]>::len) + self.value.len() + self.headers.iter().map(header).sum::<usize>()
    }

    fn batched_bytes(&self) -> usize {
        self.bytes() + RECORD_OVERHEAD_BYTES
    }
}

fn check(records: &[NewRecord], max_bytes: usize) -> Result<(), Refusal> {
    for (place, record) in records.iter().enumerate() {
        if record.headers.len() > MAX_HEADERS {
            return Err(
                Reason::InvalidRequest.because(format!("record {place} has more than {MAX_HEADERS} headers"))
            );
        }
        if record.headers.iter().any(|it| it.key == DELIVER_AT && parse_due_ms(it.value).is_none()) {
            return Err(Reason::InvalidRequest.because(format!(
                "the {DELIVER_AT} header of record {place} is not a whole number of milliseconds"
            )));
        }
        if record.bytes() > max_bytes {
            return Err(Reason::BatchTooLarge.because(format!(
                "record {place} has {} bytes, but the topic's max.message.bytes is {max_bytes}",
                record.bytes()
            )));
        }
    }
    Ok(())
}

/// As Java's producer does.
fn partition_of(key: &[u8], partitions: u32) -> u32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}

/// Cuts one partition's records into batches.
fn split<'a>(records: &[NewRecord], places: &'a [usize]) -> Vec<&'a [usize]> {
    let total: usize = places.iter().map(|&place| records[place].batched_bytes()).sum();
    let (full, mut bytes) = (BATCH_BYTES.max(total.div_ceil(MAX_FULL_BATCHES)), 0);
    let fills = |&place: &usize| {
        bytes += records[place].batched_bytes();
        let is_full = bytes >= full;
        bytes = if is_full { 0 } else { bytes };
        is_full
    };
    places.split_inclusive(fills).collect()
}

fn blame_ticket(refusal: Refusal) -> Refusal {
    match refusal.reason() {
        Reason::StaleProducerEpoch | Reason::OutOfOrderSequence => refusal.reason().because(
            "the ticket has served another request; use each answer's next ticket, or create a new producer",
        ),
        _ => refusal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_of_sizes_makes_more_batches_than_are_known_as_retries() {
        let noise = vec![0; 1 << 20];
        for seed in 1..200_usize {
            let size = |nth: usize| (seed * 7919 + nth * nth * 104_729) % (1 << (seed % 21));
            let record =
                |nth| NewRecord { key: None, value: &noise[..size(nth)], headers: Vec::new(), due_ms: None };
            let (records, places) = ((0..seed).map(record).collect_vec(), (0..seed).collect_vec());
            let parts = split(&records, &places);
            assert!(parts.len() <= 5, "seed {seed} made {} batches", parts.len());
            assert_eq!(parts.concat(), places);
        }
    }
}
