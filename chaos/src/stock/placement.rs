//! Which nodes a client's records pass through.

use anyhow::{Result, ensure};
use bailee_rig::{Cluster, NodeId};

use crate::queue::Queue;
use crate::wait::{eventually, until};
use crate::wire::topics::describe_partitions_request;
use crate::wire::{Connection, check};

/// A client id that begins with `name` and has `home` as its home.
pub fn id_at_home(cluster: &Cluster, home: NodeId, name: &str) -> Result<String> {
    let address = cluster.node(home).address();
    let mut number = 0;
    until(&format!("a client id at home on node {home}"), || {
        number += 1;
        let id = format!("{name}-{number}");
        Ok((Connection::open_as(address, &id)?.home()? == address.to_string()).then_some(id))
    })
}

/// The real node that leads each partition, once each has one.
pub fn leaders(queue: &Queue) -> Result<Vec<NodeId>> {
    eventually(|| {
        let request = describe_partitions_request(&[&queue.topic.name]);
        let mut topic = queue.connect()?.call(0, &request)?.topics.remove(0);
        check(topic.error_code)?;
        ensure!(topic.partitions.len() == queue.topic.partitions as usize, "{topic:?}");
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        topic.partitions.iter().map(|partition| Ok(NodeId::try_from(*partition.leader_id)?)).collect()
    })
}
