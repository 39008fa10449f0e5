use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_CAP, LOCK_DURATION, OFFSET_RESET, Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::assert_refused;
use kafka_protocol::ResponseError::InvalidConfig;

#[test]
fn a_group_starts_by_default_where_the_topic_ended_at_its_first_heartbeat() {
    on_queue(2, |queue| {
        let queue = Queue { group: unique("default"), ..queue };
        queue.fill(3)?;
        let mut member = queue.join()?;
        let before_the_first_fetch = queue.fill(3)?;
        assert_eq!(queue.drain(&mut member)?, delivered(&before_the_first_fetch, 1));
        Ok(())
    });
}

#[test]
fn an_earliest_group_starts_at_the_first_record() {
    on_queue(2, |queue| {
        let queue = Queue { group: unique("early"), ..queue };
        let stored = queue.fill(3)?;
        queue.set(OFFSET_RESET, "earliest")?;
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn an_invalid_group_setting_is_refused_with_all_that_came_with_it() {
    on_queue(1, |queue| {
        let stored = queue.fill(1)?;
        for invalid in [
            ("share.no.such.setting", "1"),
            (LOCK_DURATION, "999"),
            (LOCK_DURATION, "soon"),
            (DELIVERY_LIMIT, "0"),
            (DELIVERY_LIMIT, "1001"),
            (LOCK_CAP, "-1"),
        ] {
            println!("{invalid:?}");
            assert_refused(
                queue.connect()?.set_group(&queue.group, &[(OFFSET_RESET, "latest"), invalid]),
                InvalidConfig,
            );
        }
        assert_refused(queue.set(OFFSET_RESET, "sometime"), InvalidConfig);
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}
