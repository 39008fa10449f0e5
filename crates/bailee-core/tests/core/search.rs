//! The index's binary searches, against a walk through every batch.

use bailee_core::ShareMachine;
use bailee_core::share::Retention;
use bailee_proto::probe::Wanted;
use bailee_proto::{Append, Done, Locate, OpenPartitions, PartitionId, Probe, TopicId, Trim, Trimmer};
use rand::Rng;
use rand::rngs::StdRng;

use crate::commands::append;
use crate::replica::Replica;
use crate::seeds::for_each_seed;

const PARTITION: PartitionId = PartitionId { topic: TopicId { high: 0, low: 1 }, index: 0 };

struct Batch {
    first: u64,
    appended_ms: u64,
    append: Append,
}

/// A partition whose timestamps are out of order, and the batches that remain after some were deleted.
fn trimmed_log(random: &mut StdRng) -> (Replica<ShareMachine>, u64, Vec<Batch>) {
    let (mut replica, mut batches) = (Replica::default(), Vec::new());
    replica.post(OpenPartitions { partitions: vec![PARTITION] });
    for nth in 0..random.random_range(1..40) {
        replica.now_ms += random.random_range(0..10);
        let max_timestamp = nth * 5 + random.random_range(0..60);
        let append = Append { max_timestamp, ..append(PARTITION, random.random_range(1..9)) };
        batches.push(Batch {
            first: replica.call(append).unwrap().first_offset,
            appended_ms: replica.now_ms,
            append,
        });
    }
    let start = random.random_range(0..=replica.machine().end_offset(PARTITION).unwrap());
    replica.call(Trim { partition: PARTITION, before: start, by: Trimmer::Operator.into() }).unwrap();
    batches.retain(|batch| batch.first + u64::from(batch.append.records) > start);
    (replica, start, batches)
}

#[test]
fn a_time_is_found_in_the_first_batch_that_reaches_it() {
    for_each_seed(200, |random| {
        let (replica, _, batches) = trimmed_log(random);
        let locate = |wanted| {
            let locate =
                Locate { probes: vec![Probe { partition: PARTITION, from: 0, wanted: Some(wanted) }] };
            let mut found = replica.machine().locate(&replica.rows, &locate).unwrap();
            found.slices.remove(0).batches.pop().map(|batch| batch.first_offset)
        };
        let first_of = |time| batches.iter().find(|it| it.append.max_timestamp >= time).map(|it| it.first);
        for time in (0..270).step_by(7) {
            assert_eq!(locate(Wanted::Timestamp(time)), first_of(time), "at {time}");
        }
        let newest = batches.iter().map(|it| it.append.max_timestamp).max();
        assert_eq!(locate(Wanted::Newest(Done {})), newest.and_then(first_of));
    });
}

#[test]
fn retention_takes_the_batches_that_are_too_old_or_not_needed_for_the_size() {
    for_each_seed(400, |random| {
        let (replica, start, batches) = trimmed_log(random);
        let (now_ms, age_ms, bytes) = (300, random.random_range(0..300), random.random_range(0..1000));
        let check = |retention, keeps: &dyn Fn(usize) -> bool| {
            let end = replica.machine().end_offset(PARTITION).unwrap();
            let expected = (0..batches.len()).find(|&nth| keeps(nth)).map_or(end, |nth| batches[nth].first);
            let due = replica.machine().due_trim(&replica.rows, PARTITION, retention, now_ms).unwrap();
            assert_eq!(due.map(|trim| trim.before), Some(expected).filter(|&it| it > start), "{retention:?}");
        };
        let none = Retention::default();
        check(Retention { default_ms: Some(age_ms), ..none }, &|nth| {
            batches[nth].appended_ms + age_ms >= now_ms
        });
        check(Retention { limit_ms: Some(age_ms), ..none }, &|nth| {
            batches[nth].append.max_timestamp as u64 + age_ms >= now_ms
        });
        check(Retention { limit_bytes: Some(bytes), ..none }, &|nth| {
            batches[nth + 1..].iter().map(|it| u64::from(it.append.bytes)).sum::<u64>() < bytes
        });
    });
}
