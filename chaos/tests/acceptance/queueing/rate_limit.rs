use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::{Queue, RATE_LIMIT};
use bailee_chaos::record::{Delivery, delivered};
use bailee_chaos::scenario::{next_node, on_queue, start_all};
use bailee_chaos::wire::{Ack, Member};

use super::workers::{Workers, assert_each_finished_once, members_on};
use super::{SPREAD, await_leaders, on_three_nodes};

const RATE: u32 = 200;
/// How far deliveries may run ahead of the rate: the burst, and a slice that has just begun.
const LEAD: Duration = Duration::from_millis(70);

/// Once `members` wait for work and `prepare` has run, gives them `count` records in each partition.
/// Asserts that the deliveries, retries included, never ran ahead of [`RATE`].
fn assert_limited(
    queue: &Queue,
    members: Vec<Member>,
    count: usize,
    prepare: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let verdict = |held: &Delivery| match (held.record.offset % 4, held.count) {
        (0, 1) => Ack::Release,
        _ => Ack::Accept,
    };
    let (mut start, mut stored) = (Instant::now(), Vec::new());
    let turns = Workers::run(members, verdict, |workers| {
        // Idle time must not be saved up.
        sleep(3 * LEAD);
        prepare()?;
        start = Instant::now();
        stored = queue.fill(count)?;
        workers.await_finished(stored.len())
    })?;
    assert_each_finished_once(&turns, &stored);
    for (turn, number) in turns.iter().zip(1..) {
        let after = turn.got - start;
        assert!(after + LEAD >= Duration::from_secs(number) / RATE, "delivery {number} came after {after:?}");
    }
    Ok(())
}

#[test]
fn one_limit_covers_all_coordinators_and_nodes_and_the_fetches_that_already_wait() {
    on_three_nodes(SPREAD, |cluster, queue| {
        let members = members_on(cluster, &queue, &[1, 2, 3, 1, 2, 3])?;
        assert_limited(&queue, members, 12, || queue.set(RATE_LIMIT, &RATE.to_string()))
    });
}

#[test]
fn it_cuts_a_lone_members_batch() {
    on_queue(1, |queue| {
        queue.set(RATE_LIMIT, &RATE.to_string())?;
        assert_limited(&queue, vec![queue.join()?], 100, || Ok(()))
    });
}

#[test]
fn it_binds_no_other_group_and_ends_when_it_is_lifted() {
    on_queue(1, |queue| {
        // At this rate, the records would outlast the test's patience.
        queue.set(RATE_LIMIT, "1")?;
        let (stored, mut member) = (queue.fill(200)?, queue.join()?);
        assert_eq!(member.accept(1)?, delivered(&stored[..1], 1));
        assert_eq!(queue.read_back()?, stored);

        queue.set(RATE_LIMIT, "0")?;
        assert_eq!(queue.drain(&mut member)?, delivered(&stored[1..], 1));
        Ok(())
    });
}

#[test]
fn it_holds_after_the_death_of_each_node_and_of_all() {
    on_three_nodes(SPREAD, |cluster, queue| {
        queue.set(RATE_LIMIT, &RATE.to_string())?;
        // One of them leads the group coordinator, which hands out the turns.
        for victim in cluster.ids() {
            let survivors = [next_node(cluster, victim), next_node(cluster, next_node(cluster, victim))];
            let queue = queue.via(cluster.node(survivors[0]).address());
            cluster.kill(victim)?;
            await_leaders(&queue)?;
            assert_limited(&queue, members_on(cluster, &queue, &survivors)?, 4, || Ok(()))?;
            start_all(cluster)?;
        }

        cluster.ids().into_iter().try_for_each(|id| cluster.kill(id))?;
        start_all(cluster)?;
        await_leaders(&queue)?;
        assert_limited(&queue, members_on(cluster, &queue, &[1, 2, 3])?, 4, || Ok(()))
    });
}
