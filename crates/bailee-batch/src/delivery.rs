//! Turns a stored batch into what a consumer is sent.
//!
//! A slice has the shape of a batch that Kafka has compacted, which every client reads: it keeps
//! the base offset and base timestamp, and just lacks some records. The rest are copied byte for
//! byte, so their deltas still give their offsets and timestamps.

use std::ops::Range;

use bytes::{BufMut, BytesMut};

use crate::compression::RETAINED_BYTES;
use crate::error::require;
use crate::header::{BatchHeader, HEADER_LEN};
use crate::{Compression, Error, record};

/// Appends a batch that passed [`validate`](crate::validate) to `out`, as a consumer gets it.
///
/// `wanted` holds the offset deltas that the consumer was granted, in ascending, disjoint,
/// non-empty ranges. It gets either the whole batch or, where that is cheaper, those records
/// alone and uncompressed. On an error `out` is as it was.
///
/// Decompression stops once it passes 2 MiB, and never is more appended than `batch` holds.
pub fn write_for_delivery(
    batch: &[u8],
    base_offset: u64,
    leader_epoch: i32,
    wanted: &[Range<u32>],
    out: &mut BytesMut,
) -> Result<(), Error> {
    let (mut header, payload) = BatchHeader::split(batch)?;
    let compression = header.attributes.compression()?;
    let records = u32::try_from(header.records).unwrap_or(0);
    let granted = count_wanted(wanted, records)?;
    require!(
        base_offset <= i64::MAX as u64 - u64::from(records),
        "base offset {base_offset} is out of range"
    );
    header.base_offset = base_offset as i64;
    header.leader_epoch = leader_epoch;

    if slicing_pays(compression, payload.len(), granted, records) {
        let start = out.len();
        let slice = |bytes: &[u8]| write_slice(header, bytes, wanted, batch.len(), out);
        match compression.with_records(payload, RETAINED_BYTES, slice).inspect_err(|_| out.truncate(start)) {
            // It compressed too well: the whole is smaller than the part, or too slow to inflate.
            Err(Error::TooLarge { .. }) => {}
            outcome => return outcome,
        }
    }
    out.reserve(batch.len());
    out.put_slice(&header.to_bytes());
    out.put_slice(payload);
    Ok(())
}

fn count_wanted(wanted: &[Range<u32>], records: u32) -> Result<u32, Error> {
    require!(!wanted.is_empty(), "none of its records is wanted");
    let (mut count, mut previous_end) = (0, 0);
    for range in wanted {
        require!(
            previous_end <= range.start && range.start < range.end && range.end <= records,
            "wanted range {range:?} is empty, out of order or beyond its {records} records"
        );
        count += range.end - range.start;
        previous_end = range.end;
    }
    Ok(count)
}

/// Whether cutting `granted` out of `records` costs less than shipping the rest would.
///
/// A plain slice takes a walk and a checksum, a few nanoseconds a record, where the consumer would
/// spend tens on each record that it skips. A compressed one also moves the decompression from
/// the consumer to the broker, and gives up the compression of what it keeps.
fn slicing_pays(compression: Compression, payload_len: usize, granted: u32, records: u32) -> bool {
    let (max_sixteenths_granted, min_payload_len) = match compression {
        Compression::None => (12, 512),
        Compression::Snappy | Compression::Lz4 => (2, 4 << 10),
        Compression::Gzip | Compression::Zstd => (1, 16 << 10),
    };
    payload_len >= min_payload_len && u64::from(granted) * 16 <= u64::from(records) * max_sixteenths_granted
}

/// Gives up before the slice passes `limit` bytes, so that `out` never grows for one in vain.
fn write_slice(
    mut header: BatchHeader,
    mut bytes: &[u8],
    wanted: &[Range<u32>],
    limit: usize,
    out: &mut BytesMut,
) -> Result<(), Error> {
    let start = out.len();
    out.put_bytes(0, HEADER_LEN);
    header.attributes = header.attributes.uncompressed();
    header.records = 0;
    header.max_timestamp = i64::MIN;

    let mut next = 0;
    for range in wanted {
        for delta in next..range.start {
            record::take_body(&mut bytes).map_err(|flaw| flaw.in_record(delta))?;
        }
        let run = bytes;
        for delta in range.clone() {
            let timestamp = record::take_checked(&mut bytes, delta, header.base_timestamp)
                .map_err(|flaw| flaw.in_record(delta))?;
            header.max_timestamp = header.max_timestamp.max(timestamp);
            header.last_offset_delta = delta as i32;
            header.records += 1;
        }
        let run = &run[..run.len() - bytes.len()];
        if out.len() - start + run.len() > limit {
            return Err(Error::TooLarge { limit, decompressed: true });
        }
        out.put_slice(run);
        next = range.end;
    }
    header.seal(&mut out[start..]);
    Ok(())
}
