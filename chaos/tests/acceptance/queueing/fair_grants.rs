//! The sizes of grants. `benches/run` measures what they do for speed.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::{FAIR_GRANTS, PAUSED, Queue};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::stock::Client;
use bailee_chaos::wait::{PATIENCE, until};
use bailee_chaos::wire::{Ack, Member};

use super::workers::members_on;
use super::{SPREAD, after_each_outage, on_three_nodes};

/// Fetches, spends `each` on every record, and accepts. Returns the size of the grant.
fn work(member: &mut Member, each: Duration) -> Result<usize> {
    let held = member.take()?;
    sleep(each * held.len() as u32);
    member.acknowledge(&held, Ack::Accept)?;
    Ok(held.len())
}

#[test]
fn a_batch_is_cut_only_while_the_group_has_several_members_and_the_setting_is_on() {
    on_queue(1, |queue| {
        let mut first = queue.join()?;
        let stored = queue.fill(50)?;
        assert_eq!(first.take()?, delivered(&stored, 1));

        let mut second = queue.join()?;
        let stored = queue.fill(50)?;
        assert_eq!(second.take()?, delivered(&stored[..1], 1));
        first.leave()?;
        assert_eq!(second.take()?, delivered(&stored[1..], 1));

        let mut third = queue.join()?;
        queue.set(FAIR_GRANTS, "false")?;
        let stored = queue.fill(50)?;
        assert_eq!(third.take()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_fetch_that_began_to_wait_alone_is_cut_once_another_member_joins() {
    on_queue(1, |queue| {
        queue.set(PAUSED, "true")?;
        let (stored, mut first) = (queue.fill(50)?, queue.join()?);
        thread::scope(|scope| {
            let fetch = scope.spawn(|| first.fetch(PATIENCE / 2));
            // Time for the fetch to reach its leader.
            sleep(Duration::from_millis(300));
            let mut second = queue.join()?;
            assert_eq!(second.poll()?, []);
            queue.set(PAUSED, "false")?;
            assert_eq!(fetch.join().unwrap()?, delivered(&stored[..1], 1));
            Ok(())
        })
    });
}

#[test]
fn a_new_member_gets_one_record_however_many_coordinators_have_work() {
    on_three_nodes(SPREAD, |cluster, queue| {
        queue.fill(20)?;
        for mut member in members_on(cluster, &queue, &[1, 2, 3, 1, 2, 3])? {
            assert_eq!(member.take()?.len(), 1);
        }
        Ok(())
    });
}

#[test]
fn a_quick_workers_grants_grow_by_steps_and_a_slow_ones_stay_small() {
    const JOB: Duration = Duration::from_millis(150);
    on_queue(1, |queue| {
        queue.fill(5000)?;
        let (mut quick, mut slow) = (queue.join()?, queue.join()?);
        let mut largest = work(&mut quick, Duration::ZERO)?;
        assert_eq!(largest, 1);
        until("a large grant", || {
            let size = work(&mut quick, Duration::ZERO)?;
            assert!(size <= 8 * largest, "a grant of {size} came after {largest}");
            largest = largest.max(size);
            Ok((largest >= 100).then_some(()))
        })?;

        let start = Instant::now();
        assert_eq!(work(&mut slow, JOB)?, 1);
        // It is tried with what takes twice as long, in case it works in parallel.
        let most = (2 * start.elapsed()).div_duration_f64(JOB).round() as usize;
        for _ in 0..4 {
            let size = work(&mut slow, JOB)?;
            assert!(size <= most, "the slow worker got {size}");
        }
        Ok(())
    });
}

#[test]
fn a_worker_that_was_quick_gets_no_more_than_its_share_of_a_burst_after_a_lull() {
    on_queue(1, |queue| {
        let (mut quick, _others) = (queue.join()?, [queue.join()?, queue.join()?, queue.join()?]);
        quick.accept(queue.fill(1000)?.len())?;
        assert_eq!(quick.fetch(Duration::from_millis(500))?, []);
        queue.fill(40)?;
        assert_eq!(quick.take()?.len(), 1);
        Ok(())
    });
}

#[test]
fn stock_clients_on_default_settings_each_get_a_part_of_one_batch() {
    on_queue(1, |queue| {
        let start = |client: Client| {
            client.consumer(&queue.node.to_string(), "worker", &queue, &["explicit", "sync"])
        };
        let mut workers = [start(Client::Java)?, start(Client::Python)?, start(Client::Go)?];
        until("three members", || {
            let group = queue.connect()?.describe_group(&queue.group);
            Ok(group.is_ok_and(|group| group.members.len() == 3).then_some(()))
        })?;
        queue.fill(12)?;
        // None of them answers, so with Kafka's grants two would wait for a lock to expire.
        workers.iter_mut().try_for_each(|worker| {
            assert_eq!(worker.next_delivery()?.count, 1);
            Ok(())
        })
    });
}

#[test]
fn each_group_keeps_its_kind_of_grant_through_outages() {
    on_three_nodes(1, |cluster, fair| {
        let plain = Queue::open(fair.node, &fair.topic.name)?;
        plain.set(FAIR_GRANTS, "false")?;
        let _silent = (fair.join()?, plain.join()?);
        after_each_outage(cluster, &fair, |fair| {
            let stored = fair.fill(20)?;
            assert_eq!(fair.join()?.take()?.len(), 1);
            assert_eq!(plain.via(fair.node).join()?.take()?, delivered(&stored, 1));
            Ok(())
        })
        .map(drop)
    });
}
