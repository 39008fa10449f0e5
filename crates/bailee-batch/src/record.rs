//! Walks uncompressed records in place.
//!
//! Everything here is inlined into its caller's loop, which keeps the cursor in registers.

use crate::{Error, varint};

/// librdkafka cannot read the headers of a record that has more.
pub(crate) const MAX_HEADERS: i32 = 100_000;

/// What a record holds besides its offset and its headers.
pub(crate) struct Fields<'a> {
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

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
    take_fields(records, offset_delta, base_timestamp, |_, _| {}).map(|fields| fields.timestamp)
}

/// Takes one record off the front of `records`, checks every field, and hands out each header.
#[inline(always)]
pub(crate) fn take_fields<'a>(
    records: &mut &'a [u8],
    offset_delta: u32,
    base_timestamp: i64,
    mut on_header: impl FnMut(&'a [u8], Option<&'a [u8]>),
) -> Result<Fields<'a>, Flaw> {
    let body = &mut take_body(records)?;
    let timestamp = take_timestamp(body, base_timestamp)?;
    if varint::take_i32(body) != Some(offset_delta as i32) {
        return Err(Flaw("has an offset delta that is not its position"));
    }
    let key = take_nullable(body).ok_or(Flaw("has a bad key length"))?;
    let value = take_nullable(body).ok_or(Flaw("has a bad value length"))?;
    let Some(headers @ 0..=MAX_HEADERS) = varint::take_i32(body) else {
        return Err(Flaw("has a bad header count"));
    };
    for _ in 0..headers {
        let key = take_nullable(body).flatten().ok_or(Flaw("has a bad header key length"))?;
        let value = take_nullable(body).ok_or(Flaw("has a bad header value length"))?;
        on_header(key, value);
    }
    if !body.is_empty() {
        return Err(Flaw("has bytes left over after its headers"));
    }
    Ok(Fields { timestamp, key, value })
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
fn take_nullable<'a>(body: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::take_i32(body)? {
        -1 => Some(None),
        length => take_bytes(body, length).map(Some),
    }
}

#[inline(always)]
fn take_bytes<'a>(input: &mut &'a [u8], length: i32) -> Option<&'a [u8]> {
    input.split_off(..usize::try_from(length).ok()?)
}
