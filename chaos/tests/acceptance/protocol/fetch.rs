//! Reading by offset.

use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::log::{fetch_request, fetched_records};
use bailee_chaos::wire::{Topic, assert_refused};
use kafka_protocol::ResponseError::{OffsetOutOfRange, UnknownTopicOrPartition};

#[test]
fn a_fetch_reads_from_any_offset_up_to_the_end_and_no_other() {
    on_queue(1, |queue| {
        queue.fill(3)?;
        queue.fill(2)?;
        let mut connection = queue.connect()?;
        for from in 0..=5 {
            let read = connection.read(&queue.topic, 0, from)?;
            assert_eq!(Vec::from_iter(read.iter().map(|record| record.offset)), Vec::from_iter(from..5));
        }
        for outside in [6, i64::MAX, -1, i64::MIN] {
            assert_refused(connection.read(&queue.topic, 0, outside), OffsetOutOfRange);
        }
        Ok(())
    });
}

#[test]
fn a_fetch_from_an_unknown_topic_or_partition_is_refused() {
    on_queue(1, |queue| {
        let missing = Topic { name: "missing".to_owned(), ..queue.topic.clone() };
        for (topic, partition) in [(&missing, 0), (&queue.topic, 1), (&queue.topic, -1)] {
            assert_refused(queue.connect()?.read(topic, partition, 0), UnknownTopicOrPartition);
        }
        Ok(())
    });
}

#[test]
fn naming_a_partition_many_times_reads_it_once() {
    on_queue(1, |queue| {
        queue.produce(0, &["x".repeat(10_000)])?;
        let mut request = fetch_request(&queue.topic, 0, 0);
        request.topics[0].partitions = vec![request.topics[0].partitions[0].clone(); 30];
        request.topics = vec![request.topics[0].clone(); 30];

        let response = queue.connect()?.call(11, &request)?;
        let answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        let served = answers.filter(|data| data.error_code == 0).map(|data| Ok(fetched_records(data)?.len()));
        assert_eq!(served.sum::<anyhow::Result<usize>>()?, 1);
        Ok(())
    });
}
