//! Measures a node's return after it has missed a lot of data.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::start_all;
use bailee_chaos::stock::{Flow, Launcher, Traffic, Trip, id_at_home};
use bailee_chaos::wire::batch;
use bailee_rig::{Cluster, NodeId, wait_for};

use crate::client::StockClient;
use crate::gauges::{folder_bytes, peak_rss};
use crate::statistics::percentile;

const ABSENT: NodeId = 3;
const OTHERS: [NodeId; 2] = [1, 2];
/// Three share coordinators' worth.
const PARTITIONS: i32 = 24;
const RECORD_BYTES: usize = 1000;
const BATCH_RECORDS: usize = 500;
/// For the flushes that follow the load.
const SETTLE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(3600);
const LOOK: Duration = Duration::from_millis(100);

pub struct CatchUp {
    pub bytes: u64,
    /// From the node's start until it is ready and its data folder is as large as what it missed.
    pub took: Duration,
    /// Then another node is killed. From that until every partition has taken a write.
    pub quorum: Duration,
    pub peak_rss_bytes: u64,
    pub others_peak_rss_bytes: u64,
    /// Of produce to delivery, for clients of the other nodes.
    pub p99_before: Duration,
    pub p99_during: Duration,
}

pub fn measure(
    cluster: &mut Cluster,
    client: StockClient,
    bytes: u64,
    baseline: Duration,
) -> Result<CatchUp> {
    start_all(cluster)?;
    let bulk = Queue::create(cluster.node(OTHERS[1]).address(), PARTITIONS)?;
    cluster.kill(ABSENT)?;
    bulk.await_leaders()?;
    let bytes = load(&bulk, bytes)?;

    let launcher = Launcher::new(client.into(), cluster);
    let flow =
        |home| Flow::start(&launcher, bulk.node, &id_at_home(cluster, home, "flow")?, &["implicit", "async"]);
    let mut traffic =
        Traffic { flows: OTHERS.into_iter().map(flow).collect::<Result<_>>()?, crews: Vec::new() };
    traffic.await_steady_flows()?;
    traffic.run_for(SETTLE)?;
    let steady = Instant::now();
    traffic.run_for(baseline)?;

    eprintln!("  catching up");
    let began = Instant::now();
    traffic.during(|| {
        start_all(cluster)?;
        wait_for("the node to catch up", PATIENCE, || {
            std::thread::sleep(LOOK);
            cluster.node_mut(ABSENT).check_alive()?;
            Ok((folder_bytes(cluster.node(ABSENT).data_dir()) >= bytes).then_some(()))
        })
    })?;
    let ended = Instant::now();
    traffic.wind_down()?;
    traffic.run_until("the last records", Traffic::is_done)?;
    let p99 = |period: std::ops::Range<Instant>| {
        let trips = traffic.flows.iter().flat_map(|flow| flow.trips(period.clone()));
        percentile(trips.map(Trip::delay), 99).context("no record was sent")
    };
    let others_peak_rss_bytes = peak_rss(cluster.node(OTHERS[0]))?.max(peak_rss(cluster.node(OTHERS[1]))?);

    // A folder's size is only a sign. A write that needs the node's vote is proof.
    let killed = Instant::now();
    cluster.kill(OTHERS[0])?;
    bulk.await_leaders()?;
    Ok(CatchUp {
        bytes,
        took: ended - began,
        quorum: killed.elapsed(),
        peak_rss_bytes: peak_rss(cluster.node(ABSENT))?,
        others_peak_rss_bytes,
        p99_before: p99(steady..began)?,
        p99_during: p99(began..ended)?,
    })
}

/// Produces at least `bytes`, and says how many.
fn load(queue: &Queue, bytes: u64) -> Result<u64> {
    let batch = batch::plain(&vec!["x".repeat(RECORD_BYTES); BATCH_RECORDS]);
    let batches = bytes.div_ceil(batch.len() as u64);
    eprintln!("  producing {batches} batches of {} bytes", batch.len());
    let mut connection = queue.connect()?;
    for (_, partition) in (0..batches).zip((0..PARTITIONS).cycle()) {
        connection.produce(&queue.topic, partition, batch.clone())?;
    }
    Ok(batches * batch.len() as u64)
}
