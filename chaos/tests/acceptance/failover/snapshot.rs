use std::thread::sleep;
use std::time::Duration;

use bailee_chaos::queue::Queue;
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::wait::until;
use bailee_chaos::wire::Ack;
use bailee_rig::Cluster;

use super::SPREAD;

const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(100);

#[test]
fn a_node_that_missed_a_purged_log_catches_up_by_snapshot_and_serves_everything() {
    let builder = Cluster::bailee(3)
        .set("bailee.checkpoint.interval.ms", CHECKPOINT_INTERVAL.as_millis())
        .set("bailee.log.keep.bytes", 0);
    on_cluster(builder, |cluster| {
        let bulk = Queue::create(cluster.node(1).address(), SPREAD)?;
        let mut stored = bulk.fill(20)?;
        cluster.kill(3)?;
        bulk.await_leaders()?;

        // A topic, a group and record states that node 3 can learn only from snapshots.
        let jobs = Queue::create(bulk.node, 1)?;
        let job_records = jobs.produce(0, &["accepted", "released"])?;
        let mut member = jobs.join()?;
        let held = member.take()?;
        member.acknowledge(&held[1..], Ack::Release)?;
        member.close(&held[..1])?;
        for _ in 0..20 {
            stored.extend(bulk.fill(20)?);
            sleep(CHECKPOINT_INTERVAL);
        }

        start_all(cluster)?;
        until("a snapshot", || Ok(cluster.node(3).log().contains("installed snapshot").then_some(())))?;
        cluster.kill(1)?;
        let (bulk, jobs) = (bulk.via(cluster.node(3).address()), jobs.via(cluster.node(3).address()));
        bulk.await_leaders()?;
        jobs.await_leaders()?;

        stored.sort();
        assert_eq!(bulk.read_back()?, stored);
        assert_eq!(jobs.remaining()?, delivered(&job_records[1..], 2));
        Ok(())
    });
}
