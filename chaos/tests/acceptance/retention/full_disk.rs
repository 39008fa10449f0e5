use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wait::{eventually, until};
use bailee_chaos::wire::{Ack, Resource, assert_refused_naming};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::KafkaStorageError;

const MIN_FREE: &str = "bailee.disk.min.free.bytes";
/// A petabyte, which makes any disk nearly full.
const TOO_MUCH: &str = "1000000000000000";

#[test]
fn a_nearly_full_disk_stops_produces_and_nothing_that_frees_space() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let node = cluster.node(1).address();
        let (behind, ahead, probe) =
            (Queue::create(node, 1)?, Queue::create(node, 1)?, Queue::create(node, 1)?);
        behind.fill(100)?;
        ahead.fill(1)?;
        let mut member = behind.join()?;
        let held = member.hold(100)?;
        ahead.join()?.accept(1)?;

        let mut admin = behind.connect()?;
        admin.set(Resource::Cluster, &[(MIN_FREE, TOO_MUCH)])?;
        for node in cluster.nodes().map(|node| node.address()) {
            until("a refusal", || Ok(probe.via(node).fill(1).err()))?;
            assert_refused_naming(ahead.via(node).fill(1), KafkaStorageError, "node ");
            assert_refused_naming(ahead.via(node).fill(1), KafkaStorageError, &behind.group);
        }
        assert_eq!(ahead.offsets(0)?, 0..1);

        member.acknowledge(&held[..50], Ack::Accept)?;
        member.acknowledge(&held[50..], Ack::Release)?;
        assert_eq!(member.accept(50)?, delivered(&records(&held[50..]), 2));
        assert_eq!(admin.delete_records(&behind.topic, 0, 100)?, 100);
        admin.delete_topic(&probe.topic.name)?;

        admin.unset(Resource::Cluster, MIN_FREE)?;
        let stored = eventually(|| behind.fill(1))?;
        assert_eq!(member.take()?, delivered(&stored, 1));
        Ok(())
    });
}
