use std::thread::sleep;
use std::time::{Duration, Instant};

use bailee_chaos::for_each_client;
use bailee_chaos::queue::{LOCK_DURATION, Queue};
use bailee_chaos::record::{Delivery, delivered};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::{Client, Event, Program};
use bailee_chaos::wire::Ack;
use bailee_rig::Cluster;

fn sorted_deliveries(consumer: &Program) -> Vec<Delivery> {
    let mut deliveries: Vec<_> = consumer.deliveries().cloned().collect();
    deliveries.sort();
    deliveries
}

for_each_client!(every_way_to_accept_settles_each_record_once);
fn every_way_to_accept_settles_each_record_once(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        for options in
            [["implicit", "sync"], ["implicit", "async"], ["explicit", "sync"], ["explicit", "async"]]
        {
            let queue = Queue::create(cluster.node(1).address(), 3)?;
            let mut consumer = client.consumer(&cluster.bootstrap(), "worker", &queue, &options)?;
            let mut stored = Vec::new();
            // In rounds, so that the session outlives several fetches and commits.
            for _ in 0..3 {
                for record in queue.fill(10)? {
                    stored.push(record);
                    consumer.next_delivery()?;
                    if options[0] == "explicit" {
                        consumer.answer(Ack::Accept)?;
                    }
                }
            }
            consumer.finish()?;

            stored.sort();
            assert_eq!(sorted_deliveries(&consumer), delivered(&stored, 1), "{options:?}");
            for partition in 0..3 {
                assert!(consumer.events().contains(&Event::Committed(partition)), "{options:?}");
            }
            assert_eq!(queue.remaining()?, [], "{options:?}");
        }
        Ok(())
    });
}

for_each_client!(a_released_record_returns_counted_and_a_rejected_one_never);
fn a_released_record_returns_counted_and_a_rejected_one_never(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let stored = queue.produce(0, &["accept", "release", "reject"])?;
        let mut consumer = client.consumer(&cluster.bootstrap(), "worker", &queue, &["explicit", "sync"])?;
        for (expected, ack) in delivered(&stored, 1).into_iter().zip([Ack::Accept, Ack::Release, Ack::Reject])
        {
            assert_eq!(consumer.next_delivery()?, expected);
            consumer.answer(ack)?;
        }
        assert_eq!(consumer.next_delivery()?, Delivery { record: stored[1].clone(), count: 2 });
        consumer.answer(Ack::Accept)?;
        consumer.finish()?;

        assert_eq!(consumer.deliveries().count(), 4);
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn java_keeps_a_record_past_its_lock_by_renewing() {
    const LOCK: Duration = Duration::from_secs(5);
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.set(LOCK_DURATION, &LOCK.as_millis().to_string())?;
        let job = delivered(&queue.fill(1)?, 1).remove(0);
        let mut consumer =
            Client::Java.consumer(&cluster.bootstrap(), "worker", &queue, &["explicit", "sync"])?;
        assert_eq!(consumer.next_delivery()?, job);

        let taken = Instant::now();
        while taken.elapsed() < LOCK * 3 / 2 {
            sleep(LOCK / 10);
            consumer.answer(Ack::Renew)?;
            // Java hands a renewed record to its application again, with the same count.
            assert_eq!(consumer.next_delivery()?, job);
        }
        consumer.answer(Ack::Accept)?;
        consumer.finish()?;
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn java_takes_a_large_batch_in_slices_under_record_limit() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let stored = queue.fill(20)?;
        let mut consumer =
            Client::Java.consumer(&cluster.bootstrap(), "worker", &queue, &["implicit", "sync", "5"])?;
        stored.iter().try_for_each(|_| consumer.next_delivery().map(drop))?;
        consumer.finish()?;

        assert_eq!(sorted_deliveries(&consumer), delivered(&stored, 1));
        let polls: Vec<_> =
            consumer.events().iter().filter(|event| matches!(event, Event::Polled(_))).collect();
        assert_eq!(polls, [&Event::Polled(5); 4]);
        Ok(())
    });
}
