//! Backoff, delays, order by key, pauses, redrives and [`receipts`], held against an [`oracle`] with a value for
//! each record: none is granted before it may be, and none is kept back once it must be on offer.

mod oracle;
mod queue;
mod receipts;

use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_proto::{Ack, Budget, ClearCopies, GroupRules, SettleDead, Trimmer};
use prost::Message;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use self::oracle::{Record, State};
use self::queue::{EVERYTHING, Queue, WINDOW};
use crate::seeds::for_each_seed;

const DEFAULTS: GroupRules = DEFAULT_POLICY.defaults;
const SHELF_TAG: u8 = 27;
const WEEK_MS: u64 = 7 * 24 * 3600 * 1000;

#[test]
fn small_queues_agree_with_the_oracle() {
    for_each_seed(200, |random| run(random, 150, 12));
}

#[test]
fn queues_that_spill_to_rows_agree_with_the_oracle() {
    for_each_seed(4, |random| run(random, 60, 6000));
}

#[test]
fn records_due_next_week_are_rows_and_block_nothing() {
    let mut queue = Queue::new(DEFAULTS);
    (0..20).for_each(|batch| queue.append((0..1000).map(|at| (0, WEEK_MS + at * 20 + batch))));
    queue.append([(0, 0)]);
    assert_eq!(queue.acquire_all(), [20_000]);
    assert!(window_bytes(&mut queue) < 30_000);
    queue.acknowledge([(20_000, Ack::Accept)]);
    queue.wait(WEEK_MS + 20 - queue.replica.now_ms);
    assert_eq!(queue.acquire_all().len(), 21);
}

#[test]
fn records_behind_a_stuck_key_are_rows_and_block_nothing() {
    let mut queue = Queue::new(GroupRules { ordered: true, ..DEFAULTS });
    (0..100).for_each(|_| queue.append((0..1000).map(|at| (1 + at % 2, 0))));
    queue.append([(3, 0)]);
    assert_eq!(queue.acquire_all(), [0, 1, 100_000]);
    assert!(window_bytes(&mut queue) < 600_000);
    queue.acknowledge([(1, Ack::Accept)]);
    assert_eq!(queue.acquire_all(), [3]);
}

#[test]
fn lines_stay_in_memory_while_there_is_work_whatever_the_size_of_batches() {
    for records in [1000, 2000, 3900, 9000] {
        let mut queue = Queue::new(GroupRules { ordered: true, ..DEFAULTS });
        (0..30_000 / records).for_each(|_| queue.append((0..records).map(|at| (1 + at % 500, 0))));
        queue.admit_all();
        assert!(queue.replica.rows.rows.keys().all(|key| key[0] != SHELF_TAG), "batches of {records}");
    }
}

#[test]
fn more_waiting_keys_than_fit_in_memory_keep_their_lines() {
    const KEYS: u64 = 30_000;
    let mut queue = Queue::new(GroupRules { ordered: true, ..DEFAULTS });
    let due_ms = queue.replica.now_ms + 1000;
    for due_ms in [due_ms, 0] {
        (0..KEYS / 1000).for_each(|batch| queue.append((1..=1000).map(|at| (batch * 1000 + at, due_ms))));
    }
    assert_eq!(queue.acquire_all(), []);
    queue.replica.restart();
    drain(queue);
}

#[test]
fn a_trim_drops_waiting_records_in_steps_and_stops_no_other_key() {
    let mut queue = Queue::new(GroupRules { ordered: true, ..DEFAULTS });
    (0..30).for_each(|_| queue.append((0..1000).map(|at| (1 + at % 2, 0))));
    assert_eq!(queue.acquire_all(), [0, 1]);
    queue.trim(30_000, Trimmer::RetentionLimit);
    assert_eq!(queue.acquire(EVERYTHING), [8194, 8195], "with no admission first");
    drain(queue);
}

#[test]
fn a_redriven_record_keeps_its_batch_until_it_is_finished() {
    let mut queue = Queue::new(DEFAULTS);
    queue.append([(0, 0), (0, 0)]);
    queue.acquire_all();
    queue.acknowledge([(0, Ack::Reject), (1, Ack::Reject)]);
    queue.trim(2, Trimmer::RetentionLimit);
    queue.settle_dead(0..1, true);
    queue.settle_dead(1..2, false);
    queue.trim(2, Trimmer::RetentionLimit);
    assert_eq!(queue.acquire_all(), [0]);
    queue.acknowledge([(0, Ack::Accept)]);
    assert!(!queue.is_stored(0));
}

#[test]
fn a_discard_stops_at_a_dead_letter_that_has_yet_to_be_copied() {
    let mut queue = Queue::new(GroupRules { copies_dead: true, ..DEFAULTS });
    queue.append([(0, 0); 3]);
    queue.acquire_all();
    for offset in 0..3 {
        queue.acknowledge([(offset, Ack::Reject)]);
        queue.wait(1);
    }
    let mut discard_after = |copies| {
        queue.replica.call(ClearCopies { group: WINDOW.group, before: copies }).unwrap();
        let discard = SettleDead { window: WINDOW, offsets: (0..3).into(), redrive: false };
        queue.replica.call(discard).map(|settled| (settled.records, settled.resume_at)).unwrap()
    };
    assert_eq!([0, 2, 3].map(&mut discard_after), [(0, Some(0)), (2, Some(2)), (1, None)]);
}

#[test]
fn a_rate_limit_refuses_a_fetch_without_permits() {
    let mut queue = Queue::new(GroupRules { rate_limit: 10, ..DEFAULTS });
    queue.append([(0, 0); 5]);
    assert_eq!(queue.acquire(Budget { records: 2, exact: true, metered: true, ..EVERYTHING }), [0, 1]);
    assert_eq!(queue.acquire(EVERYTHING), []);
}

fn window_bytes(queue: &mut Queue) -> usize {
    queue.replica.restart();
    queue.replica.saved_window(WINDOW).unwrap().encoded_len()
}

fn run(random: &mut StdRng, steps: usize, most_records: u64) {
    let mut queue = Queue::new(rules(random, most_records));
    let keys = *[2, 5, most_records * 10].choose(random).unwrap();
    let mut late = None;
    for _ in 0..steps {
        let (now_ms, end) = (queue.replica.now_ms, queue.oracle.records.len() as u64);
        let (a, b) = (random.random_range(0..=end), random.random_range(0..=end));
        match random.random_range(0..52) {
            0..7 => {
                let (records, timed) = (random.random_range(1..=most_records), random.random_range(0..3) * 2);
                let record = |_| {
                    let due_ms =
                        random.random_ratio(timed, 4).then(|| now_ms + random.random_range(0..900) - 100);
                    (random.random_range(0..=keys), due_ms.unwrap_or(0))
                };
                queue.append((0..records).map(record).collect::<Vec<_>>());
            }
            // An admission is applied some time after it was made, and perhaps twice.
            7..10 => late = queue.next_admit().or(late),
            10..13 => late.iter().for_each(|admit| assert!(queue.replica.call(admit.clone()).is_ok())),
            13..16 => {
                let records = random.random_range(1..=most_records as u32);
                queue.acquire(Budget { records, exact: random.random(), ..EVERYTHING });
            }
            16..21 => drop(queue.acquire_all()),
            21..28 => {
                let verdicts = [Ack::Accept, Ack::Accept, Ack::Release, Ack::Release, Ack::Reject];
                let ack =
                    |offset| random.random_bool(0.8).then(|| (offset, *verdicts.choose(random).unwrap()));
                queue.acknowledge(queue.held().into_iter().filter_map(ack).collect::<Vec<_>>());
            }
            28..32 => queue.wait(random.random_range(1..300)),
            32..34 => {
                let (old, new) = (queue.oracle.rules, rules(random, most_records));
                queue.set_rules(new);
                // The oracle cannot tell when a review would otherwise reach each retry.
                if new.backoff_ms < old.backoff_ms || new.backoff_max_ms < old.backoff_max_ms {
                    queue.admit_all();
                }
            }
            34..36 => queue.settle_dead(a.min(b)..a.max(b), random.random_bool(0.8)),
            36 => queue.trim(a.min(b), Trimmer::try_from(random.random_range(0..3)).unwrap()),
            37 if a < end => queue.accept_unheld(a),
            40..50 => queue.judge(random),
            50 => queue.recall(random),
            51 if random.random() => queue.purge(a),
            _ => queue.replica.restart(),
        }
        queue.check_progress();
    }
    drain(queue);
}

/// In the end every record can be finished, and nothing of it is left.
fn drain(mut queue: Queue) {
    let end = queue.oracle.records.len() as u64;
    // Thousands of records of two keys would take a round each.
    let ordered = queue.oracle.rules.ordered && end < 1000;
    queue.set_rules(GroupRules { ordered, ..DEFAULTS });
    queue.settle_dead(0..end, true);
    while queue.oracle.count(Record::is_unfinished) > 0 {
        queue.acquire_all();
        queue.acknowledge(queue.held().into_iter().map(|offset| (offset, Ack::Accept)));
        queue.wait(100);
    }
    assert_eq!(queue.oracle.count(|record| record.state == State::Gone), end);
    queue.trim(end, Trimmer::DefaultRetention);
    assert_eq!((0..end).find(|&offset| queue.is_stored(offset)), None);
    assert!(queue.replica.rows.rows.keys().all(|key| key[0] != SHELF_TAG));
}

fn rules(random: &mut StdRng, most_records: u64) -> GroupRules {
    GroupRules {
        lock_ms: 500,
        // With a limit of 2 there is no poison isolation, which takes a round for each record.
        delivery_limit: if most_records > 100 { 2 } else { random.random_range(2..=5) },
        max_locks: most_records as u32 / *[1, 4].choose(random).unwrap(),
        backoff_ms: *[0, 40, 200].choose(random).unwrap(),
        backoff_max_ms: *[100, 1000].choose(random).unwrap(),
        delay_ms: *[0, 0, 150, 400].choose(random).unwrap(),
        ordered: random.random_bool(0.6),
        paused: random.random_bool(0.1),
        ..DEFAULTS
    }
}
