use std::thread;
use std::time::Duration;

use bailee_chaos::queue::{LOCK_DURATION, PAUSED, Queue};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wait::PATIENCE;
use bailee_chaos::wire::Ack;
use bailee_chaos::wire::groups::Progress;

use super::workers::members_on;
use super::{SPREAD, after_each_outage, on_three_nodes};

#[test]
fn held_records_can_be_renewed_and_answered_and_other_groups_go_on() {
    on_queue(1, |queue| {
        let (mut stored, mut member) = (queue.fill(3)?, queue.join()?);
        let held = member.hold(3)?;
        queue.set(PAUSED, "true")?;
        stored.extend(queue.fill(1)?);

        member.acknowledge(&held, Ack::Renew)?;
        member.acknowledge(&held[..1], Ack::Accept)?;
        member.acknowledge(&held[1..2], Ack::Reject)?;
        assert_eq!(member.fetch_acking(&held[2..], Ack::Release, Duration::from_millis(300))?, []);
        assert_eq!(queue.progress(0)?, Progress { start: 2, lag: 2 });
        assert_eq!(Queue::open(queue.node, &queue.topic.name)?.join()?.accept(4)?, delivered(&stored, 1));

        queue.set(PAUSED, "false")?;
        assert_eq!(member.accept(2)?, [delivered(&stored[2..3], 2), delivered(&stored[3..], 1)].concat());
        Ok(())
    });
}

#[test]
fn neither_an_expiry_nor_a_restarted_session_brings_a_delivery() {
    on_queue(1, |queue| {
        queue.set(LOCK_DURATION, "1000")?;
        let (stored, mut member) = (queue.fill(1)?, queue.join()?);
        member.take()?;
        queue.set(PAUSED, "true")?;
        member.session_epoch = 0;
        assert_eq!(member.fetch(Duration::from_millis(1300))?, []);

        queue.set(PAUSED, "false")?;
        assert_eq!(member.take()?, delivered(&stored, 2));
        Ok(())
    });
}

#[test]
fn fetches_that_wait_on_any_node_get_nothing_once_the_call_returns_and_wake_when_it_is_undone() {
    on_three_nodes(SPREAD, |cluster, queue| {
        let members = members_on(cluster, &queue, &[1, 2, 3])?;
        thread::scope(|scope| {
            let fetches =
                members.into_iter().map(|mut member| scope.spawn(move || member.fetch(PATIENCE / 2)));
            let fetches = Vec::from_iter(fetches);
            // Time for the fetches to reach their leaders.
            thread::sleep(Duration::from_millis(300));
            queue.set(PAUSED, "true")?;
            queue.fill(3)?;
            thread::sleep(Duration::from_millis(500));
            assert!(!fetches.iter().any(|fetch| fetch.is_finished()), "a fetch ended during the pause");

            queue.set(PAUSED, "false")?;
            for fetch in fetches {
                assert_ne!(fetch.join().unwrap()?, []);
            }
            Ok(())
        })
    });
}

#[test]
fn a_pause_that_is_set_before_the_group_exists_outlives_outages() {
    on_three_nodes(SPREAD, |cluster, queue| {
        queue.set(PAUSED, "true")?;
        let (stored, mut member) = (queue.fill(1)?, queue.join()?);
        assert_eq!(member.poll()?, []);
        let queue = after_each_outage(cluster, &queue, |queue| {
            member.connection = queue.connect()?;
            assert_eq!(member.poll()?, []);
            Ok(())
        })?;

        queue.set(PAUSED, "false")?;
        assert_eq!(member.accept(stored.len())?, delivered(&stored, 1));
        Ok(())
    });
}
