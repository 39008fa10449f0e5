use std::time::Duration;

use bailee_chaos::queue::{DELIVERY_LIMIT, Queue};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{Ack, AcquireMode, assert_refused};
use kafka_protocol::ResponseError::InvalidRecordState;

#[test]
fn only_a_released_record_returns_in_either_version() {
    for version in [1, 2] {
        on_queue(1, |queue| {
            let stored = queue.produce(0, &["accepted", "released", "rejected"])?;
            let mut member = queue.join()?;
            member.version = version;
            let held = member.take()?;
            assert_eq!(held, delivered(&stored, 1));

            member.acknowledge(&held[..1], Ack::Accept)?;
            member.acknowledge(&held[1..2], Ack::Release)?;
            member.acknowledge(&held[2..], Ack::Reject)?;
            member.close(&[])?;
            assert_eq!(queue.remaining()?, delivered(&stored[1..2], 2));
            Ok(())
        });
    }
}

#[test]
fn acknowledgements_on_a_fetch_apply_before_it_acquires() {
    on_queue(1, |queue| {
        let stored = queue.fill(2)?;
        let mut member = queue.join()?;
        let held = member.take()?;
        let again = member.fetch_acking(&held, Ack::Release, Duration::from_secs(30))?;
        assert_eq!(again, delivered(&stored, 2));

        assert_eq!(member.fetch_acking(&again, Ack::Accept, Duration::ZERO)?, []);
        member.close(&[])?;
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn a_record_is_delivered_as_often_as_the_limit_allows_and_no_more() {
    on_queue(1, |queue| {
        queue.set(DELIVERY_LIMIT, "3")?;
        let stored = queue.fill(1)?;
        let mut member = queue.join()?;
        for count in 1..=3 {
            let held = member.take()?;
            assert_eq!(held, delivered(&stored, count));
            member.acknowledge(&held, Ack::Release)?;
        }
        assert_eq!(queue.drain(&mut member)?, []);
        Ok(())
    });
}

#[test]
fn only_the_holder_may_acknowledge() {
    on_queue(1, |queue| {
        let stored = queue.fill(1)?;
        let mut holder = queue.join()?;
        let held = holder.take()?;
        let mut rival = queue.join()?;
        assert_eq!(rival.poll()?, []);
        for ack in [Ack::Accept, Ack::Release, Ack::Reject, Ack::Renew] {
            assert_refused(rival.acknowledge(&held, ack), InvalidRecordState);
        }
        holder.acknowledge(&held, Ack::Release)?;
        assert_eq!(holder.take()?, delivered(&stored, 2));
        Ok(())
    });
}

#[test]
fn batch_optimized_rounds_a_grant_up_to_the_end_of_a_batch() {
    on_queue(1, |queue| {
        let batches = [queue.fill(10)?, queue.fill(10)?];
        let mut member = queue.join()?;
        member.max_records = 4;
        for batch in batches {
            let held = member.take()?;
            assert_eq!(held, delivered(&batch, 1));
            member.acknowledge(&held, Ack::Accept)?;
        }
        Ok(())
    });
}

#[test]
fn record_limit_cuts_a_batch_and_leaves_the_rest_uncounted() {
    on_queue(1, |queue| {
        let stored = queue.fill(10)?;
        let mut member = queue.join()?;
        (member.mode, member.max_records) = (AcquireMode::RecordLimit, 4);
        for slice in stored.chunks(4) {
            let held = member.take()?;
            assert_eq!(held, delivered(slice, 1));
            member.acknowledge(&held, Ack::Accept)?;
        }
        Ok(())
    });
}

#[test]
fn groups_on_one_topic_are_independent() {
    on_queue(1, |first| {
        let second = Queue::open(first.node, &first.topic.name)?;
        let stored = first.produce(0, &["accepted", "rejected", "released", "held"])?;
        let mut member = first.join()?;
        let held = member.take()?;
        for (index, ack) in [Ack::Accept, Ack::Reject, Ack::Release].into_iter().enumerate() {
            member.acknowledge(&held[index..=index], ack)?;
        }

        assert_eq!(second.remaining()?, delivered(&stored, 1));
        assert_eq!(first.drain(&mut member)?, delivered(&stored[2..3], 2));
        Ok(())
    });
}
