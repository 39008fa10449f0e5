//! Which records go, and when.

use std::net::SocketAddr;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records, values};
use bailee_chaos::scenario::{await_log_line, on_cluster};
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::{Resource, batch};

use super::{DEFAULT_RETENTION, await_start, vigilant};

const HOUR_MS: i64 = 3600 * 1000;

/// Appends one batch whose records are called `value` and have these ages.
fn produce_aged(queue: &Queue, value: &str, ages_ms: &[i64]) -> Result<i64> {
    let aged = ages_ms.iter().map(|&age| batch::aged(value, age));
    queue.connect()?.produce(&queue.topic, 0, batch::of(aged))
}

#[test]
fn retention_ms_drops_whole_batches_finished_or_not_and_logs_the_unfinished() {
    on_cluster(vigilant(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        produce_aged(&queue, "old", &[2 * HOUR_MS; 150])?;
        produce_aged(&queue, "mixed", &[2 * HOUR_MS, 0])?;
        let mut member = queue.join()?;
        let held = member.hold(152)?;
        member.close(&held[..13])?;

        queue.set_topic("retention.ms", &HOUR_MS.to_string())?;
        await_start(&queue, 0, 150)?;
        assert_eq!(queue.progress(0)?, Progress { start: 150, lag: 2 });
        assert_eq!(values(&records(&queue.remaining()?)), ["mixed"; 2]);
        await_log_line(cluster, &["unfinished", "137"])
    });
}

#[test]
fn a_record_goes_when_it_comes_of_age_and_offsets_go_on() {
    on_cluster(vigilant(1).set("log.retention.ms", 1000), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let forever = Queue::create(queue.node, 1)?;
        forever.set_topic("retention.ms", "-1")?;
        let kept = forever.fill(1)?;
        for end in [3, 6] {
            queue.fill(3)?;
            await_start(&queue, 0, end)?;
            assert_eq!(queue.offsets(0)?, end..end);
        }
        assert_eq!(forever.read_back()?, kept);
        Ok(())
    });
}

#[test]
fn retention_bytes_keeps_the_fewest_batches_that_reach_it_in_each_partition() {
    on_cluster(vigilant(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 2)?;
        for (partition, batches) in [(0, 10), (1, 5)] {
            for _ in 0..batches {
                queue.produce(partition, &["x".repeat(10_000)])?;
            }
        }
        queue.connect()?.set(Resource::Cluster, &[("log.retention.bytes", "65000")])?;
        await_start(&queue, 0, 3)?;
        assert_eq!(queue.offsets(1)?, 0..5);

        queue.set_topic("retention.bytes", "25000")?;
        await_start(&queue, 0, 7)?;
        await_start(&queue, 1, 2)?;
        assert_eq!(queue.read_back()?.len(), 6);
        Ok(())
    });
}

/// Returns once a whole check has passed, as shown by a new topic's records going twice.
fn await_check(node: SocketAddr) -> Result<()> {
    let witness = Queue::create(node, 1)?;
    witness.set_topic("retention.ms", "1")?;
    (1..=2).try_for_each(|start| witness.fill(1).and_then(|_| await_start(&witness, 0, start)))
}

#[test]
fn default_retention_waits_for_the_slowest_group() {
    on_cluster(vigilant(1).set(DEFAULT_RETENTION, 1), |cluster| {
        let fast = Queue::create(cluster.node(1).address(), 1)?;
        let slow = Queue::open(fast.node, &fast.topic.name)?;
        let (mut hare, mut tortoise) = (fast.join()?, slow.join()?);
        let batches = [fast.fill(2)?, fast.fill(2)?];
        hare.accept(4)?;
        let held = tortoise.hold(4)?;
        await_check(fast.node)?;
        assert_eq!(fast.offsets(0)?, 0..4);

        tortoise.close(&held[..2])?;
        await_check(fast.node)?;
        assert_eq!(fast.offsets(0)?, 2..4);
        assert_eq!(slow.join()?.accept(2)?, delivered(&batches[1], 2));
        await_start(&fast, 0, 4)
    });
}

#[test]
fn default_retention_waits_for_a_group_without_members_until_it_is_deleted() {
    on_cluster(vigilant(1).set(DEFAULT_RETENTION, 1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.join()?.leave()?;
        queue.fill(1)?;
        await_check(queue.node)?;
        assert_eq!(queue.offsets(0)?, 0..1);

        queue.connect()?.delete_group(&queue.group)?;
        await_start(&queue, 0, 1)
    });
}

#[test]
fn default_retention_keeps_a_finished_record_until_it_has_been_stored_that_long() {
    on_cluster(vigilant(1), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        produce_aged(&queue, "replayed", &[365 * 24 * HOUR_MS])?;
        queue.join()?.accept(1)?;
        await_check(queue.node)?;
        assert_eq!(queue.offsets(0)?, 0..1);

        queue.connect()?.set(Resource::Cluster, &[(DEFAULT_RETENTION, "1")])?;
        await_start(&queue, 0, 1)
    });
}
