use bailee_batch::{Builder, Compression, Header, Summary, validate};

use crate::build::*;

const TIMESTAMP: i64 = 1_800_000_000_000;

#[test]
fn a_built_batch_is_valid_and_holds_what_was_pushed() {
    // Enough records, and long enough, for varints of several bytes.
    let mut records = records(200, 9000);
    records[0].key = Some("".into());
    let mut builder = Builder::new(TIMESTAMP);
    for record in &mut records {
        record.timestamp = TIMESTAMP;
        let headers: Vec<_> =
            record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        assert!(builder.try_push(record.key.as_deref(), record.value.as_deref(), &headers, usize::MAX));
    }
    assert_eq!(builder.records(), 200);
    let batch = builder.finish();
    let summary = Summary {
        latest_due_ms: None,
        records: 200,
        max_timestamp: TIMESTAMP,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        transactional: false,
        compression: Compression::None,
    };
    assert_eq!(validate(&batch, &LIMITS), Ok(summary));
    assert_eq!(contents(&decode(batch)), contents(&records));
}

#[test]
fn the_size_limit_is_exact_and_a_refusal_leaves_no_trace() {
    let push = |builder: &mut Builder, max_bytes| builder.try_push(None, Some(&[7; 100]), &[], max_bytes);
    let mut unlimited = Builder::new(TIMESTAMP);
    assert!(push(&mut unlimited, usize::MAX) && push(&mut unlimited, usize::MAX));
    let expected = unlimited.finish();

    let mut builder = Builder::new(TIMESTAMP);
    assert!(!push(&mut builder, 0));
    assert!(push(&mut builder, expected.len() - 1));
    assert!(!push(&mut builder, expected.len() - 1));
    assert!(push(&mut builder, expected.len()));
    assert_eq!(builder.finish(), expected);
}

#[test]
fn repeated_header_keys_keep_their_order() {
    let headers = [Some(&b"1"[..]), None].map(|value| Header { key: "k", value });
    let mut builder = Builder::new(TIMESTAMP);
    assert!(builder.try_push(None, None, &headers, usize::MAX));
    assert_eq!(
        read(&builder.finish()).unwrap()[0].headers,
        [("k".to_owned(), Some("1".into())), ("k".to_owned(), None)]
    );
}

#[test]
fn more_headers_than_validation_allows_never_fit() {
    let headers = vec![Header { key: "", value: None }; 100_001];
    let mut builder = Builder::new(TIMESTAMP);
    assert!(!builder.try_push(None, None, &headers, usize::MAX));
    assert!(builder.try_push(None, None, &headers[1..], usize::MAX));
    assert!(validate(&builder.finish(), &LIMITS).is_ok());
}
