//! The messages of `records.proto` and the well-known ones, to and from the broker's types.

use std::time::Duration;

use bailee_batch::SharedRecord;
use bailee_broker::{RecordRange, RecordSelection};
use bailee_proto::v1;
use bailee_proto::v1::selection::{Partitions, Ranges, Scope};
use tonic::Status;

/// Protobuf reads whatever is missing or unknown as empty, so empty never means all.
pub(crate) fn read_selection(selection: Option<v1::Selection>) -> Result<RecordSelection, Status> {
    match selection.and_then(|selection| selection.scope) {
        None | Some(Scope::All(false)) => {
            Err(Status::invalid_argument("a selection needs all: true, a topic, partitions or ranges"))
        }
        Some(Scope::All(true)) => Ok(RecordSelection::All),
        Some(Scope::Topic(topic)) => Ok(RecordSelection::Topic(topic)),
        Some(Scope::Partitions(Partitions { topic, indexes })) => {
            Ok(RecordSelection::Partitions { topic, indexes })
        }
        Some(Scope::Ranges(Ranges { ranges })) => {
            ranges.into_iter().map(read_range).collect::<Result<_, _>>().map(RecordSelection::Ranges)
        }
    }
}

/// For a listing, where no selection means all.
pub(crate) fn read_filter(selection: Option<v1::Selection>) -> Result<RecordSelection, Status> {
    if selection.is_some() { read_selection(selection) } else { Ok(RecordSelection::All) }
}

fn read_range(range: v1::RecordRange) -> Result<RecordRange, Status> {
    match (range.partition, range.first_offset, range.end_offset) {
        (Some(partition), Some(first), Some(end)) => {
            Ok(RecordRange { topic: range.topic, partition, offsets: first..end })
        }
        _ => Err(Status::invalid_argument("a range needs its partition, first_offset and end_offset")),
    }
}

pub(crate) fn write_range(RecordRange { topic, partition, offsets }: RecordRange) -> v1::RecordRange {
    v1::RecordRange {
        topic,
        partition: Some(partition),
        first_offset: Some(offsets.start),
        end_offset: Some(offsets.end),
    }
}

pub(crate) fn write_record(
    SharedRecord { offset, timestamp, key, value, headers }: SharedRecord,
) -> v1::Record {
    let header = |(name, value): (_, Option<_>)| v1::Header { name, value: value.unwrap_or_default() };
    let headers = headers.into_iter().map(header).collect();
    v1::Record { key, value: value.unwrap_or_default(), headers, offset, timestamp_ms: timestamp }
}

pub(crate) fn read_duration(duration: prost_types::Duration) -> Result<Duration, Status> {
    duration.try_into().map_err(|_| Status::invalid_argument("a duration is negative"))
}

pub(crate) fn write_duration(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

/// Rounded up, so that nothing is delivered early. A time before the Unix epoch is just as past.
pub(crate) fn read_time_ms(time: prost_types::Timestamp) -> Result<u64, Status> {
    const YEAR_10000: i64 = 253_402_300_800;
    if time.seconds >= YEAR_10000 || !(0..1_000_000_000).contains(&time.nanos) {
        return Err(Status::invalid_argument(
            "a timestamp is out of range; it counts seconds, not milliseconds",
        ));
    }
    Ok(u64::try_from(time.seconds)
        .map_or(0, |seconds| seconds * 1000 + (time.nanos as u64).div_ceil(1_000_000)))
}
