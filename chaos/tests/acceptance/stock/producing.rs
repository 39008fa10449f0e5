use std::time::Duration;

use anyhow::Result;
use bailee_chaos::for_each_client;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{records, values};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::Client;
use bailee_chaos::wait::until;
use bailee_chaos::wire::Ack;
use bailee_rig::Cluster;
use kafka_protocol::records::{Compression, RecordBatchDecoder};

/// Repetitive, since clients send a batch uncompressed if compressing does not shrink it.
fn compressible_values() -> Vec<String> {
    (0..50).map(|index| format!("{index}-{}", "x".repeat(500))).collect()
}

for_each_client!(every_acks_mode_stores_every_record);
fn every_acks_mode_stores_every_record(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        for acks in ["0", "1", "all"] {
            let queue = Queue::create(cluster.node(1).address(), 1)?;
            let mut member = queue.join()?;
            let mut producer = client.producer(&cluster.bootstrap(), &queue.topic.name, acks, "none")?;
            let mut sent = compressible_values();
            sent.iter().try_for_each(|value| producer.send(0, value))?;
            // Before the producer closes, which with acks=0 need not wait for its socket to drain.
            let stored = records(&member.accept(sent.len())?);
            producer.finish()?;

            let mut stored_values = values(&stored);
            if acks == "all" {
                assert_eq!(producer.produced(), stored);
            } else {
                // Only idempotence promises order.
                stored_values.sort();
                sent.sort();
            }
            assert_eq!(stored_values, sent, "acks={acks}");
        }
        Ok(())
    });
}

for_each_client!(every_codec_is_stored_as_sent_and_read_back);
fn every_codec_is_stored_as_sent_and_read_back(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
            let queue = Queue::create(cluster.node(1).address(), 1)?;
            let name = format!("{codec:?}").to_lowercase();
            let mut producer = client.producer(&cluster.bootstrap(), &queue.topic.name, "all", &name)?;
            let sent = compressible_values();
            sent.iter().try_for_each(|value| producer.send(0, value))?;
            producer.finish()?;
            // A client that doubts the broker's support quietly sends its batches uncompressed.
            assert_eq!(first_stored_codec(&queue)?, codec);

            let mut consumer =
                client.consumer(&cluster.bootstrap(), "reader", &queue, &["implicit", "sync"])?;
            let read =
                sent.iter().map(|_| Ok(consumer.next_delivery()?.record)).collect::<Result<Vec<_>>>()?;
            assert_eq!(values(&read), sent, "{name}");
            assert_eq!(read, producer.produced(), "{name}");
        }
        Ok(())
    });
}

fn first_stored_codec(queue: &Queue) -> Result<Compression> {
    let mut member = Queue::open(queue.node, &queue.topic.name)?.join()?;
    until("a batch", || {
        let response = member.send_fetch(&member.fetch_request(&[], Ack::Accept, Duration::from_secs(1)))?;
        let partition = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
        let mut batches = partition.and_then(|partition| partition.records).unwrap_or_default();
        Ok(RecordBatchDecoder::decode_batch_info(&mut batches)?.first().map(|batch| batch.compression))
    })
}

for_each_client!(producing_creates_a_missing_topic);
fn producing_creates_a_missing_topic(client: Client) {
    on_cluster(Cluster::bailee(3).set("num.partitions", 4), |cluster| {
        let mut producer = client.producer(&cluster.bootstrap(), "brand-new", "all", "none")?;
        producer.send(3, "first")?;
        producer.finish()?;

        let queue = Queue::open(cluster.node(1).address(), "brand-new")?;
        assert_eq!(queue.topic.partitions, 4);
        assert_eq!(values(&queue.read_back()?), ["first"]);
        Ok(())
    });
}
