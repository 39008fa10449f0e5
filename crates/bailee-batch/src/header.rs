//! The 61 bytes in front of a batch's records, and the checksum that they carry.

use bytes::{Buf, BufMut};

use crate::error::require;
use crate::{Compression, Error};

pub(crate) const NO_PRODUCER_ID: i64 = -1;
pub(crate) const HEADER_LEN: usize = 61;
/// The most that the signed length field can describe.
pub(crate) const MAX_PAYLOAD_LEN: usize = i32::MAX as usize - HEADER_LEN;

const MAGIC: u8 = 2;
const LENGTH_AT: usize = 8;
/// The length field counts the bytes from here on.
const LEADER_EPOCH_AT: usize = 12;
const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
/// The checksum covers the bytes from here on, so base offset and leader epoch change for free.
const ATTRIBUTES_AT: usize = 21;

const CODEC_MASK: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
const TRANSACTIONAL: u16 = 0x10;
const CONTROL: u16 = 0x20;

#[derive(Clone, Copy)]
pub(crate) struct Attributes(u16);

impl Attributes {
    pub fn compression(self) -> Result<Compression, Error> {
        Compression::from_id((self.0 & CODEC_MASK) as u8)
    }

    pub fn uncompressed(self) -> Self {
        Self(self.0 & !CODEC_MASK)
    }

    pub fn has_log_append_time(self) -> bool {
        self.0 & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(self) -> bool {
        self.0 & TRANSACTIONAL != 0
    }

    pub fn is_control(self) -> bool {
        self.0 & CONTROL != 0
    }
}

/// The fields in wire order, without the magic byte.
#[derive(Clone, Copy)]
pub(crate) struct BatchHeader {
    pub base_offset: i64,
    pub length: i32,
    pub leader_epoch: i32,
    pub crc: u32,
    pub attributes: Attributes,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub records: i32,
}

impl BatchHeader {
    /// The header, still to be sealed, of uncompressed records with one timestamp and no producer.
    pub fn plain(records: i32, timestamp: i64) -> Self {
        Self {
            base_offset: 0,
            length: 0,
            leader_epoch: -1,
            crc: 0,
            attributes: Attributes(0),
            last_offset_delta: records - 1,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id: NO_PRODUCER_ID,
            producer_epoch: -1,
            base_sequence: -1,
            records,
        }
    }

    /// Splits exactly one batch into its header and its possibly compressed records.
    pub fn split(batch: &[u8]) -> Result<(Self, &[u8]), Error> {
        check_framing(batch)?;
        let Some((fields, payload)) = batch.split_first_chunk::<HEADER_LEN>() else {
            return Err(Error::Corrupt(format!("{} bytes are too few for a batch header", batch.len())));
        };
        let (mut before_magic, mut after_magic) = (&fields[..MAGIC_AT], &fields[CRC_AT..]);
        let header = Self {
            base_offset: before_magic.get_i64(),
            length: before_magic.get_i32(),
            leader_epoch: before_magic.get_i32(),
            crc: after_magic.get_u32(),
            attributes: Attributes(after_magic.get_u16()),
            last_offset_delta: after_magic.get_i32(),
            base_timestamp: after_magic.get_i64(),
            max_timestamp: after_magic.get_i64(),
            producer_id: after_magic.get_i64(),
            producer_epoch: after_magic.get_i16(),
            base_sequence: after_magic.get_i32(),
            records: after_magic.get_i32(),
        };
        Ok((header, payload))
    }

    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_i32(self.length);
        out.put_i32(self.leader_epoch);
        out.put_u8(MAGIC);
        out.put_u32(self.crc);
        out.put_u16(self.attributes.0);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.records);
        bytes
    }

    /// Writes this header over the start of `batch`, with the length and checksum of the at most
    /// [`MAX_PAYLOAD_LEN`] bytes that follow it there.
    pub fn seal(mut self, batch: &mut [u8]) {
        self.length = (batch.len() - LEADER_EPOCH_AT) as i32;
        batch[..HEADER_LEN].copy_from_slice(&self.to_bytes());
        let crc = checksum(batch);
        batch[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
    }
}

/// Checks the length and the magic, which every format keeps in the same place.
///
/// As in Kafka, an impossible value is corruption, while a plausible length that is not that of
/// the input is the producer's mistake.
fn check_framing(batch: &[u8]) -> Result<(), Error> {
    const SHORTEST_OF_ANY_FORMAT: i32 = 14;

    let sent = batch.len();
    require!(sent > MAGIC_AT, "{sent} bytes do not hold a whole batch");
    let (length, magic) = ((&batch[LENGTH_AT..]).get_i32(), batch[MAGIC_AT]);
    if length < SHORTEST_OF_ANY_FORMAT {
        return Err(Error::Corrupt(format!("its length field is {length}")));
    }
    if magic > MAGIC {
        return Err(Error::Corrupt(format!("its magic byte is {magic}")));
    }
    let declared = LEADER_EPOCH_AT + length as usize;
    require!(declared <= sent, "it is cut short, at {sent} of {declared} bytes");
    if magic < MAGIC {
        return Err(Error::UnsupportedFormat(magic));
    }
    require!(
        declared == sent,
        "{} bytes follow it, but a request may hold only one batch per partition",
        sent - declared
    );
    Ok(())
}

/// The CRC-32C that the header of `batch` should carry.
pub(crate) fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(batch.get(ATTRIBUTES_AT..).unwrap_or_default())
}
