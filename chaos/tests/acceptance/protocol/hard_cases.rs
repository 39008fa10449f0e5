//! Cases that broke other brokers. `locks` has the frozen worker that acknowledges too late.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::{HEARTBEAT_INTERVAL, LOCK_CAP, Queue};
use bailee_chaos::record::{Delivery, Stored, delivered, records};
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wait::until;
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::{Ack, AcquireMode, assert_refused};
use kafka_protocol::ResponseError::UnknownTopicId;

/// A fetch that should return at once may wait this long, and must take less than half.
const WAIT: Duration = Duration::from_secs(30);

/// Runs a worker that dies whenever it is given `poison`, and replaces it, until no record is
/// unfinished. Returns the poison's delivery counts, and the records that were accepted.
fn work_through_crashes(queue: &Queue, poison: &Stored) -> Result<(Vec<i16>, Vec<Stored>)> {
    // So that a dead worker is soon known to be gone.
    queue.set(HEARTBEAT_INTERVAL, "100")?;
    let (mut counts, mut accepted) = (Vec::new(), Vec::<Delivery>::new());
    let mut worker = queue.join()?;
    until("the end of the lag", || {
        let held = worker.poll()?;
        if let Some(fatal) = held.iter().find(|delivery| delivery.record == *poison) {
            counts.push(fatal.count);
            worker = queue.join()?;
        } else {
            worker.acknowledge(&held, Ack::Accept)?;
            accepted.extend(held);
        }
        Ok((queue.progress(0)?.lag == 0).then_some(()))
    })?;
    assert_eq!(queue.drain(&mut worker)?, []);
    accepted.sort();
    Ok((counts, records(&accepted)))
}

#[test]
fn a_record_that_kills_every_worker_is_delivered_five_times_and_never_again() {
    on_queue(1, |queue| {
        let poison = queue.fill(1)?.remove(0);
        assert_eq!(work_through_crashes(&queue, &poison)?, (vec![1, 2, 3, 4, 5], Vec::new()));
        Ok(())
    });
}

#[test]
fn of_a_batch_of_500_only_the_record_that_crashes_its_worker_dies() {
    on_queue(1, |queue| {
        let mut innocent = queue.fill(500)?;
        let poison = innocent.remove(317);
        assert_eq!(work_through_crashes(&queue, &poison)?, (vec![1, 2, 3, 4, 5], innocent));
        Ok(())
    });
}

#[test]
fn closing_returns_only_that_members_share_of_an_interleaved_batch() {
    on_queue(1, |queue| {
        let stored = queue.fill(6)?;
        let (mut members, mut held) = ([queue.join()?, queue.join()?], [Vec::new(), Vec::new()]);
        for turn in (0..stored.len()).map(|offset| offset % 2) {
            (members[turn].mode, members[turn].max_records) = (AcquireMode::RecordLimit, 1);
            held[turn].extend(members[turn].take()?);
        }
        assert_eq!(Vec::from_iter(held[0].iter().map(|delivery| delivery.record.offset)), [0, 2, 4]);

        members[0].close(&[])?;
        assert_eq!(queue.remaining()?, delivered(&records(&held[0]), 2));
        members[1].acknowledge(&held[1], Ack::Accept)
    });
}

#[test]
fn records_deleted_while_held_can_be_acknowledged_with_their_neighbours() {
    on_queue(1, |queue| {
        let stored = queue.fill(20)?;
        let mut member = queue.join()?;
        let held = member.hold(20)?;
        assert_eq!(queue.connect()?.delete_records(&queue.topic, 0, 10)?, 10);

        member.acknowledge(&held[..15], Ack::Accept)?;
        member.acknowledge(&held[15..], Ack::Release)?;
        assert_eq!(member.take()?, delivered(&stored[15..], 2));
        assert_eq!(queue.progress(0)?, Progress { start: 15, lag: 5 });
        Ok(())
    });
}

#[test]
fn acknowledgements_that_ride_on_a_long_fetch_open_a_full_window_to_it() {
    on_queue(1, |queue| {
        queue.set(LOCK_CAP, "100")?;
        let batches = [queue.fill(100)?, queue.fill(100)?];
        let mut member = queue.join()?;
        member.max_records = 100;
        let held = member.take()?;
        assert_eq!(held, delivered(&batches[0], 1));
        assert_eq!(member.poll()?, [], "the window is not full");

        let start = Instant::now();
        assert_eq!(member.fetch_acking(&held, Ack::Accept, WAIT)?, delivered(&batches[1], 1));
        assert!(start.elapsed() < WAIT / 2, "the fetch slept on");
        Ok(())
    });
}

#[test]
fn a_record_larger_than_the_byte_limit_is_delivered_and_so_are_later_ones() {
    on_queue(1, |queue| {
        let batches = [queue.produce(0, &["x".repeat(500_000)])?, queue.fill(1)?];
        let mut member = queue.join()?;
        for batch in batches {
            let request = member.fetch_request(&[], Ack::Accept, WAIT).with_max_bytes(1024);
            assert_eq!(member.fetch_with(&request)?, delivered(&batch, 1));
        }
        Ok(())
    });
}

#[test]
fn deleting_a_topic_fails_its_members_promptly_and_its_successor_inherits_nothing() {
    on_queue(1, |queue| {
        queue.fill(4)?;
        let (mut holder, mut waiter) = (queue.join()?, queue.join()?);
        let held = holder.hold(4)?;
        holder.acknowledge(&held[..1], Ack::Accept)?;
        holder.acknowledge(&held[1..2], Ack::Reject)?;
        assert_eq!(waiter.poll()?, []);

        let start = Instant::now();
        let (fetched, deleted) = thread::scope(|scope| {
            let fetch = scope.spawn(|| waiter.fetch(WAIT));
            thread::sleep(Duration::from_millis(300));
            let deleted = queue.connect().and_then(|mut admin| admin.delete_topic(&queue.topic.name));
            (fetch.join().unwrap(), deleted)
        });
        deleted?;
        assert_refused(fetched, UnknownTopicId);
        assert!(start.elapsed() < WAIT / 2, "the fetch slept on");

        let topic = queue.connect()?.create_topic(&queue.topic.name, 1)?;
        assert_ne!(topic.id, queue.topic.id);
        let successor = Queue { topic, ..queue };
        let stored = successor.fill(4)?;
        assert_eq!(stored[0].offset, 0);
        assert_refused(holder.acknowledge(&held[2..], Ack::Accept), UnknownTopicId);
        assert_eq!(successor.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}
