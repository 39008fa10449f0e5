use std::time::{Duration, SystemTime};

use bailee_client::Error;
use bailee_client::proto::{CreateProducerRequest, NewRecord, ProduceRequest};
use tonic::Code;

use super::*;

fn request(ticket: &[u8], values: impl IntoIterator<Item = String>) -> ProduceRequest {
    let record = |value: String| NewRecord {
        key: Some(value[..2].to_owned().into()),
        value: value.into(),
        ..Default::default()
    };
    let records = values.into_iter().map(record).collect();
    ProduceRequest { topic: TOPIC.into(), records, partition: None, ticket: ticket.to_vec().into() }
}

async fn stored(client: &Client) -> Result<u64> {
    Ok(client.admin().partitions(TOPIC).try_fold(0, async |sum, it| Ok(sum + it.end_offset)).await?)
}

#[test]
fn a_repeated_request_is_stored_once_on_any_node_even_after_the_topic_has_grown() {
    on_nodes(3, async |cluster, client| {
        client.admin().create_topic(TOPIC, Some(2), Default::default()).await?;
        let (mut one, mut two) = (raw(cluster, 1).await?, raw(cluster, 2).await?);
        let ticket =
            one.create_producer(CreateProducerRequest { topic: TOPIC.into() }).await?.into_inner().ticket;
        // Enough for several batches on each partition.
        let large = request(&ticket, (0..6000).map(|number| format!("{:02}{:1000}", number % 50, number)));
        let first = one.produce(large.clone()).await?.into_inner();
        client.admin().add_partitions(TOPIC, 9).await?;
        let again = two.produce(large.clone()).await?.into_inner();
        assert_eq!((&again.partitions, &again.offsets), (&first.partitions, &first.offsets));
        assert_eq!(stored(&client).await?, 6000);

        let next = two
            .produce(request(&again.next_ticket, (0..50).map(|it| format!("{it:02}"))))
            .await?
            .into_inner();
        assert!(next.partitions.iter().any(|&partition| partition >= 2), "{next:?}");
        assert_eq!(one.produce(large).await.unwrap_err().code(), Code::FailedPrecondition);
        assert_eq!(stored(&client).await?, 6050);
        Ok(())
    });
}

#[test]
fn a_ticket_that_is_used_for_other_records_is_refused_and_not_taken_for_a_repeat() {
    on_nodes(1, async |cluster, client| {
        let mut queue = raw(cluster, 1).await?;
        let ticket =
            queue.create_producer(CreateProducerRequest { topic: TOPIC.into() }).await?.into_inner().ticket;
        queue.produce(request(&ticket, ["k-one".into()])).await?;
        let refused = queue.produce(request(&ticket, ["k-two".into()])).await.unwrap_err();
        assert_eq!((refused.code(), stored(&client).await?), (Code::FailedPrecondition, 1));
        Ok(())
    });
}

#[test]
fn keys_headers_and_binary_values_arrive_as_sent_and_in_order() {
    on_nodes(1, async |_, client| {
        let odd =
            Record::new(vec![0, 255, 10]).key("").header("a", "1").header("é", vec![0]).header("a", "2");
        fill(&client, [odd, Record::new("")].into_iter().chain((2..30_000).map(|it| it.to_string().into())))
            .await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).max_held(2000).join().await?;
        let (odd, empty) = (consumer.recv().await?, consumer.recv().await?);
        assert_eq!((&odd.value()[..], odd.key().map(|key| key.len())), (&[0, 255, 10][..], Some(0)));
        assert_eq!(
            (odd.headers().len(), &odd.header("a").unwrap()[..], &odd.header("é").unwrap()[..]),
            (3, &b"2"[..], &[0][..])
        );
        assert_eq!((empty.text()?, empty.key()), ("", None));
        assert!(odd.timestamp().unwrap().elapsed()? < PATIENCE);
        for number in 2..30_000 {
            let lease = consumer.recv().await?;
            assert_eq!((lease.offset(), lease.text()?), (number, &*number.to_string()));
            lease.accept();
        }
        Ok(())
    });
}

#[test]
fn a_record_with_a_due_time_is_overtaken_and_never_early() {
    on_nodes(1, async |_, client| {
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        assert_eq!(consumer.missing_topics(), [TOPIC]);
        let due = SystemTime::now() + Duration::from_secs(1);
        fill(&client, [Record::new("never").delay(Duration::MAX), Record::new("soon").deliver_at(due)])
            .await?;
        let lease = consumer.recv().await?;
        assert!(lease.text()? == "soon" && SystemTime::now() >= due);
        Ok(())
    });
}

#[test]
fn an_oversized_record_fails_alone() {
    on_nodes(1, async |cluster, client| {
        client
            .admin()
            .create_topic(TOPIC, None, [("max.message.bytes".into(), "1000".into())].into())
            .await?;
        let producer = client.producer(TOPIC).await?;
        producer.enqueue(vec![0; 1000]).await?;
        let refused = producer.send(Record::new(vec![0; 1000]).key("k")).await;
        assert_eq!(refused, Err(Error::RecordTooLarge { bytes: 1001, limit: 1000 }));
        assert_eq!(producer.send("small").await?.offset, 1);

        let refused =
            raw(cluster, 1).await?.produce(request(&[], ["ok".into(), "x".repeat(999)])).await.unwrap_err();
        assert_eq!(refused.message(), "record 1 has 1001 bytes, but the topic's max.message.bytes is 1000");
        assert_eq!((refused.code(), stored(&client).await?), (Code::InvalidArgument, 2));
        Ok(())
    });
}

#[test]
fn a_producer_outlives_its_topic_and_flush_tells_of_a_failure() {
    on_nodes(1, async |_, client| {
        let producer = client.producer(TOPIC).await?;
        producer.send("old").await?;
        client.admin().delete_topic(TOPIC).await?;
        assert_eq!(producer.send("new").await?.offset, 0);

        let astray = client.partition_producer(TOPIC, 7).await?;
        astray.enqueue("lost").await?;
        assert_eq!(astray.flush().await, Err(Error::NotFound("topic jobs has 1 partitions".into())));
        Ok(())
    });
}
