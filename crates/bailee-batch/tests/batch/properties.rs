use std::ops::Range;

use bailee_batch::{validate, write_for_delivery};
use bytes::BytesMut;
use rand::prelude::*;

use crate::build::*;

fn random_grant(rng: &mut StdRng, records: u32) -> Vec<Range<u32>> {
    let longest = *[1, 4, records].choose(rng).unwrap();
    let mut wanted = Vec::new();
    let mut start = rng.random_range(0..records);
    while start < records {
        let end = records.min(start + rng.random_range(1..=longest));
        wanted.push(start..end);
        start = end + rng.random_range(0..records);
    }
    wanted
}

fn mutate(rng: &mut StdRng, batch: &mut Vec<u8>) {
    let at = rng.random_range(at::ATTRIBUTES..batch.len());
    match rng.random_range(0..6) {
        0 => batch[at] ^= 1 << rng.random_range(0..8),
        1 => batch[at] = *[0, 1, 0x7f, 0x80, 0xff].choose(rng).unwrap(),
        2 => batch.insert(at, rng.random()),
        3 if batch.len() > at::RECORDS => drop(batch.remove(at)),
        4 => batch.truncate(at.max(at::RECORDS)),
        _ => rng.fill(&mut batch[at..]),
    }
}

#[test]
fn a_consumer_gets_its_grant_or_the_whole_batch() {
    let rng = &mut StdRng::seed_from_u64(1);
    let (mut sliced, mut whole) = (0, 0);
    for compression in CODECS.repeat(4) {
        let count = rng.random_range(1..300);
        let records = records(count, rng.random_range(0..400));
        let batch = encode(&records, compression);
        for _ in 0..15 {
            let wanted = random_grant(rng, count);
            let sent = deliver(&batch, &wanted);
            if sent.len() < batch.len() {
                assert_eq!(decode(sent), as_delivered(&records, &wanted));
                sliced += 1;
            } else {
                assert_eq!(decode(sent), as_delivered(&records, &[0..count]));
                whole += 1;
            }
        }
    }
    assert!(sliced > 30 && whole > 30, "{sliced} sliced, {whole} whole");
}

#[test]
fn a_mutated_batch_is_refused_or_deliverable_and_readable() {
    let rng = &mut StdRng::seed_from_u64(2);
    let (mut accepted, mut refused) = (0, 0);
    for original in CODECS.map(|compression| encode(&records(30, 10), compression)) {
        for _ in 0..3000 {
            let mut batch = original.clone();
            for _ in 0..rng.random_range(1..3) {
                mutate(rng, &mut batch);
            }
            reseal(&mut batch);
            let mut out = BytesMut::new();
            if let Ok(summary) = validate(&batch, &LIMITS) {
                let wanted = random_grant(rng, summary.records);
                assert_eq!(write_for_delivery(&batch, 0, 0, &wanted, &mut out), Ok(()));
                assert_eq!(read(&batch).map(|records| records.len()), Ok(summary.records as usize));
                accepted += 1;
            } else {
                let sent = write_for_delivery(&batch, 0, 0, &random_grant(rng, 30), &mut out);
                assert_eq!(sent.is_err(), out.is_empty());
                refused += 1;
            }
        }
    }
    assert!(accepted > 300 && refused > 300, "{accepted} accepted, {refused} refused");
}

#[test]
fn random_bytes_are_refused() {
    let rng = &mut StdRng::seed_from_u64(3);
    let records = records(2, 0);
    for compression in CODECS.repeat(1000) {
        let mut noise = vec![0; rng.random_range(0..200)];
        rng.fill(&mut noise[..]);
        assert!(validate(&noise, &LIMITS).is_err());
        assert!(validate(&with_payload(&records, compression, &noise), &LIMITS).is_err());
    }
}
