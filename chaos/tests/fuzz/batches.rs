//! Record batches in every codec, sound or with one fault behind a correct checksum.

use std::io::Write;

use anyhow::Result;
use bailee_chaos::wire::batch::{
    self, ATTRIBUTES, LAST_OFFSET_DELTA, RECORD_COUNT, RECORDS, Sequence, overwritten, resealed,
};
use bytes::Bytes;
use flate2::write::GzEncoder;
use integer_encoding::VarInt;
use kafka_protocol::records::Compression::{self, Gzip, Lz4, Snappy, Zstd};
use rand::prelude::*;

use crate::damage::{change_bytes, change_number, noise, other_number};

/// The widths of the header's fields, from the base offset to the record count.
const HEADER_WIDTHS: [usize; 13] = [8, 4, 4, 1, 4, 2, 4, 8, 8, 8, 2, 4, 4];

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    HeaderField,
    /// Count and last offset delta agree with each other, but not with the records.
    Count,
    RecordField,
    RecordBytes,
    CompressedBytes,
    /// The only one that leaves the length and the checksum as they were.
    Unsealed,
}

enum Part {
    Varint(i64),
    Bytes(Vec<u8>),
}

pub fn sound(random: &mut StdRng, sequence: Option<Sequence>) -> Result<Bytes> {
    let template = match sequence {
        Some(sequence) => batch::sequenced(sequence, &[""]),
        None => batch::plain(&[""]),
    };
    build(random, &template, None)
}

/// A batch of the same producer as `template`.
pub fn faulty(random: &mut StdRng, template: &[u8]) -> Result<Bytes> {
    use Fault::*;
    let faults =
        [HeaderField, HeaderField, Count, RecordField, RecordField, RecordBytes, CompressedBytes, Unsealed];
    let fault = faults.choose(random).copied();
    build(random, template, fault)
}

fn build(random: &mut StdRng, template: &[u8], fault: Option<Fault>) -> Result<Bytes> {
    // The largest is enough for the node to cut a slice out of it.
    let mut count: i32 = *[1, 1, 2, 3, 8, 100].choose(random).unwrap();
    let flawed = (fault == Some(Fault::RecordField)).then(|| random.random_range(0..count));
    let mut records: Vec<u8> =
        (0..count).flat_map(|delta| record(random, delta, flawed == Some(delta))).collect();
    if fault == Some(Fault::RecordBytes) {
        change_bytes(random, &mut records);
    }
    let codec = *[Compression::None, Compression::None, Gzip, Snappy, Lz4, Zstd].choose(random).unwrap();
    let mut payload = compress(random, codec, &records)?;
    match fault {
        Some(Fault::CompressedBytes) => change_bytes(random, &mut payload),
        Some(Fault::Count) => count = other_number(random, count.into(), 4) as i32,
        _ => {}
    }

    let header = overwritten(&template[..RECORDS], ATTRIBUTES, &(codec as i16).to_be_bytes());
    let header = overwritten(&header, LAST_OFFSET_DELTA, &count.wrapping_sub(1).to_be_bytes());
    let header = overwritten(&header, RECORD_COUNT, &count.to_be_bytes());
    let mut batch = resealed(&[&header, &payload[..]].concat()).to_vec();
    match fault {
        Some(Fault::HeaderField) => {
            let field = random.random_range(0..HEADER_WIDTHS.len());
            let start = HEADER_WIDTHS[..field].iter().sum();
            change_number(random, &mut batch[start..][..HEADER_WIDTHS[field]]);
            // Sealing would undo a change to the length or the checksum.
            if start >= ATTRIBUTES {
                return Ok(resealed(&batch));
            }
        }
        Some(Fault::Unsealed) => change_bytes(random, &mut batch),
        _ => {}
    }
    Ok(batch.into())
}

fn record(random: &mut StdRng, offset_delta: i32, flawed: bool) -> Vec<u8> {
    let (attributes, timestamp_delta) = (Part::Bytes(vec![0]), Part::Varint(random.random_range(-9..9)));
    let mut parts = vec![attributes, timestamp_delta, Part::Varint(offset_delta.into())];
    push_nullable(random, &mut parts, 8);
    push_nullable(random, &mut parts, 200);
    let headers = random.random_range(0..3);
    parts.push(Part::Varint(headers));
    for _ in 0..headers {
        parts.extend([Part::Varint(3), Part::Bytes(b"key".into())]);
        push_nullable(random, &mut parts, 8);
    }
    if flawed {
        let width = *[4, 8].choose(random).unwrap();
        match parts.choose_mut(random).unwrap() {
            Part::Varint(number) => *number = other_number(random, *number, width),
            Part::Bytes(bytes) => change_bytes(random, bytes),
        }
    }
    let encode = |part| match part {
        Part::Varint(number) => number.encode_var_vec(),
        Part::Bytes(bytes) => bytes,
    };
    let body: Vec<u8> = parts.into_iter().flat_map(encode).collect();
    [(body.len() as i64).encode_var_vec(), body].concat()
}

fn push_nullable(random: &mut StdRng, parts: &mut Vec<Part>, max_length: usize) {
    if random.random_ratio(1, 4) {
        return parts.push(Part::Varint(-1));
    }
    // Repeated, so that the codecs find matches.
    let bytes = noise(random, max_length / 2).repeat(2);
    parts.extend([Part::Varint(bytes.len() as i64), Part::Bytes(bytes)]);
}

fn compress(random: &mut StdRng, codec: Compression, records: &[u8]) -> Result<Vec<u8>> {
    Ok(match codec {
        Compression::None => records.to_vec(),
        Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(records)?;
            encoder.finish()?
        }
        Snappy => {
            let block = snap::raw::Encoder::new().compress_vec(records)?;
            let as_java =
                [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), &block];
            if random.random() { as_java.concat() } else { block }
        }
        Lz4 => {
            let mut encoder = lz4::EncoderBuilder::new()
                .block_mode(lz4::BlockMode::Independent)
                .block_checksum(lz4::liblz4::BlockChecksum::NoBlockChecksum)
                .checksum(lz4::ContentChecksum::NoChecksum)
                .build(Vec::new())?;
            encoder.write_all(records)?;
            let (frame, finished) = encoder.finish();
            finished.map(|()| frame)?
        }
        Zstd => zstd::encode_all(records, 1)?,
    })
}
