//! The messages of `records.proto`, to and from the broker's types.

use bailee_broker::{DeadSelection, RecordRange};
use bailee_proto::v1;
use bailee_proto::v1::selection::{Partitions, Ranges, Scope};
use tonic::Status;

/// Protobuf reads whatever is missing or unknown as empty, so empty never means all.
pub(crate) fn read_selection(selection: Option<v1::Selection>) -> Result<DeadSelection, Status> {
    match selection.and_then(|selection| selection.scope) {
        None | Some(Scope::All(false)) => {
            Err(Status::invalid_argument("a selection needs all: true, a topic, partitions or ranges"))
        }
        Some(Scope::All(true)) => Ok(DeadSelection::All),
        Some(Scope::Topic(topic)) => Ok(DeadSelection::Topic(topic)),
        Some(Scope::Partitions(Partitions { topic, indexes })) => {
            Ok(DeadSelection::Partitions { topic, indexes })
        }
        Some(Scope::Ranges(Ranges { ranges })) => {
            ranges.into_iter().map(read_range).collect::<Result<_, _>>().map(DeadSelection::Ranges)
        }
    }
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
