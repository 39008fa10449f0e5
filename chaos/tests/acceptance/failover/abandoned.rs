//! A request that failed during an outage must not take effect after it.

use std::thread;

use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::Resource;
use bailee_chaos::wire::log::LATEST;
use bailee_rig::Cluster;

#[test]
fn deletions_that_failed_at_a_node_cut_off_spare_the_records_confirmed_since() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let mut stored = queue.fill(5)?;
        let topic = Resource::Topic(&queue.topic.name);
        let (mut deleter, mut configurer) = (queue.connect()?, queue.connect()?);
        let settings = configurer.settings(topic)?;

        // Frozen nodes would find the requests in their sockets, and could rightly apply them.
        cluster.kill(2)?;
        cluster.kill(3)?;
        thread::scope(|scope| {
            scope.spawn(|| deleter.delete_records(&queue.topic, 0, LATEST).unwrap_err());
            configurer.set(topic, &[("retention.ms", "1")]).unwrap_err();
        });

        cluster.freeze(1)?;
        cluster.start_all()?;
        cluster.wait_ready(2)?;
        let elsewhere = queue.via(cluster.node(2).address());
        stored.push(elsewhere.produce_insistently(0, "confirmed-since")?);

        cluster.thaw(1)?;
        cluster.wait_all_ready()?;
        // A node forwards in order, so these come after whatever it still had to send.
        queue.await_leaders()?;
        assert_eq!(queue.offsets(0)?.start, 0);
        assert_eq!(queue.connect()?.settings(topic)?, settings);
        assert_eq!(queue.read_back()?, stored);
        Ok(())
    });
}
