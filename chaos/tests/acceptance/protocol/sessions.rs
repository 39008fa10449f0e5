use std::thread;
use std::time::{Duration, Instant};

use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{Ack, assert_refused};
use kafka_protocol::ResponseError::{InvalidRequest, InvalidShareSessionEpoch, ShareSessionNotFound};

#[test]
fn a_session_that_was_never_opened_or_is_closed_is_not_found() {
    on_queue(1, |queue| {
        let mut closed = queue.join()?;
        closed.poll()?;
        closed.close(&[])?;
        for mut member in [queue.stranger()?, closed] {
            member.session_epoch = 2;
            assert_refused(member.poll(), ShareSessionNotFound);
            assert_refused(member.acknowledge(&[], Ack::Accept), ShareSessionNotFound);
        }
        Ok(())
    });
}

#[test]
fn fetches_and_acknowledgements_share_one_epoch_and_refuse_any_other() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        member.poll()?;
        member.acknowledge(&[], Ack::Accept)?;
        for wrong in [1, 3] {
            member.session_epoch = wrong;
            assert_refused(member.poll(), InvalidShareSessionEpoch);
            assert_refused(member.acknowledge(&[], Ack::Accept), InvalidShareSessionEpoch);
        }
        member.session_epoch = 2;
        member.poll().map(drop)
    });
}

#[test]
fn epoch_zero_carries_no_acknowledgements() {
    on_queue(1, |queue| {
        queue.fill(1)?;
        let mut member = queue.join()?;
        let held = member.take()?;
        member.session_epoch = 0;
        assert_refused(member.acknowledge(&held, Ack::Accept), InvalidShareSessionEpoch);
        assert_refused(member.fetch_acking(&held, Ack::Accept, Duration::ZERO), InvalidRequest);
        Ok(())
    });
}

#[test]
fn closing_applies_its_acknowledgements_and_releases_the_rest() {
    on_queue(1, |queue| {
        let stored = queue.fill(3)?;
        let mut member = queue.join()?;
        let held = member.take()?;
        member.close(&held[..1])?;
        assert_eq!(queue.remaining()?, delivered(&stored[1..], 2));
        Ok(())
    });
}

#[test]
fn a_restarted_session_is_offered_its_records_again_and_nobody_else_is() {
    on_queue(1, |queue| {
        let stored = queue.fill(1)?;
        let (mut holder, mut rival) = (queue.join()?, queue.join()?);
        holder.take()?;

        holder.session_epoch = 0;
        let (offered, snatched) = thread::scope(|scope| {
            let rival = scope.spawn(|| rival.fetch(Duration::from_secs(2)));
            thread::sleep(Duration::from_millis(300));
            (holder.take(), rival.join().unwrap())
        });
        assert_eq!(snatched?, []);
        let offered = offered?;
        assert_eq!(offered, delivered(&stored, 2));

        holder.close(&offered)?;
        assert_eq!(queue.drain(&mut rival)?, []);
        Ok(())
    });
}

#[test]
fn a_long_poll_wakes_when_a_record_is_produced() {
    const WAIT: Duration = Duration::from_secs(30);
    on_queue(3, |queue| {
        let mut member = queue.join()?;
        member.poll()?;
        let start = Instant::now();
        let (fetched, stored) = thread::scope(|scope| {
            let fetch = scope.spawn(|| member.fetch(WAIT));
            thread::sleep(Duration::from_millis(500));
            let stored = queue.produce(2, &["wake-up"]);
            (fetch.join().unwrap(), stored)
        });
        assert_eq!(fetched?, delivered(&stored?, 1));
        assert!(start.elapsed() < WAIT / 2, "the fetch slept on");
        Ok(())
    });
}

#[test]
fn an_idle_long_poll_returns_empty_after_its_wait() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        member.poll()?;
        let start = Instant::now();
        assert_eq!(member.fetch(Duration::from_secs(1))?, []);
        assert!((950..10_000).contains(&start.elapsed().as_millis()), "it took {:?}", start.elapsed());
        Ok(())
    });
}

#[test]
fn a_fetch_short_of_its_min_bytes_waits_and_then_delivers_what_there_is() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        member.poll()?;
        let stored = queue.fill(1)?;
        let request = member.fetch_request(&[], Ack::Accept, Duration::from_secs(1)).with_min_bytes(10_000);
        let start = Instant::now();
        assert_eq!(member.fetch_with(&request)?, delivered(&stored, 1));
        assert!(start.elapsed() >= Duration::from_millis(950), "it took {:?}", start.elapsed());
        Ok(())
    });
}

#[test]
fn a_fetch_ends_its_wait_once_it_has_its_min_bytes() {
    const WAIT: Duration = Duration::from_secs(30);
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        member.poll()?;
        let mut stored = queue.fill(1)?;
        let request = member.fetch_request(&[], Ack::Accept, WAIT).with_min_bytes(10_000);
        let start = Instant::now();
        let (fetched, large) = thread::scope(|scope| {
            let fetch = scope.spawn(|| member.fetch_with(&request));
            thread::sleep(Duration::from_millis(500));
            let large = queue.produce(0, &["x".repeat(10_000)]);
            (fetch.join().unwrap(), large)
        });
        stored.extend(large?);
        assert_eq!(fetched?, delivered(&stored, 1));
        assert!(start.elapsed() < WAIT / 2, "the fetch slept on");
        Ok(())
    });
}
