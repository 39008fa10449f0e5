//! Writes the broker's own batches.

use bytes::Bytes;

use crate::header::{BatchHeader, HEADER_LEN, MAX_PAYLOAD_LEN};
use crate::record::MAX_HEADERS;
use crate::{Header, varint};

/// Builds an uncompressed batch with no producer id, all of whose records have one timestamp.
///
/// Once it holds a record, the result passes [`validate`](crate::validate).
#[derive(Debug)]
pub struct Builder {
    /// Room for the header, then the records.
    batch: Vec<u8>,
    records: u32,
    timestamp: i64,
}

impl Builder {
    pub fn new(timestamp: i64) -> Self {
        Self { batch: vec![0; HEADER_LEN], records: 0, timestamp }
    }

    /// Adds a record unless the batch would then exceed `max_bytes`; says whether it did.
    ///
    /// A record with more than the 100,000 headers that every client can read never fits.
    pub fn try_push(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
        max_bytes: usize,
    ) -> bool {
        if headers.len() > MAX_HEADERS as usize {
            return false;
        }
        let header_parts = || headers.iter().flat_map(|header| [Some(header.key.as_bytes()), header.value]);
        let (attributes_and_timestamp, offset_delta, count) =
            ([0, 0], self.records.into(), headers.len() as i64);
        let body_len = attributes_and_timestamp.len()
            + varint::len(offset_delta)
            + nullable_len(key)
            + nullable_len(value)
            + varint::len(count)
            + header_parts().map(nullable_len).sum::<usize>();
        let batch = &mut self.batch;
        if batch.len() + varint::len(body_len as i64) + body_len > max_bytes.min(HEADER_LEN + MAX_PAYLOAD_LEN)
        {
            return false;
        }
        varint::put(batch, body_len as i64);
        batch.extend_from_slice(&attributes_and_timestamp);
        varint::put(batch, offset_delta);
        put_nullable(batch, key);
        put_nullable(batch, value);
        varint::put(batch, count);
        header_parts().for_each(|part| put_nullable(batch, part));
        self.records += 1;
        true
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.batch.reserve_exact(bytes);
    }

    /// The same for the same records, whatever their timestamp.
    pub fn checksum_of_records(&self) -> u32 {
        crc_fast::crc32_iscsi(&self.batch[HEADER_LEN..])
    }

    pub fn records(&self) -> u32 {
        self.records
    }

    pub fn finish(mut self) -> Bytes {
        BatchHeader::plain(self.records as i32, self.timestamp).seal(&mut self.batch);
        self.batch.into()
    }
}

fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(varint::len(-1), |bytes| varint::len(bytes.len() as i64) + bytes.len())
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
