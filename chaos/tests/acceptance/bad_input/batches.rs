use std::io::Write;

use anyhow::{Context, Result};
use bailee_chaos::queue::Queue;
use bailee_chaos::wire::batch::{
    self, LAST_OFFSET_DELTA, LENGTH, MAGIC, RECORDS, forged, overwritten, resealed,
};
use bytes::Bytes;
use flate2::write::GzEncoder;
use integer_encoding::VarInt;
use kafka_protocol::ResponseError::{
    self, CorruptMessage, InvalidRecord, MessageTooLarge, UnsupportedForMessageFormat,
};
use kafka_protocol::records::Compression;

use super::{impatient_connection, survives};

/// Kafka itself answers some faults with one of these and some with the other.
const MALFORMED: &[ResponseError] = &[CorruptMessage, InvalidRecord];
const BOMB: &[ResponseError] = &[CorruptMessage, InvalidRecord, MessageTooLarge];

fn assert_batch_refused(queue: &Queue, what: &str, batch: Bytes, codes: &[ResponseError]) -> Result<()> {
    let outcome = impatient_connection(queue)?.produce(&queue.topic, 0, batch);
    let code =
        outcome.err().with_context(|| format!("{what} was stored"))?.downcast().context(what.to_owned())?;
    assert!(codes.contains(&code), "{what} got {code:?}");
    Ok(())
}

fn sound() -> Bytes {
    batch::plain(&["one", "two", "three"])
}

#[test]
fn a_wrong_checksum_is_a_corrupt_message() {
    survives(|queue| {
        let flipped = overwritten(&sound(), sound().len() - 2, b"?");
        assert_batch_refused(queue, "a changed value", flipped, &[CorruptMessage])
    });
}

#[test]
fn a_record_count_that_disagrees_with_its_batch_is_refused() {
    survives(|queue| {
        for count in [-1, 0, 2, 4, i32::MAX] {
            let batch = forged(Compression::None, count, &sound()[RECORDS..]);
            assert_batch_refused(queue, &format!("three records counted as {count}"), batch, MALFORMED)?;
        }
        let wide = resealed(&overwritten(&sound(), LAST_OFFSET_DELTA, &1000_i32.to_be_bytes()));
        assert_batch_refused(queue, "three records over a thousand offsets", wide, MALFORMED)
    });
}

#[test]
fn a_malformed_batch_is_refused() {
    survives(|queue| {
        for (what, batch) in [
            ("no bytes", Bytes::new()),
            ("half a header", sound().slice(..30)),
            ("a cut record", resealed(&sound()[..sound().len() - 3])),
            ("a length beyond its bytes", overwritten(&sound(), LENGTH, &i32::MAX.to_be_bytes())),
            ("plain records called zstd", forged(Compression::Zstd, 3, &sound()[RECORDS..])),
        ] {
            assert_batch_refused(queue, what, batch, MALFORMED)?;
        }
        let future = overwritten(&sound(), MAGIC, &[3]);
        assert_batch_refused(
            queue,
            "format 3",
            future,
            &[CorruptMessage, InvalidRecord, UnsupportedForMessageFormat],
        )
    });
}

#[test]
fn a_batch_above_the_size_limit_is_too_large() {
    survives(|queue| {
        assert_batch_refused(queue, "2 MiB", batch::plain(&["x".repeat(2 << 20)]), &[MessageTooLarge])
    });
}

#[test]
fn a_batch_that_decompresses_to_gigabytes_is_refused() {
    survives(|queue| {
        let zstd = |bytes: &[u8]| Ok(zstd::encode_all(bytes, 1)?);
        assert_batch_refused(
            queue,
            "8 GiB of zstd",
            bomb(Compression::Zstd, 64, zeros(64, 128, zstd)?),
            BOMB,
        )?;
        // Joined members would be refused whatever their size.
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&zeros(1, 40, |bytes| Ok(bytes.to_vec()))?)?;
        assert_batch_refused(queue, "40 MiB of gzip", bomb(Compression::Gzip, 1, gzip.finish()?), BOMB)?;
        let claim = [u32::MAX.encode_var_vec(), vec![0; 100]].concat();
        assert_batch_refused(queue, "snappy that claims 4 GiB", bomb(Compression::Snappy, 1, claim), BOMB)
    });
}

fn bomb(codec: Compression, count: i32, records: Vec<u8>) -> Bytes {
    assert!(records.len() < 1 << 20, "{} bytes would be refused unopened", records.len());
    forged(codec, count, &records)
}

/// `count` well-formed records, so that only their size is wrong.
///
/// zstd allows frames to be joined, so one mebibyte is compressed once and repeated.
fn zeros(count: i32, mebibytes: usize, compress: impl Fn(&[u8]) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let value = compress(&vec![0; 1 << 20])?.repeat(mebibytes);
    let value_length = (mebibytes << 20) as i32;
    let mut records = Vec::new();
    for delta in 0..count {
        // Attributes, timestamp delta, offset delta, a null key and the value's length.
        let fields = [0, 0, delta, -1, value_length].map(VarInt::encode_var_vec).concat();
        let no_headers = [0];
        let length = (fields.len() + no_headers.len()) as i32 + value_length;
        records.extend(compress(&[length.encode_var_vec(), fields].concat())?);
        records.extend(&value);
        records.extend(compress(&no_headers)?);
    }
    Ok(records)
}
