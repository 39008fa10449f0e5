use std::ops::ControlFlow;

use bailee_batch::{Compression, Error, read_records, validate};

use crate::build::*;

#[test]
fn every_field_is_read_under_every_codec() {
    let records = records(200, 100);
    for compression in CODECS {
        assert_eq!(read(&encode(&records, compression)), Ok(contents(&records)));
    }
}

#[test]
fn reading_stops_when_the_visitor_breaks() {
    let mut seen = Vec::new();
    let outcome = read_records(&encode(&records(9, 10), Compression::Zstd), |record| {
        seen.push(record.offset_delta);
        if record.offset_delta == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert_eq!((outcome, seen), (Ok(()), vec![0, 1, 2]));
}

#[test]
fn a_visitor_may_read_another_compressed_batch() {
    let (outer, inner) = (records(3, 10), records(5, 20));
    let mut values = Vec::new();
    let outcome = read_records(&encode(&outer, Compression::Zstd), |record| {
        assert_eq!(read(&encode(&inner, Compression::Zstd)), Ok(contents(&inner)));
        values.push(record.value.map(|value| value.to_vec().into()));
        ControlFlow::Continue(())
    });
    assert_eq!(outcome, Ok(()));
    assert_eq!(values, outer.into_iter().map(|record| record.value).collect::<Vec<_>>());
}

#[test]
fn a_header_key_that_is_not_utf8_is_stored_and_read_with_replacements() {
    let record = [20, 0, 0, 0, 1, 1, 2, 4, b'k', 0xff, 1];
    let batch = with_payload(&records(1, 0), Compression::None, &record);
    assert!(validate(&batch, &LIMITS).is_ok());
    assert_eq!(read(&batch).unwrap()[0].headers, [("k\u{fffd}".to_owned(), None)]);
}

#[test]
fn a_damaged_batch_is_an_error() {
    let batch = patched(&encode(&records(3, 10), Compression::None), at::COUNT, 4i32.to_be_bytes());
    assert!(matches!(read(&batch), Err(Error::Invalid(cause)) if cause.contains("record 3 is missing")));
}
