//! How many members and sessions there may be.

use bailee_chaos::queue::Queue;
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::assert_refused;
use bailee_rig::{Builder, Cluster};
use kafka_protocol::ResponseError::{GroupMaxSizeReached, ShareSessionLimitReached};

fn with_room_for_two() -> Builder {
    Cluster::bailee(1).set("group.share.max.size", 2).set("group.share.max.share.sessions", 2)
}

#[test]
fn a_full_group_takes_a_new_member_only_when_one_leaves() {
    on_cluster(with_room_for_two(), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let (mut first, mut second) = (queue.join()?, queue.join()?);
        assert_refused(queue.join(), GroupMaxSizeReached);
        second.join()?;
        first.leave()?;
        queue.join().map(drop)
    });
}

#[test]
fn at_the_session_limit_a_new_session_opens_only_when_one_closes() {
    on_cluster(with_room_for_two(), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let (mut first, mut second) = (queue.join()?, queue.join()?);
        first.poll()?;
        second.poll()?;
        let other_group = Queue::open(queue.node, &queue.topic.name)?;
        let mut third = other_group.join()?;
        assert_refused(third.poll(), ShareSessionLimitReached);

        // Restarting a session needs no more room.
        second.session_epoch = 0;
        second.poll()?;
        first.close(&[])?;
        let stored = queue.fill(1)?;
        assert_eq!(third.take()?, delivered(&stored, 1));
        Ok(())
    });
}
