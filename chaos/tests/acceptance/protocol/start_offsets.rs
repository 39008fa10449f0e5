//! Where a new group starts. `settings` has `earliest` and `latest`.

use anyhow::Result;
use bailee_chaos::queue::{OFFSET_RESET, Queue, unique};
use bailee_chaos::record::{delivered, records, values};
use bailee_chaos::scenario::{await_log_line, on_cluster, on_queue};
use bailee_chaos::wire::{assert_refused, batch};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::InvalidConfig;

const MINUTE_MS: i64 = 60_000;

/// Appends one batch whose values are the records' ages in minutes.
fn produce_aged(queue: &Queue, ages: &[i64]) -> Result<i64> {
    let aged = ages.iter().map(|age| batch::aged(&age.to_string(), age * MINUTE_MS));
    queue.connect()?.produce(&queue.topic, 0, batch::of(aged))
}

#[test]
fn by_duration_starts_at_the_first_record_that_is_young_enough() {
    on_queue(1, |queue| {
        produce_aged(&queue, &[3000, 200])?;
        produce_aged(&queue, &[90, 50, 70])?;
        produce_aged(&queue, &[10])?;
        for (duration, expected) in [
            ("P3D", &["3000", "200", "90", "50", "70", "10"][..]),
            ("P1DT12H", &["200", "90", "50", "70", "10"]),
            ("PT1H", &["50", "70", "10"]),
            ("PT20M30.5S", &["10"]),
        ] {
            let queue = Queue { group: unique("recent"), ..queue.clone() };
            queue.set(OFFSET_RESET, &format!("by_duration:{duration}"))?;
            assert_eq!(values(&records(&queue.remaining()?)), expected, "{duration}");
        }
        Ok(())
    });
}

#[test]
fn by_duration_with_only_old_records_delivers_the_next_new_one() {
    on_queue(1, |queue| {
        produce_aged(&queue, &[120])?;
        queue.set(OFFSET_RESET, "by_duration:PT1H")?;
        let mut member = queue.join()?;
        let young = queue.fill(1)?;
        assert_eq!(queue.drain(&mut member)?, delivered(&young, 1));
        Ok(())
    });
}

#[test]
fn a_duration_must_be_iso_8601_and_not_negative() {
    on_queue(1, |queue| {
        for duration in ["", ":", ":1h", ":PT", ":-PT1H", ":PT-1H", ":P1Y", ":PT99999999999999999999H"] {
            println!("{duration}");
            assert_refused(queue.set(OFFSET_RESET, &format!("by_duration{duration}")), InvalidConfig);
        }
        Ok(())
    });
}

#[test]
fn the_brokers_default_policy_holds_for_groups_without_their_own() {
    on_cluster(Cluster::bailee(1).set("bailee.share.auto.offset.reset", "earliest"), |cluster| {
        let queue = Queue { group: unique("default"), ..Queue::create(cluster.node(1).address(), 1)? };
        let stored = queue.fill(3)?;
        assert_eq!(queue.remaining()?, delivered(&stored, 1));

        let queue = Queue { group: unique("own"), ..queue };
        queue.set(OFFSET_RESET, "latest")?;
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn a_group_that_starts_at_the_latest_offset_logs_how_many_records_it_skipped() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let queue = Queue { group: "latecomers".to_owned(), ..Queue::create(cluster.node(1).address(), 1)? };
        queue.fill(137)?;
        assert_eq!(queue.remaining()?, []);
        await_log_line(cluster, &["skipped", &queue.group, &queue.topic.name, "137"])
    });
}
