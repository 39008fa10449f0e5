//! Every setting changes while records flow.

use bailee_chaos::queue::{BACKOFF, BACKOFF_MAX, DELAY, FAIR_GRANTS, ORDERING, PAUSED, RATE_LIMIT};
use bailee_chaos::record::Delivery;
use bailee_chaos::wire::Ack;
use bailee_chaos::wire::batch::{NewRecord, now_ms};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::workers::{Workers, assert_each_finished_once, members_on};
use super::{HOUR, SPREAD, on_three_nodes};

const SEED: u64 = 932;
const ROUNDS: usize = 10;

/// Each setting and its values. The first is the one under which the queue drains.
const SETTINGS: [(&str, &[&str]); 7] = [
    (BACKOFF, &["0", "5", "50"]),
    (BACKOFF_MAX, &["50", HOUR]),
    (DELAY, &["0", "0", "30", HOUR]),
    (ORDERING, &["none", "key"]),
    (PAUSED, &["false", "false", "true"]),
    (RATE_LIMIT, &["0", "500", "100000"]),
    (FAIR_GRANTS, &["true", "false"]),
];

fn some_record(random: &mut StdRng) -> NewRecord {
    NewRecord {
        key: random.random_bool(0.8).then(|| random.random_range(0..6).to_string()),
        value: random.random::<u64>().to_string(),
        deliver_at_ms: random.random_bool(0.2).then(|| now_ms() + random.random_range(0..300)),
    }
}

#[test]
fn nothing_is_lost_or_repeated() {
    on_three_nodes(SPREAD, |cluster, queue| {
        let (mut random, mut stored) = (StdRng::seed_from_u64(SEED), Vec::new());
        let verdict = |held: &Delivery| match (held.record.offset % 5, held.count) {
            (0, 1 | 2) | (1, 1) => Ack::Release,
            (1, _) => Ack::Reject,
            _ => Ack::Accept,
        };
        let turns = Workers::run(members_on(cluster, &queue, &[1, 2, 3, 1])?, verdict, |workers| {
            for (name, values) in SETTINGS.repeat(ROUNDS) {
                let records = Vec::from_iter((0..8).map(|_| (&some_record(&mut random)).into()));
                // One partition of each coordinator, so that each has a backlog to go over.
                stored.extend(queue.produce_records(8 * random.random_range(0..3), records)?);
                let node = cluster.node(random.random_range(1..=3)).address();
                queue.via(node).set(name, values.choose(&mut random).unwrap())?;
            }
            queue.connect()?.set_group(&queue.group, &SETTINGS.map(|(name, values)| (name, values[0])))?;
            workers.await_finished(stored.len())
        })?;

        assert_each_finished_once(&turns, &stored);
        assert_eq!(queue.remaining()?, []);
        for partition in 0..SPREAD {
            assert_eq!(queue.progress(partition)?.lag, 0, "partition {partition}");
        }
        Ok(())
    });
}
