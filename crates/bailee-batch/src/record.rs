//! Walks uncompressed records in place.
//!
//! Everything here is inlined into its caller's loop, which keeps the cursor in registers.

use crate::{Error, varint};

/// librdkafka cannot read the headers of a record that has more.
const MAX_HEADERS: i32 = 100_000;

/// What is wrong with a record. It holds no allocation, to keep the walk's results cheap.
pub(crate) struct Flaw(&'static str);

impl Flaw {
    #[cold]
    pub fn in_record(self, index: u32) -> Error {
        Error::Invalid(format!("record {index} {}", self.0))
    }
}

/// Takes one record off the front of `records`, and returns what follows its length.
#[inline(always)]
pub(crate) fn take_body<'a>(records: &mut &'a [u8]) -> Result<&'a [u8], Flaw> {
    if records.is_empty() {
        return Err(Flaw("is missing: the batch holds fewer than it counts"));
    }
    varint::take_i32(records)
        .and_then(|length| take_bytes(records, length))
        .ok_or(Flaw("has a length that does not fit the batch"))
}

/// Takes one record off the front of `records`, checks every field, and returns its timestamp.
#[inline(always)]
pub(crate) fn take_checked(records: &mut &[u8], offset_delta: u32, base_timestamp: i64) -> Result<i64, Flaw> {
    let body = &mut take_body(records)?;
    let timestamp = take_timestamp(body, base_timestamp)?;
    if varint::take_i32(body) != Some(offset_delta as i32) {
        return Err(Flaw("has an offset delta that is not its position"));
    }
    skip_nullable(body).ok_or(Flaw("has a bad key length"))?;
    skip_nullable(body).ok_or(Flaw("has a bad value length"))?;
    let Some(headers @ 0..=MAX_HEADERS) = varint::take_i32(body) else {
        return Err(Flaw("has a bad header count"));
    };
    for _ in 0..headers {
        varint::take_i32(body)
            .and_then(|length| take_bytes(body, length))
            .ok_or(Flaw("has a bad header key length"))?;
        skip_nullable(body).ok_or(Flaw("has a bad header value length"))?;
    }
    if !body.is_empty() {
        return Err(Flaw("has bytes left over after its headers"));
    }
    Ok(timestamp)
}

#[inline(always)]
fn take_timestamp(body: &mut &[u8], base_timestamp: i64) -> Result<i64, Flaw> {
    let _unused_attributes = body.split_off_first().ok_or(Flaw("is empty"))?;
    varint::take_i64(body)
        .and_then(|delta| base_timestamp.checked_add(delta))
        .ok_or(Flaw("has a bad timestamp"))
}

/// Only -1 means null: Java takes any negative length for it, but librdkafka does not.
#[inline(always)]
fn skip_nullable(body: &mut &[u8]) -> Option<()> {
    match varint::take_i32(body)? {
        -1 => Some(()),
        length => take_bytes(body, length).map(drop),
    }
}

#[inline(always)]
fn take_bytes<'a>(input: &mut &'a [u8], length: i32) -> Option<&'a [u8]> {
    input.split_off(..usize::try_from(length).ok()?)
}
