use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use bailee_client::{Error, Failure, Job};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;

use super::*;

#[test]
fn each_ending_of_a_handler_has_its_outcome() {
    on_nodes(1, async |_, client| {
        set(&client, "share.delivery.count.limit", "3").await?;
        fill(&client, ["fine", "bad", "error", "panic"]).await?;
        let (tried, mut tries) = mpsc::unbounded_channel();
        let worker = client.worker(GROUP, [TOPIC]).retry_delays(Duration::from_millis(200), PATIENCE);
        let finished = until(async || Ok(lag(&client).await? == (0, 0)));
        let handler = async move |job: Job| {
            tried.send((job.offset(), Instant::now()))?;
            match job.text()? {
                "bad" => Err(Failure::reject("no such account")),
                "error" => "x".parse::<u8>().map(drop).map_err(Failure::from),
                "panic" => panic!("on attempt {}", job.attempt()),
                _ => Ok(()),
            }
        };
        worker.run_until(finished, handler).await?;
        let dead: Vec<_> =
            client.admin().dead_letters(GROUP, ALL).map_ok(|it| it.reason).try_collect().await?;
        assert_eq!(
            dead,
            ["no such account", "invalid digit found in string", "the handler panicked: on attempt 3"]
        );
        let times: Vec<_> =
            std::iter::from_fn(|| tries.try_recv().ok()).filter(|it| it.0 == 2).map(|it| it.1).collect();
        assert!((times[1] - times[0]).as_millis() >= 200 && (times[2] - times[1]).as_millis() >= 400);
        Ok(())
    });
}

#[test]
fn a_job_keeps_its_lock_for_many_times_its_duration() {
    on_nodes(1, async |_, client| {
        set(&client, "share.record.lock.duration.ms", "3000").await?;
        fill(&client, ["long"]).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        let lease = consumer.recv().await?;
        // Not even a shorter setting cuts it off.
        set(&client, "share.record.lock.duration.ms", "1000").await?;
        sleep(Duration::from_secs(7)).await;
        assert!(lease.is_held() && consumer.try_recv().is_none());
        Ok(lease.accept().await?)
    });
}

#[test]
fn a_lost_lock_is_reported_and_its_record_is_not_accepted() {
    on_nodes(1, async |_, client| {
        set(&client, "share.record.lock.duration.ms", "1000").await?;
        set(&client, "share.renew.acknowledge.enable", "false").await?;
        fill(&client, ["slow"]).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).max_held(1).join().await?;
        let lease = consumer.recv().await?;
        until(async || Ok(lag(&client).await? == (1, 0))).await?;
        assert!(!lease.is_held());
        assert_eq!(lease.accept().await, Err(Error::LockLost("the lock has ended".into())));
        assert_eq!(consumer.recv().await?.attempt(), 2);
        Ok(())
    });
}

#[test]
fn a_shutdown_finishes_the_running_jobs_and_costs_the_others_nothing() {
    on_nodes(1, async |cluster, client| {
        fill(&client, (0..20).map(|it| it.to_string())).await?;
        let (begun, gate) = (Arc::new(AtomicU32::new(0)), Arc::new(Semaphore::new(0)));
        let shutdown = until(async || Ok(begun.load(SeqCst) == 3 && lag(&client).await?.1 == 8));
        let handler = {
            let (begun, gate) = (begun.clone(), gate.clone());
            async move |_| {
                begun.fetch_add(1, SeqCst);
                gate.acquire().await.map(drop).map_err(Failure::from)
            }
        };
        let open_gate = async {
            // The prefetched records return while the jobs still run.
            until(async || Ok(begun.load(SeqCst) == 3 && lag(&client).await?.1 == 3)).await?;
            gate.add_permits(1);
            anyhow::Ok(())
        };
        let worker = client.worker(GROUP, [TOPIC]).concurrency(3).prefetch(5);
        let (worked, opened) = tokio::join!(worker.run_until(shutdown, handler), open_gate);
        opened.and(Ok(worked?))?;
        assert_eq!((begun.load(SeqCst), client.admin().group(GROUP).await?.member_count), (3, 0));
        let rest = counts(&receive(&mut raw(cluster, 1).await?, 20, PATIENCE).await?);
        assert_eq!(rest, (3..20).map(|offset| (offset, 1)).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_dropped_consumer_keeps_its_leases_and_then_leaves() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["kept", "dropped", "unseen"]).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        let kept = consumer.recv().await?;
        drop((consumer.recv().await?, consumer));
        until(async || Ok(lag(&client).await? == (3, 1))).await?;
        kept.accept().await?;
        until(async || Ok(client.admin().group(GROUP).await?.member_count == 0)).await?;
        assert_eq!(counts(&receive(&mut raw(cluster, 1).await?, 3, PATIENCE).await?), [(1, 2), (2, 1)]);
        Ok(())
    });
}

#[test]
fn order_pause_and_rate_limit_hold_for_native_workers() {
    on_nodes(1, async |_, client| {
        set(&client, "bailee.ordering", "key").await?;
        set(&client, "bailee.rate.limit", "20").await?;
        fill(
            &client,
            (0..21).map(|it| Record::new("").key(if it < 2 { "same".into() } else { it.to_string() })),
        )
        .await?;
        let (began, mut leases) = (Instant::now(), Vec::new());
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        while leases.len() < 20 {
            leases.push(consumer.recv().await?);
        }
        assert!(began.elapsed() >= Duration::from_millis(700) && leases.iter().all(|it| it.offset() != 1));
        set(&client, "bailee.paused", "true").await?;
        leases.remove(0).accept().await?;
        assert_eq!(lag(&client).await?, (20, 19));
        set(&client, "bailee.paused", "false").await?;
        assert_eq!(consumer.recv().await?.offset(), 1);
        Ok(())
    });
}

#[test]
fn records_that_a_stalled_consumer_has_not_begun_go_to_others_uncounted() {
    on_nodes(1, async |cluster, client| {
        set(&client, "share.record.lock.duration.ms", "3000").await?;
        fill(&client, ["begun", "b", "c"]).await?;
        let mut stalled = client.consumer(GROUP, [TOPIC]).max_held(3).join().await?;
        let _begun = stalled.recv().await?;
        let mut queue = raw(cluster, 1).await?;
        let mut rest = Vec::new();
        while counts(&rest).len() < 2 {
            rest.extend(receive(&mut queue, 2, PATIENCE).await?);
        }
        assert_eq!(counts(&rest), [(1, 1), (2, 1)]);
        let accepts =
            rest.iter().map(|it| ack(it, &it.records.iter().map(|it| it.offset).collect::<Vec<_>>(), ACCEPT));
        acknowledge(&mut queue, &accepts.collect::<Vec<_>>()).await?;
        // It has room for two again once it carries on.
        fill(&client, ["d", "e"]).await?;
        let next = [stalled.recv().await?, stalled.recv().await?];
        assert_eq!(next.each_ref().map(|lease| lease.offset()), [3, 4]);
        Ok(())
    });
}
