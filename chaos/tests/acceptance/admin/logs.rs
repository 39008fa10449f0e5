//! ListOffsets and DeleteRecords.

use bailee_chaos::queue::Queue;
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::{on_cluster, on_queue, start_all};
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::log::{EARLIEST, LATEST, NEWEST_TIMESTAMP, fetch_request};
use bailee_chaos::wire::{Topic, assert_refused, batch};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::{OffsetOutOfRange, UnknownTopicOrPartition};
use kafka_protocol::records::Record;

use super::half_done_queue;

const NOT_FOUND: (i64, i64) = (-1, -1);

#[test]
fn a_timestamp_finds_the_first_record_stamped_at_or_after_it() {
    on_queue(1, |queue| {
        let (mut connection, record) = (queue.connect()?, batch::record("value"));
        let at = |ms| record.timestamp - 1000 + ms;
        assert_eq!(connection.list_offset(&queue.topic, 0, at(0))?, NOT_FOUND);
        assert_eq!(connection.list_offset(&queue.topic, 0, NEWEST_TIMESTAMP)?, NOT_FOUND);
        assert_eq!(queue.offsets(0)?, 0..0);

        // Timestamps need not rise, within a batch or between batches.
        for stamps in [[10, 30, 20], [5, 6, 7], [40, 60, 50]] {
            let records = stamps.map(|ms| Record { timestamp: at(ms), ..record.clone() });
            connection.produce(&queue.topic, 0, batch::of(records))?;
        }
        for (asked, found) in [
            (0, (0, at(10))),
            (at(10), (0, at(10))),
            (at(15), (1, at(30))),
            (at(31), (6, at(40))),
            (at(45), (7, at(60))),
            (at(61), NOT_FOUND),
            (NEWEST_TIMESTAMP, (7, at(60))),
            (EARLIEST, (0, -1)),
            (LATEST, (9, -1)),
        ] {
            assert_eq!(connection.list_offset(&queue.topic, 0, asked)?, found, "asking for {asked}");
        }

        connection.delete_records(&queue.topic, 0, 2)?;
        assert_eq!(connection.list_offset(&queue.topic, 0, at(10))?, (2, at(20)));
        Ok(())
    });
}

#[test]
fn both_calls_refuse_an_unknown_topic_or_partition() {
    on_queue(1, |queue| {
        let missing = Topic { name: "missing".to_owned(), ..queue.topic.clone() };
        for (topic, partition) in [(&missing, 0), (&queue.topic, 1), (&queue.topic, -1)] {
            assert_refused(queue.connect()?.list_offset(topic, partition, LATEST), UnknownTopicOrPartition);
            assert_refused(queue.connect()?.delete_records(topic, partition, 0), UnknownTopicOrPartition);
        }
        Ok(())
    });
}

#[test]
fn deleting_records_moves_the_start_forward_only_and_never_past_the_end() {
    on_queue(1, |queue| {
        queue.fill(10)?;
        let delete = |before| queue.connect()?.delete_records(&queue.topic, 0, before);
        assert_eq!(delete(4)?, 4);
        assert_eq!(delete(2)?, 4);
        assert_refused(delete(11), OffsetOutOfRange);
        assert_refused(delete(-2), OffsetOutOfRange);
        assert_eq!(queue.offsets(0)?, 4..10);

        assert_refused(queue.connect()?.read(&queue.topic, 0, 3), OffsetOutOfRange);
        let fetched = queue.connect()?.call(11, &fetch_request(&queue.topic, 0, 4))?;
        assert_eq!(fetched.responses[0].partitions[0].log_start_offset, 4);

        assert_eq!(delete(LATEST)?, 10);
        assert_eq!(queue.fill(1)?[0].offset, 10);
        Ok(())
    });
}

#[test]
fn no_group_old_or_new_gets_a_deleted_record_even_after_a_restart() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let (queue, stored) = half_done_queue(cluster.node(1).address())?;
        queue.connect()?.delete_records(&queue.topic, 0, 3)?;
        cluster.kill(1)?;
        start_all(cluster)?;

        assert_eq!(queue.offsets(0)?, 3..4);
        assert_eq!(queue.progress(0)?, Progress { start: 3, lag: 1 });
        assert_eq!(queue.remaining()?, delivered(&stored[3..], 2));
        assert_eq!(queue.read_back()?, stored[3..]);

        let rewound = Queue::open(queue.node, &queue.topic.name)?;
        rewound.connect()?.reset(&rewound.group, &queue.topic.name, 0, 0)?;
        assert_eq!(rewound.remaining()?, delivered(&stored[3..], 1));
        Ok(())
    });
}
