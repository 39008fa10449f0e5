use bailee_batch::{Compression, Error, Limits, Summary, validate};

use crate::build::*;

fn three_records() -> Vec<u8> {
    encode(&records(3, 20), Compression::None)
}

#[test]
fn a_good_batch_is_summarised_under_every_codec() {
    let records = records(1000, 100);
    for compression in CODECS {
        let batch = encode(&records, compression);
        let summary = Summary {
            latest_due_ms: None,
            records: 1000,
            max_timestamp: records.iter().map(|record| record.timestamp).max().unwrap(),
            producer_id: 42,
            producer_epoch: 3,
            base_sequence: 100,
            transactional: false,
            compression,
        };
        assert_eq!(validate(&batch, &LIMITS), Ok(summary));
    }
}

#[test]
fn the_max_timestamp_comes_from_the_records() {
    let batch = three_records();
    let lying = patched(&batch, at::MAX_TIMESTAMP, (-1i64).to_be_bytes());
    assert_eq!(validate(&lying, &LIMITS).unwrap(), validate(&batch, &LIMITS).unwrap());
}

#[test]
fn epoch_and_sequence_are_ignored_without_a_producer_id() {
    let batch = patched(&three_records(), at::PRODUCER_ID, (-1i64).to_be_bytes());
    let summary = validate(&batch, &LIMITS).unwrap();
    assert_eq!((summary.producer_epoch, summary.base_sequence), (-1, -1));
}

#[test]
fn a_transactional_batch_needs_a_producer_id() {
    let batch = patched(&three_records(), at::ATTRIBUTES, [0, 0x10]);
    assert!(validate(&batch, &LIMITS).unwrap().transactional);
    assert_invalid(&patched(&batch, at::PRODUCER_ID, [0xff; 8]), "no producer id");
}

#[test]
fn damage_on_the_way_is_corruption() {
    let batch = three_records();
    let mut flipped = batch.clone();
    flipped[at::RECORDS + 9] ^= 1;
    let mut negative_length = batch.clone();
    negative_length[at::LENGTH] = 0xff;
    let mut half_a_header = batch[..40].to_vec();
    reseal(&mut half_a_header);
    for damaged in [flipped, negative_length, half_a_header, patched(&batch, at::MAGIC, [3])] {
        assert!(matches!(validate(&damaged, &LIMITS), Err(Error::Corrupt(_))));
    }
}

#[test]
fn anything_but_one_whole_batch_is_invalid() {
    let batch = three_records();
    for len in 0..batch.len() {
        assert_invalid(&batch[..len], "bytes");
    }
    assert_invalid(&batch.repeat(2), "only one batch");
}

#[test]
fn old_formats_and_unknown_codecs_are_unsupported() {
    let old = patched(&three_records(), at::MAGIC, [1]);
    assert_eq!(validate(&old, &LIMITS), Err(Error::UnsupportedFormat(1)));
    let unknown = patched(&three_records(), at::ATTRIBUTES, [0, 5]);
    assert_eq!(validate(&unknown, &LIMITS), Err(Error::UnsupportedCompression(5)));
}

#[test]
fn the_batch_limit_is_exact() {
    let batch = three_records();
    let within = |max_batch_bytes| validate(&batch, &Limits { max_batch_bytes, ..LIMITS });
    let limit = batch.len() - 1;
    assert!(within(limit + 1).is_ok());
    assert_eq!(within(limit), Err(Error::TooLarge { limit, decompressed: false }));
}

#[test]
fn senseless_header_fields_are_named() {
    let cases: [(usize, &[u8], &str); 10] = [
        (at::BASE_OFFSET, &9i64.to_be_bytes(), "base offset is 9"),
        (at::ATTRIBUTES, &[0, 0x20], "control"),
        (at::ATTRIBUTES, &[0, 0x08], "log append time"),
        (at::LAST_OFFSET_DELTA, &3i32.to_be_bytes(), "disagrees"),
        (at::BASE_TIMESTAMP, &i64::MAX.to_be_bytes(), "bad timestamp"),
        (at::PRODUCER_ID, &(-2i64).to_be_bytes(), "producer id is -2"),
        (at::PRODUCER_EPOCH, &[0xff; 2], "epoch is -1"),
        (at::BASE_SEQUENCE, &[0xff; 4], "sequence is -1"),
        (at::COUNT, &[0; 4], "count is 0"),
        (at::COUNT, &i32::MIN.to_be_bytes(), "count is -"),
    ];
    for (at, field, cause) in cases {
        assert_invalid(&patched(&three_records(), at, field), cause);
    }
}

#[test]
fn the_count_must_match_the_records_under_every_codec() {
    for compression in CODECS {
        let batch = encode(&records(3, 20), compression);
        let claiming = |count: i32| {
            let batch = patched(&batch, at::COUNT, count.to_be_bytes());
            patched(&batch, at::LAST_OFFSET_DELTA, (count - 1).to_be_bytes())
        };
        assert_invalid(&claiming(2), "follow the 2 records");
        assert_invalid(&claiming(i32::MAX), "record 3 is missing");
    }
}

#[test]
fn each_flaw_in_a_record_is_named() {
    // Length, attributes, timestamp, offset, key, value, headers. In zigzag, 1 is -1 and 2 is 1.
    let batch = |record: &[u8]| with_payload(&records(1, 0), Compression::None, record);
    assert!(validate(&batch(&[12, 0, 0, 0, 1, 1, 0]), &LIMITS).is_ok());
    let cases: [(&[u8], &str); 11] = [
        (&[0], "is empty"),
        (&[1], "does not fit"),
        (&[14, 0, 0, 0, 1, 1, 0], "does not fit"),
        (&[12, 0, 0, 2, 1, 1, 0], "offset delta"),
        (&[12, 0, 0, 0, 3, 1, 0], "bad key length"),
        (&[12, 0, 0, 0, 1, 4, 0], "bad value length"),
        (&[12, 0, 0, 0, 1, 1, 1], "bad header count"),
        (&[16, 0, 0, 0, 1, 1, 0xc2, 0x9a, 0x0c], "bad header count"),
        (&[16, 0, 0, 0, 1, 1, 2, 1, 1], "bad header key length"),
        (&[16, 0, 0, 0, 1, 1, 2, 0, 2], "bad header value length"),
        (&[14, 0, 0, 0, 1, 1, 0, 0], "left over"),
    ];
    for (record, cause) in cases {
        assert_invalid(&batch(record), cause);
    }
}
