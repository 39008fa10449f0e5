//! The programs in `examples/`, built and started as its README says.

mod payment_retry;
mod readme;
mod workers;

use anyhow::{Result, ensure};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::groups::progress_request;
use bailee_chaos::wire::{Connection, check};
use bailee_rig::Cluster;

/// Waits until the group has no lag, and has passed exactly `records` records.
fn await_finished(cluster: &Cluster, group: &str, records: i64) -> Result<()> {
    let mut connection = Connection::open(cluster.node(1).address())?;
    eventually(|| {
        let described = connection.call(1, &progress_request(&[group]))?.groups.remove(0);
        check(described.error_code)?;
        let partitions: Vec<_> = described.topics.iter().flat_map(|topic| &topic.partitions).collect();
        let passed: i64 = partitions.iter().map(|partition| partition.start_offset).sum();
        let lagging = partitions.iter().any(|partition| partition.lag != 0);
        ensure!(passed == records && !lagging, "{group} has not finished: {partitions:#?}");
        Ok(())
    })
}
