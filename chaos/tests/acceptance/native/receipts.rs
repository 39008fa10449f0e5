use std::time::Instant;

use bailee_client::proto::DeadLetterCause;
use bailee_client::proto::acknowledgement::{Extend, Reject, Release};

use super::*;

fn release(delay_ms: u64, reason: &str) -> Outcome {
    Outcome::Release(Release {
        delay: Duration::from_millis(delay_ms).try_into().ok(),
        reason: reason.into(),
    })
}

fn reject(reason: &str) -> Outcome {
    Outcome::Reject(Reject { reason: reason.into() })
}

#[test]
fn a_receipt_is_good_on_another_node_after_its_own_has_died_and_can_be_repeated() {
    on_nodes(3, async |cluster, client| {
        fill(&client, ["a", "b", "c"]).await?;
        let delivery = receive(&mut raw(cluster, 1).await?, 3, PATIENCE).await?.remove(0);
        cluster.kill(1)?;
        let verdicts = [ack(&delivery, &[2, 0], ACCEPT), ack(&delivery, &[1], reject("no"))];
        for node in [2, 3] {
            assert_eq!(acknowledge(&mut raw(cluster, node).await?, &verdicts).await?, [0; 0]);
        }
        let opposite = [ack(&delivery, &[0, 1], ACCEPT), ack(&delivery, &[1, 2], reject(""))];
        assert_eq!(acknowledge(&mut raw(cluster, 2).await?, &opposite).await?, [1, 2]);
        assert_eq!(lag(&client).await?, (0, 0));
        Ok(())
    });
}

#[test]
fn a_late_verdict_cannot_touch_the_next_attempt_of_the_same_holder() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let first = receive(&mut queue, 1, PATIENCE).await?.remove(0);
        acknowledge(&mut queue, &[ack(&first, &[0], release(0, ""))]).await?;
        assert_eq!(counts(&receive(&mut queue, 1, PATIENCE).await?), [(0, 2)]);
        let extend = Outcome::Extend(Extend::default());
        let late = [release(0, ""), Outcome::PutBack(()), ACCEPT, reject(""), extend]
            .map(|it| ack(&first, &[0], it));
        assert_eq!(acknowledge(&mut queue, &late).await?, [0, 0, 0]);
        assert_eq!(lag(&client).await?, (1, 1));
        Ok(())
    });
}

#[test]
fn a_release_waits_for_its_delay_whatever_the_settings_become() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["a"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let (delivery, began) = (receive(&mut queue, 1, PATIENCE).await?.remove(0), Instant::now());
        acknowledge(&mut queue, &[ack(&delivery, &[0], release(1500, ""))]).await?;
        set(&client, "bailee.ordering", "key").await?;
        assert_eq!(counts(&receive(&mut queue, 1, PATIENCE).await?), [(0, 2)]);
        assert!(began.elapsed() >= Duration::from_millis(1500));
        Ok(())
    });
}

#[test]
fn an_extension_sets_the_lock_and_a_put_back_is_not_counted() {
    on_nodes(1, async |cluster, client| {
        fill(&client, ["short", "long", "back"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let delivery = receive(&mut queue, 3, PATIENCE).await?.remove(0);
        let extend =
            |seconds| Outcome::Extend(Extend { duration: Duration::from_secs(seconds).try_into().ok() });
        let verdicts = [(0, extend(1)), (1, extend(3600)), (2, Outcome::PutBack(()))];
        acknowledge(&mut queue, &verdicts.map(|(offset, outcome)| ack(&delivery, &[offset], outcome)))
            .await?;
        until(async || Ok(lag(&client).await? == (3, 1))).await?;
        let locks: Vec<_> = client.admin().in_flight(GROUP, ALL).try_collect().await?;
        assert!(locks[0].expires_in.unwrap().seconds > 3500, "{locks:?}");
        assert_eq!(counts(&receive(&mut queue, 3, PATIENCE).await?), [(0, 2), (2, 1)]);
        Ok(())
    });
}

#[test]
fn reasons_stay_with_dead_letters_and_their_copies() {
    on_nodes(1, async |cluster, client| {
        let admin = client.admin();
        let takes_dead = [("errors.deadletterqueue.group.enable".into(), "true".into())];
        admin.create_topic("dlq.jobs", None, takes_dead.into()).await?;
        set(&client, "errors.deadletterqueue.topic.name", "dlq.jobs").await?;
        set(&client, "share.delivery.count.limit", "2").await?;
        fill(&client, ["bad", "unlucky"]).await?;
        let mut queue = raw(cluster, 1).await?;
        let first = receive(&mut queue, 2, PATIENCE).await?.remove(0);
        acknowledge(
            &mut queue,
            &[ack(&first, &[0], reject(&"é".repeat(600))), ack(&first, &[1], release(0, "1"))],
        )
        .await?;
        let last = receive(&mut queue, 2, PATIENCE).await?.remove(0);
        acknowledge(&mut queue, &[ack(&last, &[1], release(60_000, "still down"))]).await?;

        let dead: Vec<_> =
            admin.dead_letters(GROUP, ALL).map_ok(|it| (it.cause(), it.reason)).try_collect().await?;
        assert_eq!(
            dead,
            [(DeadLetterCause::Rejected, "é".repeat(512)), (DeadLetterCause::Exhausted, "still down".into())]
        );
        until(async || Ok(admin.peek("dlq.jobs", 0, 0, 2).await?.len() == 2)).await?;
        let reason = admin.peek("dlq.jobs", 0, 1, 1).await?.remove(0).headers.pop().unwrap();
        assert_eq!((&*reason.name, &reason.value[..]), ("bailee-reason", &b"still down"[..]));
        Ok(())
    });
}

#[test]
fn receive_fits_a_default_client_and_puts_the_rest_back_uncounted() {
    on_nodes(1, async |cluster, client| {
        fill(&client, (0..20).map(|_| vec![7; 500_000])).await?;
        let (mut queue, mut received) = (raw(cluster, 1).await?, Vec::new());
        while received.len() < 20 {
            received.extend(counts(&receive(&mut queue, 100, PATIENCE).await?));
        }
        assert_eq!(received, (0..20).map(|offset| (offset, 1)).collect::<Vec<_>>());
        assert_eq!(receive(&mut queue, 1, Duration::ZERO).await?, []);
        Ok(())
    });
}

#[test]
fn waiting_calls_share_the_records_and_an_abandoned_one_takes_none() {
    on_nodes(3, async |cluster, client| {
        client.admin().create_topic(TOPIC, Some(24), Default::default()).await?;
        let queue = raw(cluster, 2).await?;
        let wait = async || receive(&mut queue.clone(), 1, PATIENCE).await;
        assert!(tokio::time::timeout(Duration::from_millis(500), wait()).await.is_err());
        let records = (0..8).map(|number| Record::new("").key(number.to_string()));
        let (received, ()) =
            tokio::try_join!(futures::future::try_join_all((0..8).map(|_| wait())), fill(&client, records))?;
        assert!(received.iter().all(|it| matches!(counts(it)[..], [(_, 1)])), "{received:?}");
        assert_eq!(lag(&client).await?, (8, 8));
        // Or the group could never be deleted.
        until(async || Ok(client.admin().group(GROUP).await?.member_count == 0)).await
    });
}
