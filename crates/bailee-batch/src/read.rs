//! Opens a stored batch for the broker's own use.

use std::ops::ControlFlow;

use crate::header::{BatchHeader, MAX_PAYLOAD_LEN};
use crate::record::{self, Fields};
use crate::{Error, due};

/// One record, borrowed from its batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset_delta: u32,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

impl Record<'_> {
    /// The time in its last [`DELIVER_AT`](crate::DELIVER_AT) header.
    pub fn due_ms(&self) -> Option<u64> {
        due::parse(self.headers.iter().rfind(|header| header.key == due::DELIVER_AT)?.value)
    }
}

/// One of a record's headers, whose keys may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub key: &'a str,
    pub value: Option<&'a [u8]>,
}

/// Visits the records of a stored (already validated) batch in order, in any codec, until `visit`
/// breaks.
///
/// Kafka stores header keys that are not UTF-8, and so does Bailee. They are read as Java reads
/// them, with replacement characters.
pub fn read_records(batch: &[u8], mut visit: impl FnMut(Record) -> ControlFlow<()>) -> Result<(), Error> {
    let (header, payload) = BatchHeader::split(batch)?;
    header.attributes.compression()?.with_records(payload, MAX_PAYLOAD_LEN, |mut bytes| {
        let mut decoded = Vec::new();
        for offset_delta in 0..u32::try_from(header.records).unwrap_or(0) {
            decoded.clear();
            let on_header = |key, value| decoded.push((String::from_utf8_lossy(key), value));
            let Fields { timestamp, key, value } =
                record::take_fields(&mut bytes, offset_delta, header.base_timestamp, on_header)
                    .map_err(|flaw| flaw.in_record(offset_delta))?;
            let headers = decoded.iter().map(|(key, value)| Header { key, value: *value }).collect();
            if visit(Record { offset_delta, timestamp, key, value, headers }).is_break() {
                break;
            }
        }
        Ok(())
    })
}
