//! Decides whether a producer's batch may be stored.

use crate::error::require;
use crate::header::{self, BatchHeader, MAX_PAYLOAD_LEN, NO_PRODUCER_ID};
use crate::{Compression, Error, due, record};

/// Bounds on the size of a batch, and so on the time and memory that checking it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The whole batch as it was sent: Kafka's `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// The records of a compressed batch, once decompressed.
    pub max_decompressed_bytes: usize,
}

/// What the broker needs to know about a valid batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// At least 1. The records' offset deltas are `0..records`.
    pub records: u32,
    /// The maximum over the records, whatever the header claims.
    pub max_timestamp: i64,
    /// The latest time in any [`DELIVER_AT`](crate::DELIVER_AT) header.
    pub latest_due_ms: Option<u64>,
    /// Producer id, epoch and base sequence are all -1, or all at least 0.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub transactional: bool,
    pub compression: Compression,
}

/// Checks what a producer sent for one partition, down to every field of every record.
///
/// It must be exactly one batch. A valid uncompressed one is checked without allocating.
pub fn validate(batch: &[u8], limits: &Limits) -> Result<Summary, Error> {
    let (header, payload) = BatchHeader::split(batch)?;
    if batch.len() > limits.max_batch_bytes {
        return Err(Error::TooLarge { limit: limits.max_batch_bytes, decompressed: false });
    }
    let (claimed, computed) = (header.crc, header::checksum(batch));
    if claimed != computed {
        return Err(Error::Corrupt(format!(
            "its CRC is {claimed:#010x}, but its bytes give {computed:#010x}"
        )));
    }
    let compression = header.attributes.compression()?;
    let records = check_offsets(&header)?;
    check_producer(&header)?;

    let limit = limits.max_decompressed_bytes.min(MAX_PAYLOAD_LEN);
    let (max_timestamp, latest_due_ms) = compression
        .with_records(payload, limit, |bytes| check_records(bytes, records, header.base_timestamp))?;

    // Without an id the other two mean nothing, and franz-go sends sequence 0 rather than -1.
    let (producer_epoch, base_sequence) = match header.producer_id {
        NO_PRODUCER_ID => (-1, -1),
        _ => (header.producer_epoch, header.base_sequence),
    };
    Ok(Summary {
        records,
        max_timestamp,
        latest_due_ms,
        producer_id: header.producer_id,
        producer_epoch,
        base_sequence,
        transactional: header.attributes.is_transactional(),
        compression,
    })
}

/// Returns the number of records.
fn check_offsets(header: &BatchHeader) -> Result<u32, Error> {
    let BatchHeader { base_offset, last_offset_delta, records, .. } = *header;
    require!(base_offset == 0, "its base offset is {base_offset}, not 0");
    require!(records > 0, "its record count is {records}");
    require!(
        last_offset_delta == records - 1,
        "its record count of {records} disagrees with its last offset delta of {last_offset_delta}"
    );
    Ok(records as u32)
}

fn check_producer(header: &BatchHeader) -> Result<(), Error> {
    let BatchHeader { attributes, producer_id, producer_epoch, base_sequence, .. } = *header;
    require!(!attributes.is_control(), "producers may not write control batches");
    require!(!attributes.has_log_append_time(), "producers may not set the log append time");
    if producer_id == NO_PRODUCER_ID {
        require!(!attributes.is_transactional(), "it is transactional but has no producer id");
    } else {
        require!(producer_id >= 0, "its producer id is {producer_id}");
        require!(producer_epoch >= 0, "its producer epoch is {producer_epoch}");
        require!(base_sequence >= 0, "its base sequence is {base_sequence}");
    }
    Ok(())
}

/// Returns the greatest timestamp and the latest due time.
fn check_records(mut bytes: &[u8], records: u32, base_timestamp: i64) -> Result<(i64, Option<u64>), Error> {
    let (mut max_timestamp, mut latest_due_ms) = (i64::MIN, None);
    for delta in 0..records {
        let mut has_bad_time = false;
        let on_header = |key: &[u8], value| {
            if key == due::DELIVER_AT.as_bytes() {
                let due_ms = due::parse(value);
                (has_bad_time, latest_due_ms) = (has_bad_time || due_ms.is_none(), latest_due_ms.max(due_ms));
            }
        };
        let fields = record::take_fields(&mut bytes, delta, base_timestamp, on_header)
            .map_err(|flaw| flaw.in_record(delta))?;
        require!(
            !has_bad_time,
            "the {} header of record {delta} must be milliseconds since 1970 in decimal digits, such as 1767225600000",
            due::DELIVER_AT
        );
        max_timestamp = max_timestamp.max(fields.timestamp);
    }
    require!(bytes.is_empty(), "{} bytes follow the {records} records that it counts", bytes.len());
    Ok((max_timestamp, latest_due_ms))
}
