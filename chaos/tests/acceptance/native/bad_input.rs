use bailee_client::Error;
use bailee_client::proto::acknowledgement::{Extend, Release};
use bailee_client::proto::{AcknowledgeRequest, ConsumeRequest, NewRecord, ProduceRequest};
use rand::prelude::*;
use tonic::Code;

use super::*;

#[test]
fn a_malformed_acknowledgement_refuses_its_whole_request() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a", "b"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let delivery = receive(&mut queue, 1, PATIENCE).await?.remove(0);
        let (good, seconds) = (ack(&delivery, &[0], ACCEPT), |it| Duration::from_secs(it).try_into().ok());
        let mut negative = Release { delay: seconds(0), reason: String::new() };
        negative.delay.iter_mut().for_each(|delay| delay.seconds = -1);
        let bad = [
            Acknowledgement { outcome: None, ..good.clone() },
            Acknowledgement { receipt: Default::default(), ..good.clone() },
            Acknowledgement { receipt: good.receipt.slice(..good.receipt.len() - 7), ..good.clone() },
            ack(&delivery, &[], ACCEPT),
            ack(&delivery, &[0, 1], ACCEPT),
            ack(&delivery, &[u64::MAX], ACCEPT),
            ack(&delivery, &[0], Outcome::Release(negative)),
            ack(
                &delivery,
                &[0],
                Outcome::Release(Release { delay: seconds(8 * 86_400), reason: String::new() }),
            ),
            ack(&delivery, &[0], Outcome::Extend(Extend { duration: seconds(0) })),
            ack(&delivery, &[0], Outcome::Extend(Extend { duration: seconds(1 << 40) })),
        ];
        for bad in bad {
            let request = AcknowledgeRequest { acknowledgements: vec![good.clone(), bad.clone()], id: 0 };
            assert_eq!(
                queue.acknowledge(request).await.unwrap_err().code(),
                Code::InvalidArgument,
                "{bad:?}"
            );
        }
        assert_eq!(lag(&client).await?, (2, 1));
        Ok(())
    });
}

#[test]
fn damaged_receipts_and_tickets_harm_nothing() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        let (mut queue, mut random) = (raw(cluster, 1).await?, StdRng::seed_from_u64(8));
        let delivery = receive(&mut queue, 1, PATIENCE).await?.remove(0);
        let ticket = queue
            .create_producer(proto::CreateProducerRequest { topic: "other".into() })
            .await?
            .into_inner()
            .ticket;
        let mut damage = |bytes: &[u8]| {
            let (mut bytes, place) = (bytes.to_vec(), random.random_range(0..bytes.len()));
            bytes[place] ^= random.random_range(1..=255);
            bytes.into()
        };
        for _ in 0..300 {
            let extend = Acknowledgement {
                receipt: damage(&delivery.receipt),
                ..ack(&delivery, &[0], Outcome::Extend(Extend::default()))
            };
            let produce = ProduceRequest {
                topic: "other".into(),
                records: vec![NewRecord::default()],
                partition: None,
                ticket: damage(&ticket),
            };
            let refusals = [
                acknowledge(&mut queue, &[extend]).await.err().map(|it| it.downcast().unwrap()),
                queue.produce(produce).await.err(),
            ];
            for status in refusals.into_iter().flatten() {
                assert!(
                    matches!(status.code(), Code::InvalidArgument | Code::FailedPrecondition),
                    "{status}"
                );
            }
        }
        assert_eq!(acknowledge(&mut queue, &[ack(&delivery, &[0], ACCEPT)]).await?, [0; 0]);
        Ok(())
    });
}

#[test]
fn bad_names_and_requests_are_refused_and_create_nothing() {
    on_nodes(1, async |cluster, client| {
        for (group, topics) in [("", &["jobs"][..]), (" ", &["jobs"]), ("g", &[]), ("g", &["no/slash"])] {
            assert!(
                matches!(client.consumer(group, topics.to_vec()).join().await, Err(Error::Invalid(_))),
                "{topics:?}"
            );
        }
        assert!(matches!(client.producer("no/slash").await, Err(Error::Invalid(_))));
        for address in ["", "localhost", "localhost:port", "a b:1", "localhost:1/path"] {
            assert!(matches!(Client::connect(address).await, Err(Error::Invalid(_))), "{address}");
        }
        let mut queue = raw(cluster, 1).await?;
        let unsubscribed = queue.consume(tokio_stream::once(ConsumeRequest::default())).await.unwrap_err();
        assert_eq!(unsubscribed.code(), Code::InvalidArgument);
        for records in [0, 100_001] {
            let request = ProduceRequest {
                topic: TOPIC.into(),
                records: vec![NewRecord::default(); records],
                ..Default::default()
            };
            assert_eq!(queue.produce(request).await.unwrap_err().code(), Code::InvalidArgument);
        }
        assert!(
            client.admin().groups().try_next().await?.is_none()
                && client.admin().topics().try_next().await?.is_none()
        );
        Ok(())
    });
}

#[test]
fn a_bad_time_in_a_header_stores_nothing() {
    on_nodes(1, async |cluster, client| {
        client.admin().create_topic(TOPIC, Some(9), Default::default()).await?;
        let mut records: Vec<_> =
            (0..20).map(|key| NewRecord { key: Some(vec![key].into()), ..Default::default() }).collect();
        records[19].headers.push(proto::Header { name: "bailee-deliver-at".into(), value: "soon".into() });
        let request = ProduceRequest { topic: TOPIC.into(), records, ..Default::default() };
        assert_eq!(raw(cluster, 1).await?.produce(request).await.unwrap_err().code(), Code::InvalidArgument);
        let refused =
            client.producer(TOPIC).await?.enqueue(Record::new("").header("bailee-deliver-at", "soon")).await;
        assert!(matches!(refused, Err(Error::Invalid(_))));
        assert!(client.admin().partitions(TOPIC).try_all(async |it| it.end_offset == 0).await?);
        Ok(())
    });
}
