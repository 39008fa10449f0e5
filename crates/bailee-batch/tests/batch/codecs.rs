use std::io::Write;

use bailee_batch::Compression::{self, Gzip, Lz4, Snappy, Zstd};
use bailee_batch::{Error, Limits, validate};
use flate2::GzBuilder;
use flate2::write::GzEncoder;
use lz4::liblz4::BlockChecksum::{BlockChecksumEnabled, NoBlockChecksum};
use lz4::{BlockMode, BlockSize, ContentChecksum, EncoderBuilder};

use crate::build::*;

/// A batch of some 350 KB, several blocks in any codec, with its records passed through `pack`.
fn packed(compression: Compression, pack: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let records = records(300, 1200);
    with_payload(&records, compression, &pack(&plain(&records)))
}

#[track_caller]
fn assert_accepted(compression: Compression, pack: impl FnOnce(&[u8]) -> Vec<u8>) {
    let summary = validate(&packed(compression, pack), &LIMITS);
    assert_eq!(summary.map(|summary| summary.records), Ok(300));
}

fn raw_snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

fn xerial(version: u8, bytes: &[u8]) -> Vec<u8> {
    let mut stream = [b"\x82SNAPPY\0", &[0, 0, 0, version, 0, 0, 0, 1][..]].concat();
    for block in bytes.chunks(32 << 10).map(raw_snappy) {
        stream.extend((block.len() as u32).to_be_bytes());
        stream.extend(block);
    }
    stream
}

/// The options of Java and librdkafka.
fn lz4_options() -> EncoderBuilder {
    let mut options = EncoderBuilder::new();
    options
        .block_mode(BlockMode::Independent)
        .block_checksum(NoBlockChecksum)
        .checksum(ContentChecksum::NoChecksum);
    options
}

fn lz4_frame(options: &EncoderBuilder, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = options.build(Vec::new()).unwrap();
    encoder.write_all(bytes).unwrap();
    let (frame, finished) = encoder.finish();
    finished.unwrap();
    frame
}

/// A frame without a content size, as from Java.
fn streamed_zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::stream::encode_all(bytes, 1).unwrap()
}

#[test]
fn gzip_is_read_with_flushes_and_with_a_member_inside_a_value() {
    assert_accepted(Gzip, |bytes| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        for chunk in bytes.chunks(32 << 10) {
            encoder.write_all(chunk).and_then(|()| encoder.flush()).unwrap();
        }
        encoder.finish().unwrap()
    });

    let mut records = records(1, 0);
    records[0].value = Some(gzip(b"packed by the application").into());
    let mut stored = GzEncoder::new(Vec::new(), flate2::Compression::none());
    stored.write_all(&plain(&records)).unwrap();
    let batch = with_payload(&records, Gzip, &stored.finish().unwrap());
    assert!(validate(&batch, &LIMITS).is_ok());
    assert_eq!(deliver(&batch, &[0..1])[at::MAGIC..], batch[at::MAGIC..]);
}

#[test]
fn gzip_that_some_client_cannot_read_is_refused() {
    for split in [0, 99] {
        let two_members = |bytes: &[u8]| [gzip(&bytes[..split]), gzip(&bytes[split..])].concat();
        assert_invalid(&packed(Gzip, two_members), "bytes follow the first member");
    }
    assert_invalid(&packed(Gzip, |bytes| [gzip(bytes), gzip(&[])].concat()), "bytes follow");
    let header = GzBuilder::new;
    for header in [header().filename("name"), header().comment("comment"), header().extra([0; 4])] {
        let flagged = |bytes: &[u8]| {
            let mut encoder = header.write(Vec::new(), flate2::Compression::fast());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        };
        assert_invalid(&packed(Gzip, flagged), "header has flags");
    }
}

#[test]
fn snappy_is_read_raw_and_in_xerial_chunks() {
    assert_accepted(Snappy, raw_snappy);
    assert_accepted(Snappy, |bytes| xerial(1, bytes));
    assert_invalid(&packed(Snappy, |bytes| xerial(0, bytes)), "xerial version");
}

#[test]
fn a_snappy_block_is_not_trusted_about_its_size() {
    assert_invalid(&packed(Snappy, |_| vec![0x80, 0x80, 0x80, 0x01, 0]), "claims more");
}

#[test]
fn lz4_is_read_with_every_optional_field() {
    assert_accepted(Lz4, |bytes| {
        let mut options = lz4_options();
        options
            .block_size(BlockSize::Max4MB)
            .block_checksum(BlockChecksumEnabled)
            .checksum(ContentChecksum::ChecksumEnabled)
            .content_size(bytes.len() as u64);
        lz4_frame(&options, bytes)
    });
}

#[test]
fn an_lz4_block_may_inflate_to_megabytes() {
    let mut records = records(1, 0);
    records[0].value = Some(vec![0; 3 << 20].into());
    let frame = lz4_frame(lz4_options().block_size(BlockSize::Max4MB), &plain(&records));
    assert!(validate(&with_payload(&records, Lz4, &frame), &LIMITS).is_ok());
}

#[test]
fn lz4_that_some_client_cannot_read_is_refused() {
    let frame = |bytes: &[u8]| lz4_frame(&lz4_options(), bytes);
    let linked = |bytes: &[u8]| lz4_frame(lz4_options().block_mode(BlockMode::Linked), bytes);
    let two_frames = |bytes: &[u8]| [frame(&bytes[..99]), frame(&bytes[99..])].concat();
    let empty_block = |bytes: &[u8]| {
        let frame = frame(bytes);
        [&frame[..7], &[0, 0, 0, 0x80], &frame[7..]].concat()
    };
    let wrong_checksum = |bytes: &[u8]| {
        let mut frame = lz4_frame(lz4_options().checksum(ContentChecksum::ChecksumEnabled), bytes);
        *frame.last_mut().unwrap() ^= 1;
        frame
    };
    assert_accepted(Lz4, frame);
    assert_invalid(&packed(Lz4, linked), "independent blocks");
    assert_invalid(&packed(Lz4, two_frames), "bytes follow");
    assert_invalid(&packed(Lz4, empty_block), "block is empty");
    assert_invalid(&packed(Lz4, wrong_checksum), "checksum is wrong");
}

#[test]
fn an_lz4_match_must_point_back_into_its_block() {
    // One record, whose value is a literal `x`, a match of 8 bytes, and 12 more literals.
    let with_match_offset = |offset: u8| {
        let block = [&[0x74, 54, 0, 0, 0, 1, 42, b'x', offset, 0, 0xd0][..], &[b'y'; 12], &[0]].concat();
        let descriptor = &lz4_frame(&lz4_options(), &[])[..7];
        let frame = [descriptor, &(block.len() as u32).to_le_bytes(), &block, &[0; 4]].concat();
        with_payload(&records(1, 0), Lz4, &frame)
    };
    assert_eq!(read(&with_match_offset(1)).unwrap()[0].value.as_deref(), Some(&b"xxxxxxxxxyyyyyyyyyyyy"[..]));
    assert_invalid(&with_match_offset(0), "a match has offset 0");
    assert_invalid(&with_match_offset(8), "does not decompress");
}

#[test]
fn zstd_is_read_sized_streamed_and_in_several_frames() {
    let sized = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).unwrap();
    assert_accepted(Zstd, sized);
    assert_accepted(Zstd, streamed_zstd);
    assert_accepted(Zstd, |bytes| [sized(&bytes[..99]), streamed_zstd(&bytes[99..])].concat());
}

#[test]
fn a_zstd_window_may_reach_128_mib() {
    let with_window = |log: u8| {
        move |bytes: &[u8]| {
            let mut frame = streamed_zstd(bytes);
            frame[5] = (log - 10) << 3;
            frame
        }
    };
    assert_accepted(Zstd, with_window(27));
    assert_invalid(&packed(Zstd, with_window(28)), "window");
}

#[test]
fn a_stream_must_end_where_its_batch_does() {
    let records = records(5, 40);
    for compression in [Gzip, Snappy, Lz4, Zstd] {
        let batch = encode(&records, compression);
        let payload = &batch[at::RECORDS..];
        for len in 0..payload.len() {
            assert_invalid(&with_payload(&records, compression, &payload[..len]), "");
        }
        let padded = [payload, &[0]].concat();
        assert_invalid(&with_payload(&records, compression, &padded), "malformed");
        assert!(validate(&batch, &LIMITS).is_ok(), "a failure spoils no later batch");
    }
}

#[test]
fn the_decompression_limit_is_exact() {
    let records = records(100, 100);
    let limit = plain(&records).len() - 1;
    for compression in [Gzip, Snappy, Lz4, Zstd] {
        let batch = encode(&records, compression);
        let within = |max_decompressed_bytes| validate(&batch, &Limits { max_decompressed_bytes, ..LIMITS });
        assert!(within(limit + 1).is_ok());
        assert_eq!(within(limit), Err(Error::TooLarge { limit, decompressed: true }));
    }
}

#[test]
fn a_batch_that_inflates_to_a_gigabyte_is_too_large() {
    let mebibyte = vec![0; 1 << 20];
    let lz4 = lz4_frame(&lz4_options(), &mebibyte);
    let (descriptor, blocks) = lz4[..lz4.len() - 4].split_at(7);
    // After a flush, deflate's blocks end on a byte and so can be repeated.
    let mut deflated = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(&mebibyte).and_then(|()| deflated.flush()).unwrap();
    let (gzip_header, deflated) = deflated.get_ref().split_at(10);
    let bombs = [
        (Gzip, [gzip_header, &deflated.repeat(1024)].concat()),
        (Snappy, vec![0x80, 0x80, 0x80, 0x80, 0x04, 0]),
        (Lz4, [descriptor, &blocks.repeat(1024), &[0; 4]].concat()),
        (Zstd, streamed_zstd(&mebibyte).repeat(1024)),
    ];
    let limit = 2 << 20;
    let limits = Limits { max_batch_bytes: usize::MAX, max_decompressed_bytes: limit };
    for (compression, payload) in bombs {
        let batch = with_payload(&records(1, 0), compression, &payload);
        assert_eq!(validate(&batch, &limits), Err(Error::TooLarge { limit, decompressed: true }));
    }
}
