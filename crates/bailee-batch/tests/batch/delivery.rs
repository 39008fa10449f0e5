use std::ops::Range;

use bailee_batch::{Compression, write_for_delivery};
use bytes::{Buf, BytesMut};

use crate::build::*;

#[track_caller]
fn assert_sent_whole(batch: &[u8], wanted: &[Range<u32>]) {
    assert!(deliver(batch, wanted)[at::MAGIC..] == batch[at::MAGIC..]);
}

#[test]
fn a_large_grant_gets_the_stored_bytes_with_their_offsets() {
    let records = records(500, 100);
    for compression in CODECS {
        let batch = encode(&records, compression);
        assert_sent_whole(&batch, &[10..500]);
        assert_eq!(decode(deliver(&batch, &[10..500])), as_delivered(&records, &[0..500]));
    }
}

#[test]
fn a_small_grant_gets_only_its_records() {
    let records = records(500, 100);
    for compression in CODECS {
        let batch = encode(&records, compression);
        for wanted in [&[0..1][..], &[499..500], &[3..5, 5..6, 400..410]] {
            let slice = deliver(&batch, wanted);
            assert_eq!((&slice[at::ATTRIBUTES..]).get_i16(), Compression::None as i16);
            assert_eq!(decode(slice), as_delivered(&records, wanted));
        }
    }
}

#[test]
fn the_header_of_a_slice_describes_the_slice() {
    let records = records(500, 100);
    let slice = deliver(&encode(&records, Compression::None), &[7..9, 20..21]);
    let newest = [7, 8, 20].map(|delta| records[delta].timestamp).into_iter().max();
    assert_eq!((&slice[at::COUNT..]).get_i32(), 3);
    assert_eq!((&slice[at::LAST_OFFSET_DELTA..]).get_i32(), 20);
    assert_eq!(Some((&slice[at::MAX_TIMESTAMP..]).get_i64()), newest);
}

#[test]
fn a_small_batch_is_not_worth_cutting() {
    for compression in CODECS {
        assert_sent_whole(&encode(&records(16, 4), compression), &[1..2]);
    }
}

#[test]
fn a_slice_larger_than_its_compressed_batch_is_not_sent() {
    let mut records = records(500, 100);
    records[7].value = Some(vec![0; 500_000].into());
    assert_sent_whole(&encode(&records, Compression::Zstd), &[7..8]);
}

#[test]
fn a_batch_that_inflates_to_megabytes_is_left_to_the_consumer() {
    let mut records = records(500, 100);
    records[7].value = Some(vec![0; 3 << 20].into());
    assert_sent_whole(&encode(&records, Compression::Zstd), &[0..1]);
}

#[test]
fn no_grant_makes_a_response_outgrow_the_stored_batch() {
    let mut records = records(500, 100);
    records[7].value = Some(vec![0; 1 << 20].into());
    for compression in CODECS {
        let batch = encode(&records, compression);
        for wanted in [&[0..1][..], &[7..8], &[0..1, 7..8], &[0..31], &[0..500]] {
            let mut out = BytesMut::with_capacity(batch.len());
            write_for_delivery(&batch, BASE_OFFSET, LEADER_EPOCH, wanted, &mut out).unwrap();
            assert_eq!(out.capacity(), batch.len(), "{wanted:?} under {compression:?}");
        }
    }
}

#[test]
fn batches_are_appended_to_what_is_there() {
    let batch = encode(&records(50, 100), Compression::None);
    let mut out = BytesMut::new();
    for wanted in [0..50, 4..5] {
        write_for_delivery(&batch, BASE_OFFSET, LEADER_EPOCH, &[wanted], &mut out).unwrap();
    }
    assert_eq!(out, [deliver(&batch, &[0..50]), deliver(&batch, &[4..5])].concat());
}

#[test]
fn a_senseless_request_writes_nothing() {
    let batch = encode(&records(50, 100), Compression::None);
    let mut out = BytesMut::from("before");
    for wanted in [&[][..], &[3..3], &[49..51], &[4..8, 7..9], &[8..9, 1..2]] {
        assert!(write_for_delivery(&batch, 0, 0, wanted, &mut out).is_err());
    }
    assert!(write_for_delivery(&batch, i64::MAX as u64, 0, &[0..1], &mut out).is_err());
    assert_eq!(out, "before");
}
