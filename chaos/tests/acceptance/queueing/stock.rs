//! Unmodified clients under the group's settings.

use std::time::{Duration, Instant};

use bailee_chaos::for_each_client;
use bailee_chaos::queue::{BACKOFF, ORDERING, PAUSED, RATE_LIMIT};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::stock::{Client, Event};
use bailee_chaos::wait::until;
use bailee_chaos::wire::Ack;
use bailee_chaos::wire::batch::{keyed, now_ms, timed};
use kafka_protocol::records::Record;

use super::assert_waited;

for_each_client!(a_worker_gets_one_batch_as_order_backoff_pause_and_delay_allow);
fn a_worker_gets_one_batch_as_order_backoff_pause_and_delay_allow(client: Client) {
    on_queue(1, |queue| {
        // The limit is too high to notice, but every grant must ask for its turn.
        let settings = [(ORDERING, "key"), (BACKOFF, "300"), (RATE_LIMIT, "1000")];
        queue.connect()?.set_group(&queue.group, &settings)?;
        let next_week = Record { key: Some("b".into()), ..timed("later", now_ms() + 7 * 86_400_000) };
        let stored =
            queue.produce_records(0, [next_week, keyed("a", "1"), keyed("b", "behind"), keyed("a", "2")])?;
        let mut worker = client.consumer(&queue.node.to_string(), "worker", &queue, &["explicit", "sync"])?;

        worker.next_delivery()?;
        let released = Instant::now();
        worker.answer(Ack::Release)?;
        worker.next_delivery()?;
        assert_waited(released, 300);

        queue.set(PAUSED, "true")?;
        worker.answer(Ack::Accept)?;
        until("the acceptance", || Ok((queue.progress(0)?.lag == 3).then_some(())))?;
        while let Some(event) = worker.poll(Duration::from_millis(700))? {
            assert_eq!(event, Event::Committed(0));
        }
        queue.set(PAUSED, "false")?;
        worker.next_delivery()?;
        worker.answer(Ack::Accept)?;
        worker.finish()?;

        let expected = [delivered(&stored[1..2], 1), delivered(&stored[1..2], 2), delivered(&stored[3..], 1)];
        assert_eq!(Vec::from_iter(worker.deliveries().cloned()), expected.concat());
        assert_eq!(queue.progress(0)?.lag, 2);
        Ok(())
    });
}
