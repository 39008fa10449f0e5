//! Where Bailee departs from Kafka: no node is special to a client.

use std::collections::BTreeSet;
use std::mem;

use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, values};
use bailee_chaos::scenario::{next_node, on_cluster, start_all};
use bailee_chaos::wire::{Ack, Connection, batch};
use bailee_rig::Cluster;

#[test]
fn every_node_serves_every_partition() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 12)?;
        for id in cluster.ids() {
            let stored = queue.via(cluster.node(id).address()).fill(2)?;
            let mut member = queue.via(cluster.node(next_node(cluster, id)).address()).join()?;
            assert_eq!(member.accept(stored.len())?, delivered(&stored, 1));
            member.close(&[])?;
            member.leave()?;
        }
        Ok(())
    });
}

#[test]
fn every_node_names_the_virtual_broker_as_leader_and_the_same_home() {
    on_cluster(Cluster::bailee(3), |cluster| {
        Queue::create(cluster.node(1).address(), 3)?;
        let mut homes = BTreeSet::new();
        for node in cluster.nodes() {
            let mut connection = Connection::open(node.address())?;
            let metadata = connection.metadata()?;
            let brokers: BTreeSet<_> = metadata.brokers.iter().map(|broker| *broker.node_id).collect();
            assert_eq!(brokers, [1, 2, 3, 1000].into());
            let leaders: Vec<_> =
                metadata.topics[0].partitions.iter().map(|partition| *partition.leader_id).collect();
            assert_eq!(leaders, [1000; 3]);
            homes.insert(connection.home()?);
        }
        assert_eq!(homes.len(), 1, "{homes:?}");
        Ok(())
    });
}

#[test]
fn a_batch_repeated_on_other_nodes_is_stored_once() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let batch = batch::sequenced(queue.connect()?.init_producer()?, &["once"]);
        for node in cluster.nodes() {
            assert_eq!(Connection::open(node.address())?.produce(&queue.topic, 0, batch.clone())?, 0);
        }
        assert_eq!(values(&queue.read_back()?), ["once"]);
        Ok(())
    });
}

#[test]
fn another_node_adopts_a_session_with_its_locks_and_partitions() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.fill(1)?;
        let mut holder = queue.join()?;
        let held = holder.take()?;

        let _still_open = mem::replace(&mut holder.connection, Connection::open(cluster.node(2).address())?);
        assert_eq!(holder.poll()?, [], "adoption is no restart, so nothing is offered again");
        let mut rival = queue.join()?;
        assert_eq!(rival.poll()?, []);
        holder.acknowledge(&held, Ack::Accept)?;

        let later = queue.fill(1)?;
        assert_eq!(holder.accept(1)?, delivered(&later, 1));
        holder.close(&[])?;
        assert_eq!(queue.drain(&mut rival)?, []);
        Ok(())
    });
}

#[test]
fn a_holder_whose_node_died_keeps_its_lock_and_acknowledges_elsewhere() {
    on_cluster(Cluster::bailee(3), |cluster| {
        for victim in cluster.ids() {
            let queue = Queue::create(cluster.node(victim).address(), 1)?;
            queue.fill(1)?;
            let mut holder = queue.join()?;
            let held = holder.take()?;

            cluster.kill(victim)?;
            let queue = queue.via(cluster.node(next_node(cluster, victim)).address());
            queue.await_leaders()?;
            let mut rival = queue.join()?;
            assert_eq!(queue.drain(&mut rival)?, []);

            holder.connection = queue.connect()?;
            holder.acknowledge(&held, Ack::Accept)?;
            holder.close(&[])?;
            assert_eq!(queue.drain(&mut rival)?, []);
            start_all(cluster)?;
        }
        Ok(())
    });
}
