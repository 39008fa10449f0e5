//! Apache Kafka's command-line tools. Maven has their classes, but not the scripts that start them.

mod configs;
mod console;
mod offsets;
mod share_groups;
mod topics;

use std::net::SocketAddr;

use anyhow::Result;
use bailee_chaos::queue::{OFFSET_RESET, Queue};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::{Connection, batch};
use bailee_rig::Cluster;
use bailee_rig::java::{self, Classpath};

use crate::program::{Ended, Program};

/// Each script's name, less `kafka-` and `.sh`, and the class that it runs.
const SCRIPTS: [(&str, &str); 11] = [
    ("cluster", "org.apache.kafka.tools.ClusterTool"),
    ("configs", "org.apache.kafka.tools.ConfigCommand"),
    ("console-producer", "org.apache.kafka.tools.ConsoleProducer"),
    ("console-share-consumer", "org.apache.kafka.tools.consumer.ConsoleShareConsumer"),
    ("delete-records", "org.apache.kafka.tools.DeleteRecordsCommand"),
    ("get-offsets", "org.apache.kafka.tools.GetOffsetShell"),
    ("groups", "org.apache.kafka.tools.GroupsCommand"),
    ("producer-perf-test", "org.apache.kafka.tools.ProducerPerformance"),
    ("share-consumer-perf-test", "org.apache.kafka.tools.ShareConsumerPerformance"),
    ("share-groups", "org.apache.kafka.tools.consumer.group.ShareGroupCommand"),
    ("topics", "org.apache.kafka.tools.TopicCommand"),
];

/// 2020-01-01T00:00:00Z, in milliseconds.
const NEW_YEAR: i64 = 1_577_836_800_000;
const DAY: i64 = 86_400_000;

const NOTHING: [&str; 0] = [];

/// The tools, pointed at one cluster.
struct Tools {
    classpath: Classpath,
    bootstrap: String,
    nodes: Vec<SocketAddr>,
}

/// Runs `scenario` on three nodes that keep records of any age.
#[track_caller]
fn with_tools(scenario: impl FnOnce(&Tools) -> Result<()>) {
    on_cluster(Cluster::bailee(3).set("log.retention.ms", -1), |cluster| scenario(&Tools::new(cluster)?));
}

impl Tools {
    fn new(cluster: &Cluster) -> Result<Self> {
        let nodes = cluster.nodes().map(|node| node.address()).collect();
        Ok(Self { classpath: java::kafka_tools()?, bootstrap: cluster.bootstrap(), nodes })
    }

    /// `command` is a script's name and its arguments, such as `topics --list`.
    fn start(&self, command: &str) -> Result<Program> {
        eprintln!("$ {command}");
        let mut words = command.split_whitespace();
        let script = words.next();
        let (_, class) = SCRIPTS.iter().find(|(name, _)| script == Some(name)).expect("a known script");
        Program::start(
            self.classpath.command(class).args(words).args(["--bootstrap-server", &self.bootstrap]),
        )
    }

    fn attempt(&self, command: &str) -> Result<Ended> {
        self.start(command)?.finish(&[])
    }

    /// The lines that a successful `command` prints.
    fn run(&self, command: &str) -> Result<Vec<String>> {
        self.attempt(command)?.lines()
    }

    /// [`Self::run`], for tools that print in no fixed order.
    fn run_sorted(&self, command: &str) -> Result<Vec<String>> {
        let mut lines = self.run(command)?;
        lines.sort();
        Ok(lines)
    }

    fn connect(&self) -> Result<Connection> {
        Connection::open(self.nodes[0])
    }

    /// The empty topic `jobs`, and the group `workers`, which starts at its beginning.
    fn queue(&self, partitions: i32) -> Result<Queue> {
        let topic = self.connect()?.create_topic("jobs", partitions)?;
        let queue = Queue { node: self.nodes[0], topic, group: "workers".to_owned() };
        queue.set(OFFSET_RESET, "earliest")?;
        Ok(queue)
    }

    /// [`Self::queue`] with two partitions, each with two records from each of 2020's first three days.
    fn dated_queue(&self) -> Result<Queue> {
        let queue = self.queue(2)?;
        for partition in 0..2 {
            for day in 0..3 {
                let batch = batch::stamped(NEW_YEAR + day * DAY, &["first", "second"]);
                self.connect()?.produce(&queue.topic, partition, batch)?;
            }
        }
        Ok(queue)
    }
}

/// Accepts all that the group can deliver and leaves it. Returns each partition's offsets.
fn drain_offsets(queue: &Queue) -> Result<Vec<Vec<i64>>> {
    let mut member = queue.join()?;
    let mut offsets = vec![Vec::new(); queue.topic.partitions as usize];
    for delivery in queue.drain(&mut member)? {
        offsets[delivery.record.partition as usize].push(delivery.record.offset);
    }
    member.leave()?;
    Ok(offsets)
}
