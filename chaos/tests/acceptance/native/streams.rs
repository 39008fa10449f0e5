use bailee_client::proto::{AcknowledgeRequest, ConsumeRequest, ConsumeResponse, Holdings, Subscribe};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Streaming};

use super::*;

struct Stream {
    requests: mpsc::UnboundedSender<ConsumeRequest>,
    responses: Streaming<ConsumeResponse>,
}

impl Stream {
    async fn open(
        mut queue: QueueServiceClient<Channel>,
        credit: u32,
        resume: Option<&[Delivery]>,
    ) -> Result<Self> {
        let resume =
            resume.map(|held| Holdings { receipts: held.iter().map(|it| it.receipt.clone()).collect() });
        let (group, topics, worker_id) = (GROUP.into(), vec![TOPIC.into()], "raw".into());
        let subscribe = Some(Subscribe { group, topics, worker_id, resume, ..Subscribe::default() });
        let (requests, outbound) = mpsc::unbounded_channel();
        requests.send(ConsumeRequest { subscribe, credit, acknowledge: None })?;
        let mut responses = queue.consume(UnboundedReceiverStream::new(outbound)).await?.into_inner();
        assert_eq!(
            responses.message().await?.and_then(|it| it.subscribed).context("no greeting")?.worker_id,
            "raw"
        );
        Ok(Self { requests, responses })
    }

    async fn take(&mut self, records: usize) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        while counts(&deliveries).len() < records {
            deliveries.extend(self.responses.message().await?.context("the stream ended")?.deliveries);
        }
        Ok(deliveries)
    }
}

#[test]
fn a_stream_gets_just_its_credit_and_its_acknowledgements_are_answered() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a", "b", "c", "d"]).await?;
        let mut stream = Stream::open(raw(cluster, 1).await?, 2, None).await?;
        let first = stream.take(2).await?;
        let acknowledge =
            Some(AcknowledgeRequest { acknowledgements: vec![ack(&first[0], &[1], ACCEPT)], id: 7 });
        stream.requests.send(ConsumeRequest { subscribe: None, credit: 1, acknowledge })?;
        // With no more to send, it ends once its credit is used, and keeps its locks.
        let Stream { requests, mut responses } = stream;
        drop(requests);
        let (mut answers, mut deliveries) = (Vec::new(), first);
        while let Some(response) = responses.message().await? {
            answers.extend(response.acknowledged.map(|answer| (answer.id, answer.refused.len())));
            deliveries.extend(response.deliveries);
        }
        assert_eq!((counts(&deliveries), answers), (vec![(0, 1), (1, 1), (2, 1)], vec![(7, 0)]));
        assert_eq!((lag(&client).await?, client.admin().group(GROUP).await?.member_count), ((3, 2), 0));
        Ok(())
    });
}

#[test]
fn a_resumed_stream_gets_what_it_never_saw_uncounted_and_ends_the_old_one() {
    on_nodes(3, async |cluster, client| {
        let mut old = Stream::open(raw(cluster, 1).await?, 2, None).await?;
        fill(&client, ["seen"]).await?;
        let seen = old.take(1).await?;
        fill(&client, ["lost"]).await?;
        old.take(1).await?;

        let mut new = Stream::open(raw(cluster, 2).await?, 5, Some(&seen)).await?;
        assert_eq!(counts(&new.take(1).await?), [(1, 1)]);
        assert_eq!(old.responses.message().await.unwrap_err().code(), Code::Aborted);
        // Without saying what it has, it may have crashed on them.
        let mut restarted = Stream::open(raw(cluster, 3).await?, 5, None).await?;
        assert_eq!(counts(&restarted.take(2).await?), [(0, 2), (1, 2)]);
        assert_eq!(acknowledge(&mut raw(cluster, 1).await?, &[ack(&seen[0], &[0], ACCEPT)]).await?, [0; 0]);
        Ok(())
    });
}

#[test]
fn a_vanished_readers_records_return_long_before_their_locks_end() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        Stream::open(raw(cluster, 1).await?, 1, None).await?.take(1).await?;
        assert_eq!(counts(&receive(&mut raw(cluster, 1).await?, 1, PATIENCE).await?), [(0, 2)]);
        Ok(())
    });
}

#[test]
fn a_reader_that_stalls_takes_little_whatever_its_credit_and_that_returns() {
    on_nodes(1, async |cluster, client| {
        const RECORDS: u64 = 400;
        set(&client, "share.record.lock.duration.ms", "2000").await?;
        fill(&client, (0..RECORDS).map(|_| vec![7; 100_000])).await?;
        let _stalled = Stream::open(raw(cluster, 1).await?, u32::MAX, None).await?;
        until(async || Ok(lag(&client).await?.1 > 0)).await?;
        until(async || Ok(lag(&client).await?.1 == 0)).await?;

        let (mut consumer, mut had_been_taken) =
            (client.consumer(GROUP, [TOPIC]).max_held(20).join().await?, 0);
        for _ in 0..RECORDS {
            let lease = consumer.recv().await?;
            had_been_taken += u64::from(lease.attempt() > 1);
            lease.accept();
        }
        consumer.close().await?;
        // The client's own window, a few messages and a grant.
        assert!((1..=120).contains(&had_been_taken), "{had_been_taken} of {RECORDS}");
        assert_eq!(lag(&client).await?, (0, 0));
        Ok(())
    });
}

#[test]
fn so_do_those_of_a_busy_worker_that_cancels_only_its_call() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let mut stream = Stream::open(queue.clone(), 1, None).await?;
        stream.take(1).await?;
        drop(stream);
        assert_eq!(counts(&receive(&mut queue, 1, PATIENCE).await?), [(0, 2)]);
        Ok(())
    });
}

#[test]
fn a_stopping_node_sends_away_a_stream_that_has_nothing_to_read() {
    on_nodes(3, async |cluster, _| {
        let mut stream = Stream::open(raw(cluster, 1).await?, 1, None).await?;
        assert!(cluster.terminate(1)?.success());
        assert_eq!(stream.responses.message().await.unwrap_err().message(), "the node is stopping");
        Ok(())
    });
}
