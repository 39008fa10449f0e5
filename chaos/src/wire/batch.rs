//! Record batches, sound and forged.

use bytes::Bytes;
use kafka_protocol::records::{
    Compression, NO_PARTITION_LEADER_EPOCH, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::text;

/// The header that holds a record back until a time.
pub const DELIVER_AT: &str = "bailee-deliver-at";

// Where the fields of a batch's header begin.
pub const LENGTH: usize = 8;
pub const MAGIC: usize = 16;
pub const CRC: usize = 17;
pub const ATTRIBUTES: usize = 21;
pub const LAST_OFFSET_DELTA: usize = 23;
pub const RECORD_COUNT: usize = 57;
pub const RECORDS: usize = 61;

/// The place of a batch in an idempotent producer's stream.
#[derive(Clone, Copy, Debug)]
pub struct Sequence {
    pub producer: i64,
    pub epoch: i16,
    pub first: i32,
}

impl Sequence {
    const NONE: Self = Self { producer: -1, epoch: -1, first: -1 };

    pub fn at(self, first: i32) -> Self {
        Self { first, ..self }
    }
}

/// A record with what decides when a group gets it.
#[derive(Clone, Debug, Default)]
pub struct NewRecord {
    pub key: Option<String>,
    pub value: String,
    pub deliver_at_ms: Option<u64>,
}

impl From<&NewRecord> for Record {
    fn from(new: &NewRecord) -> Self {
        let record = match new.deliver_at_ms {
            Some(time) => timed(&new.value, time),
            None => record(&new.value),
        };
        Self { key: new.key.clone().map(Bytes::from), ..record }
    }
}

/// An uncompressed batch from a producer that is not idempotent.
pub fn plain(values: &[impl AsRef<str>]) -> Bytes {
    sequenced(Sequence::NONE, values)
}

/// [`plain`], with `timestamp` in milliseconds on every record.
pub fn stamped(timestamp: i64, values: &[impl AsRef<str>]) -> Bytes {
    of(values.iter().map(|value| Record { timestamp, ..record(value.as_ref()) }))
}

/// An uncompressed batch from an idempotent producer.
pub fn sequenced(sequence: Sequence, values: &[impl AsRef<str>]) -> Bytes {
    encode(sequence, values.iter().map(|value| record(value.as_ref())))
}

/// Like [`plain`], for records with keys, headers or timestamps of their own.
pub fn of(records: impl IntoIterator<Item = impl Into<Record>>) -> Bytes {
    encode(Sequence::NONE, records.into_iter().map(Into::into))
}

/// The wall clock, as timestamps and [`DELIVER_AT`] count it.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A record with only a value, stamped now.
pub fn record(value: &str) -> Record {
    Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
        producer_id: Sequence::NONE.producer,
        producer_epoch: Sequence::NONE.epoch,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: Sequence::NONE.first,
        timestamp: now_ms() as i64,
        key: None,
        value: Some(Bytes::copy_from_slice(value.as_bytes())),
        headers: Default::default(),
    }
}

/// A record stamped `age_ms` ago.
pub fn aged(value: &str, age_ms: i64) -> Record {
    let record = record(value);
    Record { timestamp: record.timestamp - age_ms, ..record }
}

pub fn keyed(key: &str, value: &str) -> Record {
    Record { key: Some(Bytes::copy_from_slice(key.as_bytes())), ..record(value) }
}

/// A record whose [`DELIVER_AT`] header says `time`, which need not be a number.
pub fn timed(value: &str, time: impl ToString) -> Record {
    let mut record = record(value);
    record.headers.insert(text(DELIVER_AT), Some(time.to_string().into()));
    record
}

fn encode(sequence: Sequence, records: impl IntoIterator<Item = Record>) -> Bytes {
    let numbered = |(delta, record): (i32, Record)| Record {
        producer_id: sequence.producer,
        producer_epoch: sequence.epoch,
        offset: delta.into(),
        sequence: sequence.first + delta,
        ..record
    };
    let records: Vec<_> = (0..).zip(records).map(numbered).collect();
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    let mut batch = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, &records, &options).expect("these records are valid");
    batch.freeze()
}

/// A copy of `batch` with `field` written at `position`, and nothing else changed.
pub fn overwritten(batch: &[u8], position: usize, field: &[u8]) -> Bytes {
    [&batch[..position], field, &batch[position + field.len()..]].concat().into()
}

/// Makes the length and the checksum fit, so that only a broker that looks inside finds the fault.
pub fn resealed(batch: &[u8]) -> Bytes {
    let length = (batch.len() - LENGTH - 4) as i32;
    let crc = crc32c::crc32c(&batch[ATTRIBUTES..]);
    overwritten(&overwritten(batch, LENGTH, &length.to_be_bytes()), CRC, &crc.to_be_bytes())
}

/// A sealed batch that claims `count` records, whatever `records` holds.
pub fn forged(codec: Compression, count: i32, records: &[u8]) -> Bytes {
    let header = overwritten(&plain(&[""])[..RECORDS], ATTRIBUTES, &(codec as i16).to_be_bytes());
    let header = overwritten(&header, LAST_OFFSET_DELTA, &(count - 1).to_be_bytes());
    let header = overwritten(&header, RECORD_COUNT, &count.to_be_bytes());
    resealed(&[&header, records].concat())
}
