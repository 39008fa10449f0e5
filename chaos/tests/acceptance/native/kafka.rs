//! Beside Kafka's clients.

use bailee_chaos::queue::Queue;
use bailee_chaos::stock;
use bailee_chaos::wire::Ack;

use super::*;

#[test]
fn keys_choose_the_partitions_that_java_chooses() {
    on_nodes(1, async |cluster, client| {
        client.admin().create_topic(TOPIC, Some(11), Default::default()).await?;
        let (mut java, native) = (
            stock::Client::Java.producer(&cluster.bootstrap(), TOPIC, "all", "none")?,
            client.producer(TOPIC).await?,
        );
        let keys: Vec<_> = (0..60).map(|number| format!("{}{number}", "k-".repeat(number % 7))).collect();
        keys.iter().try_for_each(|key| java.send(-1, key))?;
        java.finish()?;
        assert_eq!(java.produced().len(), keys.len());
        for by_java in java.produced() {
            let position = native.send(Record::new("").key(by_java.value.clone())).await?;
            assert_eq!(position.partition as i32, by_java.partition, "{}", by_java.value);
        }
        Ok(())
    });
}

#[test]
fn a_native_worker_reads_every_codec() {
    on_nodes(1, async |cluster, client| {
        let mut consumer = client.consumer(GROUP, [TOPIC]).max_held(7).join().await?;
        for codec in ["gzip", "snappy", "lz4", "zstd"] {
            let mut python = stock::Client::Python.producer(&cluster.bootstrap(), TOPIC, "all", codec)?;
            let values: Vec<_> = (0..40).map(|number| format!("{number}{}", codec.repeat(3000))).collect();
            values.iter().try_for_each(|value| python.send(0, value))?;
            python.finish()?;
            for value in values {
                let lease = consumer.recv().await?;
                assert_eq!(lease.text()?, value);
                lease.accept();
            }
        }
        Ok(())
    });
}

#[test]
fn a_java_worker_and_a_native_one_share_a_group_that_starts_at_the_earliest() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["first", "second"]).await?;
        let mut native = client.consumer(GROUP, [TOPIC]).max_held(1).join().await?;
        let first = native.recv().await?;
        let queue = Queue { group: GROUP.into(), ..Queue::open(cluster.node(1).address(), TOPIC)? };
        let mut java =
            stock::Client::Java.consumer(&cluster.bootstrap(), "java", &queue, &["explicit", "sync"])?;
        assert_eq!((first.text()?, &*java.next_delivery()?.record.value), ("first", "second"));
        let members: Vec<_> = client.admin().members(GROUP).try_collect().await?;
        let holders: Vec<_> =
            client.admin().in_flight(GROUP, ALL).map_ok(|it| it.holder).try_collect().await?;
        let id_of = |name| members.iter().find(|it| it.client_id == name).map(|it| it.id.clone()).unwrap();
        assert_eq!(holders, [id_of("bailee-client"), id_of("java")]);

        drop(native);
        first.release(Duration::ZERO, "").await?;
        java.answer(Ack::Accept)?;
        let again = java.next_delivery()?;
        assert_eq!((&*again.record.value, again.count), ("first", 2));
        Ok(())
    });
}

#[test]
fn a_group_that_was_told_to_start_at_the_latest_does() {
    on_nodes(1, async |_, client| {
        fill(&client, ["old"]).await?;
        set(&client, "share.auto.offset.reset", "latest").await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        fill(&client, ["new"]).await?;
        assert_eq!(consumer.recv().await?.text()?, "new");
        Ok(())
    });
}
