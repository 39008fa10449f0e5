use std::time::Instant;

use anyhow::Result;
use bailee_chaos::queue::{
    BACKOFF, BACKOFF_MAX, DELIVERY_LIMIT, HEARTBEAT_INTERVAL, LOCK_CAP, LOCK_DURATION, Queue,
};
use bailee_chaos::record::{Stored, delivered, records};
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::{Ack, Member};

use super::{HOUR, after_each_outage, assert_waited, on_three_nodes};

#[test]
fn the_wait_doubles_with_each_delivery_up_to_its_maximum() {
    on_queue(1, |queue| {
        let settings = [(BACKOFF, "20"), (BACKOFF_MAX, "160"), (DELIVERY_LIMIT, "20")];
        queue.connect()?.set_group(&queue.group, &settings)?;
        let (stored, mut member) = (queue.fill(1)?, queue.join()?);
        let mut held = member.take()?;
        // With no maximum, the last wait would outlast the test's patience.
        for count in 1..=13 {
            let released = Instant::now();
            member.acknowledge(&held, Ack::Release)?;
            held = member.take()?;
            assert_waited(released, 160.min(20 << (count - 1)));
            assert_eq!(held, delivered(&stored, count + 1));
        }
        Ok(())
    });
}

/// Has a member take a record and `lose` it, and expects it back no sooner than `least_ms` later.
#[track_caller]
fn assert_backs_off(setting: (&str, &str), least_ms: u64, lose: fn(Member) -> Result<Option<Member>>) {
    on_queue(1, |queue| {
        queue.connect()?.set_group(&queue.group, &[(BACKOFF, "1000"), setting])?;
        let (stored, mut loser, mut rival) = (queue.fill(1)?, queue.join()?, queue.join()?);
        let start = Instant::now();
        loser.take()?;
        let _connected = lose(loser)?;
        assert_eq!(rival.take()?, delivered(&stored, 2));
        assert_waited(start, least_ms);
        Ok(())
    });
}

#[test]
fn an_expired_record_waits() {
    assert_backs_off((LOCK_DURATION, "1000"), 2000, |member| Ok(Some(member)));
}

#[test]
fn the_record_of_a_member_that_closed_waits() {
    assert_backs_off((BACKOFF_MAX, HOUR), 1000, |mut member| member.close(&[]).map(|()| Some(member)));
}

#[test]
fn the_record_of_a_member_that_is_gone_waits() {
    assert_backs_off((HEARTBEAT_INTERVAL, "100"), 1000, |mut member| member.heartbeat().map(|_| None));
}

#[test]
fn a_record_at_its_delivery_limit_dies_without_waiting() {
    on_queue(1, |queue| {
        queue.set(DELIVERY_LIMIT, "2")?;
        queue.fill(1)?;
        let mut member = queue.join()?;
        for backoff in ["0", HOUR] {
            queue.set(BACKOFF, backoff)?;
            let held = member.take()?;
            member.acknowledge(&held, Ack::Release)?;
        }
        assert_eq!(queue.progress(0)?, Progress { start: 1, lag: 0 });
        Ok(())
    });
}

/// Leaves every other one of `2 * count` new records waiting, each a range of its own. Returns those.
fn release_every_other(queue: &Queue, member: &mut Member, count: usize) -> Result<Vec<Stored>> {
    queue.fill(2 * count)?;
    let mut waiting = Vec::new();
    while waiting.len() < count {
        let (failed, done): (Vec<_>, Vec<_>) =
            member.take()?.into_iter().partition(|held| held.record.offset % 2 == 1);
        member.acknowledge(&done, Ack::Accept)?;
        member.acknowledge(&failed, Ack::Release)?;
        waiting.extend(records(&failed));
    }
    Ok(waiting)
}

#[test]
fn waiting_records_block_no_others_count_as_lag_and_come_when_either_setting_is_lowered() {
    for lowered in [&[(BACKOFF, "0")][..], &[(BACKOFF, "1"), (BACKOFF_MAX, "1")]] {
        on_queue(1, |queue| {
            queue.connect()?.set_group(&queue.group, &[(BACKOFF, HOUR), (LOCK_CAP, "100")])?;
            let mut member = queue.join()?;
            let waiting = release_every_other(&queue, &mut member, 1000)?;
            assert_eq!(queue.drain(&mut member)?, []);
            assert_eq!(queue.progress(0)?, Progress { start: 1, lag: 1000 });

            queue.connect()?.set_group(&queue.group, lowered)?;
            assert_eq!(member.accept(waiting.len())?, delivered(&waiting, 2));
            assert_eq!(queue.progress(0)?.lag, 0);
            Ok(())
        });
    }
}

#[test]
fn waiting_records_keep_their_wait_and_their_count_through_outages() {
    on_three_nodes(1, |cluster, queue| {
        queue.set(BACKOFF, HOUR)?;
        let (mut member, mut waiting) = (queue.join()?, Vec::new());
        waiting.extend(release_every_other(&queue, &mut member, 1000)?);
        let queue = after_each_outage(cluster, &queue, |queue| {
            member.connection = queue.connect()?;
            let failed = queue.fill(1)?;
            assert_eq!(member.take()?, delivered(&failed, 1));
            member.acknowledge(&delivered(&failed, 1), Ack::Release)?;
            waiting.extend(failed);
            assert_eq!(queue.drain(&mut member)?, []);
            Ok(())
        })?;

        queue.set(BACKOFF, "0")?;
        assert_eq!(member.accept(waiting.len())?, delivered(&waiting, 2));
        Ok(())
    });
}

#[test]
fn a_wait_that_began_before_outages_ends_by_itself() {
    on_three_nodes(1, |cluster, queue| {
        queue.set(BACKOFF, "2000")?;
        let (stored, mut member) = (queue.fill(1)?, queue.join()?);
        let held = member.take()?;
        let released = Instant::now();
        member.acknowledge(&held, Ack::Release)?;

        member.connection = after_each_outage(cluster, &queue, |_| Ok(()))?.connect()?;
        assert_eq!(member.take()?, delivered(&stored, 2));
        assert_waited(released, 2000);
        Ok(())
    });
}
