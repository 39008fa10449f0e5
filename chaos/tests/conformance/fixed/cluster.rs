//! DescribeCluster, FindCoordinator, DescribeTopicPartitions and ListPartitionReassignments.

use anyhow::Result;
use bailee_chaos::wire::text;
use bailee_chaos::wire::topics::describe_partitions_request;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::{
    DescribeClusterRequest, FindCoordinatorRequest, ListPartitionReassignmentsRequest,
};

use super::interview::{Interview, sorted};

pub fn ask(it: &mut Interview) -> Result<()> {
    let port = i32::from(it.node.port());
    for (endpoints, kind) in [("brokers", 1), ("controllers", 2), ("an unknown endpoint type", 9)] {
        let request = DescribeClusterRequest::default().with_endpoint_type(kind);
        it.ask(&format!("describe the cluster's {endpoints}"), 2, &request, |cluster| {
            let brokers =
                cluster.brokers.iter().map(|node| (node.broker_id, node.port == port, node.is_fenced));
            (cluster.error_code, cluster.controller_id, Vec::from_iter(brokers))
        })?;
    }
    for (key, kind) in [("group", 0), ("", 0), ("group", 2), ("group", 9)] {
        let request =
            FindCoordinatorRequest::default().with_key_type(kind).with_coordinator_keys(vec![text(key)]);
        it.ask(&format!("find the coordinator of '{key}' of type {kind}"), 6, &request, |found| {
            Vec::from_iter(found.coordinators.iter().map(|it| (it.error_code, it.node_id, it.port == port)))
        })?;
    }
    it.topic("paged-a", 3)?;
    it.topic("paged-b", 2)?;
    describe_partitions(it)?;
    list_reassignments(it)
}

fn describe_partitions(it: &mut Interview) -> Result<()> {
    let both = describe_partitions_request(&["paged-b", "paged-a"]);
    let from = |topic, index| {
        both.clone()
            .with_cursor(Some(Cursor::default().with_topic_name(text(topic)).with_partition_index(index)))
    };
    let cases = [
        ("two topics", both.clone()),
        ("a page that ends inside a topic", both.clone().with_response_partition_limit(2)),
        ("a page that ends with a topic", both.clone().with_response_partition_limit(3)),
        ("a later page", from("paged-a", 2)),
        ("a page of a topic not asked for", from("other", 0)),
        ("a page at a negative partition", from("paged-a", -1)),
        ("a missing topic", describe_partitions_request(&["missing"])),
        ("an illegal name", describe_partitions_request(&["a b"])),
    ];
    for (what, request) in cases {
        it.ask(&format!("describe partitions: {what}"), 0, &request, |page| {
            let topics = page.topics.into_iter().map(|topic| {
                let partitions = topic.partitions.into_iter();
                let partitions =
                    partitions.map(|it| (it.partition_index, it.leader_id, it.replica_nodes, it.isr_nodes));
                (topic.name, topic.error_code, Vec::from_iter(partitions))
            });
            (sorted(topics), page.next_cursor.map(|next| (next.topic_name, next.partition_index)))
        })?;
    }
    Ok(())
}

fn list_reassignments(it: &mut Interview) -> Result<()> {
    for topic in [None, Some("paged-a"), Some("missing")] {
        let topics = topic.map(|name| {
            vec![
                ListPartitionReassignmentsTopics::default()
                    .with_name(text(name))
                    .with_partition_indexes(vec![0]),
            ]
        });
        let request = ListPartitionReassignmentsRequest::default().with_topics(topics);
        it.ask(&format!("list the reassignments of {topic:?}"), 0, &request, |it| {
            (it.error_code, it.topics.len())
        })?;
    }
    Ok(())
}
