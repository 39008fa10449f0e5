//! Hands out a stored batch's records as slices of its bytes, for clients that do not read batches.

use bytes::Bytes;

use crate::header::{BatchHeader, MAX_PAYLOAD_LEN};
use crate::record::{self, Fields};
use crate::{Compression, Error};

/// A record that shares its batch's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedRecord {
    pub offset: u64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

/// A cursor over the records of a stored (already validated) batch.
#[derive(Debug)]
pub struct Unpacked {
    /// Uncompressed.
    bytes: Bytes,
    position: usize,
    next_delta: u32,
    first_offset: u64,
    base_timestamp: i64,
}

impl Unpacked {
    /// Fails with [`Error::TooLarge`] if that takes decompressing more than `max_bytes`.
    pub fn new(batch: &Bytes, first_offset: u64, max_bytes: usize) -> Result<Self, Error> {
        let (header, payload) = BatchHeader::split(batch)?;
        let bytes = match header.attributes.compression()? {
            Compression::None => batch.slice_ref(payload),
            codec => codec.with_records(payload, max_bytes.min(MAX_PAYLOAD_LEN), |bytes| {
                Ok(Bytes::copy_from_slice(bytes))
            })?,
        };
        Ok(Self { bytes, position: 0, next_delta: 0, first_offset, base_timestamp: header.base_timestamp })
    }

    /// The record at `offset`, which must be past those that were read before.
    #[inline]
    pub fn read(&mut self, offset: u64) -> Result<SharedRecord, Error> {
        let mut rest = &self.bytes[self.position..];
        while self.first_offset + u64::from(self.next_delta) < offset {
            record::take_body(&mut rest).map_err(|flaw| flaw.in_record(self.next_delta))?;
            self.next_delta += 1;
        }
        let share = |part: Option<&[u8]>| part.map(|part| self.bytes.slice_ref(part));
        let mut headers = Vec::new();
        let on_header = |key, value| headers.push((String::from_utf8_lossy(key).into_owned(), share(value)));
        let Fields { timestamp, key, value } =
            record::take_fields(&mut rest, self.next_delta, self.base_timestamp, on_header)
                .map_err(|flaw| flaw.in_record(self.next_delta))?;
        let offset = self.first_offset + u64::from(self.next_delta);
        let record = SharedRecord { offset, timestamp, key: share(key), value: share(value), headers };
        (self.position, self.next_delta) = (self.bytes.len() - rest.len(), self.next_delta + 1);
        Ok(record)
    }
}

impl SharedRecord {
    /// Of its key, value and headers.
    pub fn bytes(&self) -> usize {
        let length = |part: &Option<Bytes>| part.as_ref().map_or(0, Bytes::len);
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + length(value)).sum();
        length(&self.key) + length(&self.value) + headers
    }
}
