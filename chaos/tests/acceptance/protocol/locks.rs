use std::time::{Duration, Instant};

use bailee_chaos::queue::{LOCK_CAP, LOCK_DURATION, LONG_LOCK};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{Ack, assert_refused};
use kafka_protocol::ResponseError::InvalidRecordState;

#[test]
fn an_expired_lock_passes_to_another_member_and_the_late_accept_is_refused() {
    on_queue(1, |queue| {
        queue.set(LOCK_DURATION, "1000")?;
        let stored = queue.fill(1)?;
        let (mut slow, mut rival) = (queue.join()?, queue.join()?);
        let start = Instant::now();
        let lapsed = slow.take()?;
        // The rival's own lock must not run out under the test.
        queue.set(LOCK_DURATION, LONG_LOCK)?;

        let held = rival.take()?;
        assert!(start.elapsed() >= Duration::from_millis(950), "the lock lasted {:?}", start.elapsed());
        assert_eq!(held, delivered(&stored, 2));
        assert_refused(slow.acknowledge(&lapsed, Ack::Accept), InvalidRecordState);
        rival.acknowledge(&held, Ack::Accept)
    });
}

#[test]
fn a_lock_lasts_while_it_is_renewed() {
    const LOCK: Duration = Duration::from_secs(4);
    on_queue(1, |queue| {
        queue.set(LOCK_DURATION, &LOCK.as_millis().to_string())?;
        let stored = queue.fill(1)?;
        let (mut holder, mut rival) = (queue.join()?, queue.join()?);
        let held = holder.take()?;
        let taken = Instant::now();
        while taken.elapsed() < LOCK * 5 / 4 {
            holder.acknowledge(&held, Ack::Renew)?;
            assert_eq!(rival.poll()?, []);
        }
        assert_eq!(rival.take()?, delivered(&stored, 2));
        Ok(())
    });
}

#[test]
fn a_fetch_reports_the_lock_duration() {
    on_queue(1, |queue| {
        queue.set(LOCK_DURATION, "17000")?;
        let mut member = queue.join()?;
        let response = member.send_fetch(&member.fetch_request(&[], Ack::Accept, Duration::ZERO))?;
        assert_eq!(response.acquisition_lock_timeout_ms, 17_000);
        Ok(())
    });
}

#[test]
fn the_lock_cap_is_exact_and_a_stuck_record_takes_only_its_own_place() {
    on_queue(1, |queue| {
        queue.set(LOCK_CAP, "100")?;
        let stored = queue.fill(250)?;
        let mut member = queue.join()?;
        let held = member.take()?;
        assert_eq!(held, delivered(&stored[..100], 1));
        assert_eq!(member.poll()?, []);

        // Offset 0 stays locked from here on.
        member.acknowledge(&held[1..], Ack::Accept)?;
        let held = member.take()?;
        assert_eq!(held, delivered(&stored[100..199], 1));
        member.acknowledge(&held, Ack::Accept)?;
        assert_eq!(member.take()?, delivered(&stored[199..], 1));
        Ok(())
    });
}

#[test]
fn a_member_that_is_gone_loses_its_records_long_before_their_locks_expire() {
    on_queue(1, |queue| {
        let stored = queue.fill(1)?;
        let (mut doomed, mut rival) = (queue.join()?, queue.join()?);
        doomed.take()?;
        doomed.heartbeat()?;
        drop(doomed);

        let died = Instant::now();
        assert_eq!(rival.take()?, delivered(&stored, 2));
        assert!(died.elapsed() < Duration::from_secs(30), "the record moved by a timeout");
        Ok(())
    });
}

#[test]
fn leaving_the_group_releases_nothing() {
    on_queue(1, |queue| {
        queue.fill(1)?;
        let (mut leaver, mut rival) = (queue.join()?, queue.join()?);
        let held = leaver.take()?;
        leaver.leave()?;
        assert_eq!(rival.poll()?, []);
        leaver.acknowledge(&held, Ack::Accept)
    });
}
