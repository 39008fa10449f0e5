//! Unlike Metadata, the describing calls show the real nodes.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::topics::describe_partitions_request;
use bailee_chaos::wire::{Connection, assert_refused, check, text};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::{MismatchedEndpointType, UnknownTopicOrPartition};
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest};

const CONTROLLER_ENDPOINTS: i8 = 2;

fn ids(nodes: &[BrokerId]) -> BTreeSet<i32> {
    nodes.iter().map(|node| **node).collect()
}

/// Fails unless the cluster and every partition are described as having just these nodes alive.
fn check_living(cluster: &Cluster, queue: &Queue, living: &BTreeSet<i32>) -> Result<()> {
    let mut connection = queue.connect()?;
    let described = connection.call(2, &DescribeClusterRequest::default())?;
    let listed = described.brokers.iter().map(|broker| (*broker.broker_id, broker.port as u16));
    let expected = living.iter().map(|&id| (id, cluster.node(id as u32).address().port()));
    ensure!(BTreeSet::from_iter(listed) == expected.collect(), "{described:?}");
    ensure!(living.contains(&described.controller_id), "{described:?}");

    let topic = connection.call(0, &describe_partitions_request(&[&queue.topic.name]))?.topics.remove(0);
    ensure!(topic.partitions.len() == queue.topic.partitions as usize, "{topic:?}");
    for partition in topic.partitions {
        ensure!(living.contains(&partition.leader_id), "{partition:?}");
        ensure!(ids(&partition.replica_nodes) == [1, 2, 3].into(), "{partition:?}");
        ensure!(ids(&partition.isr_nodes) == *living, "{partition:?}");
    }
    Ok(())
}

#[test]
fn leaders_and_replicas_are_real_nodes_and_follow_a_kill() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(3).address(), 30)?;
        eventually(|| check_living(cluster, &queue, &[1, 2, 3].into()))?;
        cluster.kill(1)?;
        eventually(|| check_living(cluster, &queue, &[2, 3].into()))
    });
}

#[test]
fn a_broker_refuses_to_describe_controllers() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let request = DescribeClusterRequest::default().with_endpoint_type(CONTROLLER_ENDPOINTS);
        let response = Connection::open(cluster.node(1).address())?.call(1, &request)?;
        assert_refused(check(response.error_code), MismatchedEndpointType);
        Ok(())
    });
}

#[test]
fn partitions_are_described_in_pages_in_the_order_of_their_topics_names() {
    on_cluster(Cluster::bailee(1), |cluster| {
        let mut connection = Connection::open(cluster.node(1).address())?;
        for (name, partitions) in [("c", 1), ("a", 4), ("b", 2)] {
            connection.create_topic(name, partitions)?;
        }
        for names in [&[][..], &["c", "b", "a"]] {
            let mut request = describe_partitions_request(names).with_response_partition_limit(3);
            for (expected, is_last) in [("a0 a1 a2", false), ("a3 b0 b1", false), ("c0", true)] {
                let page = connection.call(0, &request)?;
                let mut listed = Vec::new();
                for topic in &page.topics {
                    let name = topic.name.as_ref().map_or("", |name| name);
                    listed
                        .extend(topic.partitions.iter().map(|one| format!("{name}{}", one.partition_index)));
                }
                assert_eq!((&*listed.join(" "), page.next_cursor.is_none()), (expected, is_last));
                request.cursor = page.next_cursor.map(|next| {
                    Cursor::default()
                        .with_topic_name(next.topic_name)
                        .with_partition_index(next.partition_index)
                });
            }
        }

        let missing = connection.call(0, &describe_partitions_request(&["missing"]))?.topics.remove(0);
        assert_eq!(missing.name, Some(text("missing")));
        assert_refused(check(missing.error_code), UnknownTopicOrPartition);
        Ok(())
    });
}
