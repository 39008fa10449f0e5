//! Makes batches, good and bad, without the code under test.

use std::io::Write;
use std::ops::{ControlFlow, Range};

use bailee_batch::{Compression, Error, Limits, read_records, validate, write_for_delivery};
use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    self, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub const LIMITS: Limits = Limits { max_batch_bytes: 8 << 20, max_decompressed_bytes: 8 << 20 };
pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
pub const BASE_OFFSET: u64 = 5_000_000_000;
pub const LEADER_EPOCH: i32 = 7;

/// Where the header's fields start.
pub mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

/// An idempotent producer's records, with unordered timestamps, and keys and headers on some.
pub fn records(count: u32, value_len: usize) -> Vec<Record> {
    let rng = &mut StdRng::seed_from_u64(count.into());
    let text = |rng: &mut StdRng, len| -> Bytes { (0..len).map(|_| rng.random_range(b'a'..=b'p')).collect() };
    (0..count)
        .map(|delta| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id: 42,
            producer_epoch: 3,
            timestamp_type: TimestampType::Creation,
            offset: delta.into(),
            sequence: 100 + delta as i32,
            timestamp: 1_700_000_000_000 + rng.random_range(0..100_000),
            key: (delta % 2 == 1).then(|| text(rng, 8)),
            value: (delta % 11 != 10).then(|| text(rng, value_len)),
            headers: (0..delta % 3)
                .map(|n| (StrBytes::from(format!("h{n}")), (n == 0).then(|| text(rng, 4))))
                .collect(),
        })
        .collect()
}

pub fn encode(records: &[Record], compression: Compression) -> Vec<u8> {
    let compression = match compression {
        Compression::None => records::Compression::None,
        Compression::Gzip => records::Compression::Gzip,
        Compression::Snappy => records::Compression::Snappy,
        Compression::Lz4 => records::Compression::Lz4,
        Compression::Zstd => records::Compression::Zstd,
    };
    let mut batch = BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, records, &RecordEncodeOptions { version: 2, compression })
        .unwrap();
    batch.to_vec()
}

/// The records as they lie behind the header of an uncompressed batch.
pub fn plain(records: &[Record]) -> Vec<u8> {
    encode(records, Compression::None).split_off(at::RECORDS)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The header of `records` in front of any payload.
pub fn with_payload(records: &[Record], compression: Compression, payload: &[u8]) -> Vec<u8> {
    let mut batch = encode(records, Compression::None);
    batch.splice(at::RECORDS.., payload.iter().copied());
    patched(&batch, at::ATTRIBUTES, (compression as u16).to_be_bytes())
}

pub fn patched(batch: &[u8], at: usize, field: impl AsRef<[u8]>) -> Vec<u8> {
    let mut batch = batch.to_vec();
    batch[at..][..field.as_ref().len()].copy_from_slice(field.as_ref());
    reseal(&mut batch);
    batch
}

/// Puts the length and the CRC right, so that the checks behind them are reached.
pub fn reseal(batch: &mut [u8]) {
    let length = batch.len() as u32 - 12;
    batch[at::LENGTH..][..4].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c::crc32c(&batch[at::ATTRIBUTES..]);
    batch[at::CRC..][..4].copy_from_slice(&crc.to_be_bytes());
}

pub fn deliver(batch: &[u8], wanted: &[Range<u32>]) -> Bytes {
    let mut out = BytesMut::new();
    write_for_delivery(batch, BASE_OFFSET, LEADER_EPOCH, wanted, &mut out).unwrap();
    out.freeze()
}

pub fn decode(mut batch: Bytes) -> Vec<Record> {
    let records = RecordBatchDecoder::decode(&mut batch).unwrap().records;
    assert!(batch.is_empty());
    records
}

/// The `wanted` ones of `records`, as a consumer should see them.
pub fn as_delivered(records: &[Record], wanted: &[Range<u32>]) -> Vec<Record> {
    let deltas = wanted.iter().cloned().flatten();
    deltas
        .map(|delta| Record {
            offset: BASE_OFFSET as i64 + i64::from(delta),
            partition_leader_epoch: LEADER_EPOCH,
            ..records[delta as usize].clone()
        })
        .collect()
}

/// What a record says, in a form that both codecs can give.
#[derive(Debug, PartialEq)]
pub struct Content {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

pub fn contents(records: &[Record]) -> Vec<Content> {
    let content = |record: &Record| Content {
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key.clone(),
        value: record.value.clone(),
        headers: record.headers.iter().map(|(key, value)| (key.to_string(), value.clone())).collect(),
    };
    records.iter().map(content).collect()
}

pub fn read(batch: &[u8]) -> Result<Vec<Content>, Error> {
    let owned = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
    let mut contents = Vec::new();
    read_records(batch, |record| {
        contents.push(Content {
            offset: record.offset_delta.into(),
            timestamp: record.timestamp,
            key: owned(record.key),
            value: owned(record.value),
            headers: record.headers.iter().map(|header| (header.key.into(), owned(header.value))).collect(),
        });
        ControlFlow::Continue(())
    })?;
    Ok(contents)
}

#[track_caller]
pub fn assert_invalid(batch: &[u8], cause: &str) {
    match validate(batch, &LIMITS) {
        Err(Error::Invalid(message)) if message.contains(cause) => {}
        other => panic!("expected an invalid batch because of {cause:?}, got {other:?}"),
    }
}
