//! kcat, whose old librdkafka sends old request versions.

use std::process::Command;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::values;
use bailee_chaos::scenario::on_cluster;
use bailee_rig::Cluster;

use crate::program::Program;

fn kcat(cluster: &Cluster, arguments: &str, input: &[&str]) -> Result<Vec<String>> {
    let mut kcat = Command::new("kcat");
    kcat.args(["-b", &cluster.bootstrap()]).args(arguments.split(' '));
    Program::start(&mut kcat)?.finish(input)?.lines()
}

#[test]
fn lists_every_node_and_a_leader_for_every_partition() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let topic = Queue::create(cluster.node(1).address(), 2)?.topic.name;
        let listing = kcat(cluster, "-L", &[])?;
        let lists = |start: String| {
            assert!(listing.iter().any(|line| line.starts_with(&start)), "no `{start}` in {listing:#?}");
        };
        for node in cluster.nodes() {
            lists(format!("broker {} at {}", node.id(), node.address()));
        }
        lists("broker 1000 at 127.0.0.1:".to_owned());
        lists(format!("topic \"{topic}\" with 2 partitions:"));
        for partition in 0..2 {
            lists(format!("partition {partition}, leader 1000,"));
        }
        Ok(())
    });
}

#[test]
fn produces_to_the_partition_it_names() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 2)?;
        kcat(cluster, &format!("-P -t {} -p 1", queue.topic.name), &["one", "two"])?;
        let stored = queue.read_back()?;
        assert_eq!(values(&stored), ["one", "two"]);
        assert!(stored.iter().all(|record| record.partition == 1), "{stored:?}");
        Ok(())
    });
}
