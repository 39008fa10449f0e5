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
        let body = encode_body(self.records, key, value, headers);
        let start = self.batch.len();
        varint::put(&mut self.batch, body.len() as i64);
        if self.batch.len() + body.len() > max_bytes.min(HEADER_LEN + MAX_PAYLOAD_LEN) {
            self.batch.truncate(start);
            return false;
        }
        self.batch.extend_from_slice(&body);
        self.records += 1;
        true
    }

    pub fn records(&self) -> u32 {
        self.records
    }

    pub fn finish(mut self) -> Bytes {
        BatchHeader::plain(self.records as i32, self.timestamp).seal(&mut self.batch);
        self.batch.into()
    }
}

/// What follows a record's length.
fn encode_body(offset_delta: u32, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) -> Vec<u8> {
    let (attributes, timestamp_delta) = (0, 0);
    let mut body = vec![attributes, timestamp_delta];
    varint::put(&mut body, offset_delta.into());
    put_nullable(&mut body, key);
    put_nullable(&mut body, value);
    varint::put(&mut body, headers.len() as i64);
    for header in headers {
        put_nullable(&mut body, Some(header.key.as_bytes()));
        put_nullable(&mut body, header.value);
    }
    body
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
