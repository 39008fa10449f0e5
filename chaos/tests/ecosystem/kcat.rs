//! kcat, whose old librdkafka sends old request versions.

use std::process::Command;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::values;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::batch::{DELIVER_AT, now_ms};
use bailee_rig::Cluster;

use crate::program::{Ended, Program};

fn kcat(cluster: &Cluster, arguments: &str, input: &[&str]) -> Result<Vec<String>> {
    attempt(cluster, arguments, input)?.lines()
}

fn attempt(cluster: &Cluster, arguments: &str, input: &[&str]) -> Result<Ended> {
    let mut kcat = Command::new("kcat");
    kcat.args(["-b", &cluster.bootstrap()]).args(arguments.split(' '));
    Program::start(&mut kcat)?.finish(input)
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

#[test]
fn delays_a_record_with_a_header_and_hears_of_a_bad_one() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        let produce = format!("-P -t {} -H {DELIVER_AT}=", queue.topic.name);
        attempt(cluster, &format!("{produce}tomorrow"), &["refused"])?.assert_complains("failed to validate");

        let mut member = queue.join()?;
        let due = now_ms() + 2000;
        kcat(cluster, &format!("{produce}{due}"), &["later"])?;
        assert_eq!(member.take()?[0].record.value, "later");
        assert!(now_ms() >= due, "the record came early");
        Ok(())
    });
}
