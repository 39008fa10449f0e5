//! Measures a cluster that has many topics, partitions and groups.

mod calls;
mod estate;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::scenario::start_all;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Connection, Member};
use bailee_rig::Cluster;

pub use self::calls::Latency;
use self::estate::Estate;
use crate::idle::{self, Rest};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Scale {
    pub topics: usize,
    pub partitions: usize,
    pub groups: usize,
    pub share_partitions: usize,
    pub latencies: Vec<Latency>,
    pub rest: Rest,
    /// From starting every node after `kill -9` until the lag of every group has been read.
    pub recovery: Duration,
}

pub fn measure(cluster: &mut Cluster, topics: usize, repeats: u32, rest: Duration) -> Result<Scale> {
    start_all(cluster)?;
    let estate = Estate::build(cluster, topics)?;

    eprintln!("  timing calls");
    let members = estate.groups.iter().map(|group| group.join()).collect::<Result<_>>()?;
    let latencies = while_heartbeating(members, || calls::measure(cluster, &estate, repeats))?;

    eprintln!("  resting and restarting");
    let rest = idle::measure_rest(cluster, rest)?;
    cluster.ids().into_iter().try_for_each(|id| cluster.kill(id))?;
    let began = Instant::now();
    start_all(cluster)?;
    let node = cluster.node(1).address();
    let (asked, took) = eventually(|| {
        let asked = began.elapsed();
        Ok((asked, calls::lag(&mut Connection::open(node)?, &estate.groups)?))
    })?;

    Ok(Scale {
        topics,
        partitions: estate.partitions(),
        groups: estate.groups.len(),
        share_partitions: estate.groups.iter().map(|group| group.partitions()).sum(),
        latencies,
        rest,
        recovery: asked + took,
    })
}

/// Keeps `members` in their groups for as long as `work` takes.
fn while_heartbeating<T>(mut members: Vec<Member>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let heartbeats = scope.spawn(move || {
            let pause = HEARTBEAT_INTERVAL / members.len() as u32;
            for turn in (0..members.len()).cycle() {
                if finished.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                members[turn].heartbeat()?;
            }
            members.iter_mut().try_for_each(Member::leave)
        });
        let outcome = work();
        drop(working);
        heartbeats.join().expect("heartbeats do not panic").and(outcome)
    })
}
