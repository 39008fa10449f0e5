//! Records go by age and size, and give their disk space back.

mod full_disk;
mod limits;
mod space;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::wait::eventually;
use bailee_rig::{Builder, Cluster, NodeId};

pub const DEFAULT_RETENTION: &str = "bailee.default.retention.ms";

/// A cluster that checks retention often.
pub fn vigilant(size: NodeId) -> Builder {
    Cluster::bailee(size).set("log.retention.check.interval.ms", 200)
}

/// Waits until the partition starts at `start`.
pub fn await_start(queue: &Queue, partition: i32, start: i64) -> Result<()> {
    eventually(|| {
        let offsets = queue.offsets(partition)?;
        ensure!(offsets.start == start, "partition {partition} has {offsets:?}, and should start at {start}");
        Ok(())
    })
}
