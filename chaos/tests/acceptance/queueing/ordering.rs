use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use bailee_chaos::queue::{
    BACKOFF, DELIVERY_LIMIT, HEARTBEAT_INTERVAL, LOCK_DURATION, LONG_LOCK, ORDERING, Queue,
};
use bailee_chaos::record::{Delivery, Stored, delivered};
use bailee_chaos::scenario::{next_node, on_queue};
use bailee_chaos::stock::leaders;
use bailee_chaos::wire::batch::{keyed, now_ms, record, timed};
use bailee_chaos::wire::{Ack, Member};
use kafka_protocol::records::Record;

use super::workers::{Workers, assert_each_finished_once, members_on};
use super::{HOUR, after_each_outage, assert_waited, on_three_nodes};

#[track_caller]
fn on_ordered(partitions: i32, scenario: impl FnOnce(Queue) -> Result<()>) {
    on_queue(partitions, |queue| queue.set(ORDERING, "key").and_then(|()| scenario(queue)));
}

/// Appends a batch to partition 0 with a record for each letter, which is its key and its value.
fn produce(queue: &Queue, keys: &str) -> Result<Vec<Stored>> {
    queue.produce_records(0, keys.chars().map(String::from).map(|key| keyed(&key, &key)))
}

/// Takes all that the group can deliver now from partition 0, and keeps it. Returns the offsets.
///
/// A keyless marker overtakes no available record, so what has not come before it is blocked.
fn hold_all(queue: &Queue, member: &mut Member) -> Result<Vec<i64>> {
    let marker = delivered(&queue.produce(0, &["marker"])?, 1);
    let mut held = Vec::new();
    while !held.contains(&marker[0]) {
        held.extend(member.take()?);
    }
    member.acknowledge(&marker, Ack::Accept)?;
    held.sort();
    Ok(held.iter().filter(|held| **held != marker[0]).map(|held| held.record.offset).collect())
}

fn answer(member: &mut Member, record: &Stored, ack: Ack) -> Result<()> {
    member.acknowledge(&[Delivery { record: record.clone(), count: 1 }], ack)
}

#[test]
fn a_key_moves_on_when_its_record_is_accepted_or_dead_and_not_when_it_is_released() {
    on_ordered(1, |queue| {
        queue.set(DELIVERY_LIMIT, "2")?;
        let (stored, mut member) = (produce(&queue, "aabaab")?, queue.join()?);
        assert_eq!(hold_all(&queue, &mut member)?, [0, 2]);
        for (offset, ack, next) in
            [(0, Ack::Accept, 1), (1, Ack::Reject, 3), (3, Ack::Release, 3), (3, Ack::Release, 4)]
        {
            answer(&mut member, &stored[offset], ack)?;
            assert_eq!(hold_all(&queue, &mut member)?, [next], "after {ack:?} of {offset}");
        }
        Ok(())
    });
}

#[test]
fn keyless_records_and_other_partitions_are_unordered_but_an_empty_key_is_a_key() {
    on_ordered(2, |queue| {
        let batch =
            [keyed("a", "a"), record("x"), record("y"), keyed("", ""), keyed("", ""), keyed("a", "a")];
        let mut free = queue.produce_records(0, batch.clone())?[..4].to_vec();
        free.extend_from_slice(&queue.produce_records(1, batch)?[..4]);
        let mut member = queue.join()?;
        assert_eq!(member.hold(8)?, delivered(&free, 1));
        assert_eq!(member.poll()?, []);
        Ok(())
    });
}

#[test]
fn a_record_that_expires_or_loses_its_member_comes_again_before_its_successor() {
    on_ordered(1, |queue| {
        queue.connect()?.set_group(&queue.group, &[(LOCK_DURATION, "1000"), (HEARTBEAT_INTERVAL, "100")])?;
        let stored = produce(&queue, "aa")?;
        let mut slow = queue.join()?;
        assert_eq!(slow.take()?, delivered(&stored[..1], 1));
        queue.set(LOCK_DURATION, LONG_LOCK)?;

        let mut closing = queue.join()?;
        assert_eq!(closing.take()?, delivered(&stored[..1], 2));
        closing.close(&[])?;

        let mut doomed = queue.join()?;
        assert_eq!(doomed.take()?, delivered(&stored[..1], 3));
        doomed.heartbeat()?;
        drop(doomed);

        let (mut leaver, mut last) = (queue.join()?, queue.join()?);
        let held = leaver.take()?;
        assert_eq!(held, delivered(&stored[..1], 4));
        leaver.leave()?;
        assert_eq!(queue.drain(&mut last)?, []);
        leaver.acknowledge(&held, Ack::Accept)?;
        assert_eq!(last.take()?, delivered(&stored[1..], 1));
        Ok(())
    });
}

#[test]
fn a_record_that_is_delayed_or_backing_off_blocks_its_key() {
    on_ordered(1, |queue| {
        queue.set(BACKOFF, HOUR)?;
        let (mut member, start) = (queue.join()?, Instant::now());
        let later = Record { key: Some("a".into()), ..timed("later", now_ms() + 500) };
        let stored = queue.produce_records(0, [later, keyed("a", "now")])?;
        let held = member.take()?;
        assert_waited(start, 500);
        assert_eq!(held, delivered(&stored[..1], 1));

        member.acknowledge(&held, Ack::Release)?;
        assert_eq!(queue.drain(&mut member)?, []);
        queue.set(BACKOFF, "0")?;
        assert_eq!(member.accept(1)?, delivered(&stored[..1], 2));
        assert_eq!(member.take()?, delivered(&stored[1..], 1));
        Ok(())
    });
}

#[test]
fn switching_it_on_orders_the_backlog_and_switching_it_off_frees_it() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        let mut stored = produce(&queue, "aabbcc")?;
        member.hold(6)?;
        for (offset, ack) in [(2, Ack::Release), (3, Ack::Release), (4, Ack::Accept), (5, Ack::Release)] {
            answer(&mut member, &stored[offset], ack)?;
        }
        stored.extend(produce(&queue, "abcdd")?);

        queue.set(ORDERING, "key")?;
        assert_eq!(hold_all(&queue, &mut member)?, [2, 5, 9]);
        // Both records of `a` stay held, and its next waits for both.
        answer(&mut member, &stored[1], Ack::Accept)?;
        assert_eq!(queue.drain(&mut member)?, []);
        answer(&mut member, &stored[0], Ack::Accept)?;
        assert_eq!(hold_all(&queue, &mut member)?, [6]);

        queue.set(ORDERING, "none")?;
        assert_eq!(hold_all(&queue, &mut member)?, [3, 7, 8, 10]);
        Ok(())
    });
}

#[test]
fn deleting_a_keys_first_records_frees_the_next() {
    on_ordered(1, |queue| {
        produce(&queue, "aaaa")?;
        let mut member = queue.join()?;
        assert_eq!(hold_all(&queue, &mut member)?, [0]);
        queue.connect()?.delete_records(&queue.topic, 0, 2)?;
        assert_eq!(hold_all(&queue, &mut member)?, [2]);
        Ok(())
    });
}

#[test]
fn forty_thousand_records_behind_two_stuck_keys_stall_no_other_and_keep_their_order_through_outages() {
    on_three_nodes(1, |cluster, queue| {
        queue.set(ORDERING, "key")?;
        // Alternating keys make each record a range of its own, more than a node keeps in memory.
        let stuck = (0..4).map(|_| produce(&queue, &"ab".repeat(5000))).collect::<Result<Vec<_>>>()?.concat();
        let mut member = queue.join()?;
        assert_eq!(hold_all(&queue, &mut member)?, [0, 1]);

        let mut front = 0;
        let queue = after_each_outage(cluster, &queue, |queue| {
            member.connection = queue.connect()?;
            let others = produce(queue, "cdcd")?;
            assert_eq!(member.accept(others.len())?, delivered(&others, 1));
            answer(&mut member, &stuck[front], Ack::Accept)?;
            front += 2;
            assert_eq!(hold_all(queue, &mut member)?, [front as i64]);
            Ok(())
        })?;

        queue.set(ORDERING, "none")?;
        assert_eq!(member.accept(stuck.len() - 4)?, delivered(&[&stuck[3..4], &stuck[5..]].concat(), 1));
        Ok(())
    });
}

#[test]
fn competing_workers_keep_each_keys_order_while_the_partitions_leader_dies() {
    on_three_nodes(1, |cluster, queue| {
        queue.set(ORDERING, "key")?;
        let stored = produce(&queue, &"abacadaefghijklm".repeat(20))?;
        let victim = leaders(&queue)?[0];
        let survivors = [next_node(cluster, victim), next_node(cluster, next_node(cluster, victim))];
        let verdict = |held: &Delivery| match (held.record.offset % 7, held.count) {
            (0, 1) => Ack::Release,
            (1, _) => Ack::Reject,
            _ => Ack::Accept,
        };
        let turns = Workers::run(members_on(cluster, &queue, &survivors.repeat(3))?, verdict, |workers| {
            workers.await_finished(stored.len() / 4)?;
            cluster.kill(victim)?;
            workers.await_finished(stored.len())
        })?;

        assert_each_finished_once(&turns, &stored);
        let mut latest = BTreeMap::new();
        for turn in &turns {
            if let Some(before) = latest.insert(&turn.delivery.record.value, turn) {
                assert!(before.delivery < turn.delivery, "{turn:?} came after {before:?}");
                assert!(before.answered < turn.got, "{turn:?} overlaps {before:?}");
            }
        }
        Ok(())
    });
}
