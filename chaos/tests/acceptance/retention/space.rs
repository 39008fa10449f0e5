//! Every way of removing records shrinks every node's data folder.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::batch;
use bailee_chaos::wire::log::LATEST;
use bailee_rig::{Node, NodeId, wait_for};
use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use walkdir::WalkDir;

use super::vigilant;

const BATCH_BYTES: usize = 1_000_000;
/// More than a node needs for its write-ahead log, which it may keep for reuse.
const TOPIC_BYTES: usize = 200 * BATCH_BYTES;
const PATIENCE: Duration = Duration::from_secs(90);

/// What the data folder takes on disk. Files may vanish meanwhile.
fn space(node: &Node) -> usize {
    let files = WalkDir::new(node.data_dir()).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| file.blocks() as usize * 512).sum()
}

/// Fills two topics, empties them by `remove`, and waits until less than either is left on disk.
fn returns_space(size: NodeId, remove: impl FnOnce(&Queue, &Queue) -> Result<()>) {
    on_cluster(vigilant(size), |cluster| {
        let create = || Queue::create(cluster.node(1).address(), 1);
        let (first, second, bystander) = (create()?, create()?, create()?);
        let noise = batch::plain(&[Alphanumeric.sample_string(&mut StdRng::seed_from_u64(4), BATCH_BYTES)]);
        let (mut connection, mut kept) = (first.connect()?, Vec::new());
        for _ in 0..TOPIC_BYTES / BATCH_BYTES {
            connection.produce(&first.topic, 0, noise.clone())?;
            connection.produce(&second.topic, 0, noise.clone())?;
            // These share files with the others, and must not keep them alive.
            kept.extend(bystander.fill(20)?);
        }
        let spaces = || Vec::from_iter(cluster.nodes().map(space));
        let await_all = |what, is_done: fn(usize) -> bool| {
            wait_for(what, PATIENCE, || Ok(spaces().into_iter().all(is_done).then_some(())))
                .with_context(|| format!("the folders take {:?} bytes", spaces()))
        };
        await_all("every replica", |space| space >= 2 * TOPIC_BYTES)?;

        remove(&first, &second)?;
        await_all("the space to return", |space| space < TOPIC_BYTES)?;
        assert_eq!(bystander.read_back()?, kept);
        Ok(())
    });
}

#[test]
fn retention_by_time_and_by_size_returns_space_on_every_replica() {
    returns_space(3, |by_time, by_size| {
        by_time.set_topic("retention.ms", "1")?;
        by_size.set_topic("retention.bytes", "1")
    });
}

#[test]
fn deleting_a_topic_or_its_records_returns_space() {
    returns_space(1, |deleted, emptied| {
        deleted.connect()?.delete_topic(&deleted.topic.name)?;
        emptied.connect()?.delete_records(&emptied.topic, 0, LATEST).map(drop)
    });
}
