//! A member's home is killed, and takes nothing of the member's with it.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records};
use bailee_chaos::scenario::{next_node, on_cluster, start_all};
use bailee_chaos::wait::PATIENCE;
use bailee_chaos::wire::{Ack, Member, text};
use bailee_rig::Cluster;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::messages::share_fetch_request::ForgottenTopic;

use super::{await_listing, queue_on_every_coordinator};

/// A member whose fetch outwaits the test.
fn waiting_member(queue: &Queue) -> Result<Member> {
    let mut member = queue.join()?;
    member.fetch(Duration::ZERO)?;
    let request = member.fetch_request(&[], Ack::Accept, 4 * PATIENCE);
    member.connection.send(member.version, &request)?;
    Ok(member)
}

#[test]
fn a_fetch_that_waited_at_a_killed_home_takes_no_later_record() {
    on_cluster(Cluster::bailee(3), |cluster| {
        for victim in cluster.ids() {
            let queues = queue_on_every_coordinator(cluster.node(victim).address())?;
            let _waiting = queues.iter().map(waiting_member).collect::<Result<Vec<_>>>()?;
            // Time for those fetches to reach their leaders.
            assert_eq!(queues[0].join()?.poll()?, []);

            cluster.kill(victim)?;
            for queue in queues {
                let queue = queue.via(cluster.node(next_node(cluster, victim)).address());
                let stored = queue.produce_insistently(0, "after-the-kill")?;
                assert_eq!(queue.join()?.take()?, delivered(&[stored], 1));
            }
            start_all(cluster)?;
        }
        Ok(())
    });
}

#[test]
fn a_forgotten_partition_stays_forgotten_when_another_node_adopts_the_session() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 2)?;
        let mut member = queue.join()?;
        member.fetch(Duration::ZERO)?;
        let forgotten = ForgottenTopic::default().with_topic_id(queue.topic.id).with_partitions(vec![1]);
        let request = member.fetch_request(&[], Ack::Accept, Duration::ZERO);
        member.fetch_with(&request.with_forgotten_topics_data(vec![forgotten]))?;

        cluster.kill(1)?;
        let queue = queue.via(cluster.node(2).address());
        let unwanted = queue.produce_insistently(1, "unwanted")?;
        let wanted = queue.produce_insistently(0, "wanted")?;
        member.connection = queue.connect()?;
        assert_eq!(records(&member.accept(1)?), [wanted]);
        assert_eq!(member.poll()?, []);
        assert_eq!(queue.remaining()?, delivered(&[unwanted], 1));
        Ok(())
    });
}

/// A closed connection is the one thing that makes librdkafka ask a living node for Metadata at once.
#[test]
fn librdkafka_alone_is_hung_up_on_once_when_it_heartbeats_without_its_home() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.fill(1)?;
        let mut member = queue.join()?;
        let held = member.take()?;
        let survivor = queue.via(cluster.node(2).address());
        let stays_connected = |member: &mut Member, software| {
            member.connection = survivor.connect()?;
            let hello = ApiVersionsRequest::default().with_client_software_name(text(software));
            member.connection.call(3, &hello.with_client_software_version(text("1")))?;
            member.heartbeat()?;
            let stays = member.heartbeat().is_ok();
            // The node has forgotten the member by the time that it closes its side.
            if stays {
                member.connection.finish()?;
                member.connection.read_frame()?;
            }
            anyhow::Ok(stays)
        };

        cluster.kill(1)?;
        await_listing(survivor.node, 1, false)?;
        survivor.await_leaders()?;
        assert!(stays_connected(&mut member, "apache-kafka-java")?);
        assert!(!stays_connected(&mut member, "librdkafka")?);
        assert!(stays_connected(&mut member, "librdkafka")?);

        member.connection = survivor.connect()?;
        member.acknowledge(&held, Ack::Accept)?;
        assert_eq!(survivor.remaining()?, []);
        Ok(())
    });
}
