//! What the kernel knows of a node's memory, CPU and disk.

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bailee_rig::{Cluster, Node};
use rustix::fs::{Advice, fadvise, major, minor, syncfs};
use walkdir::{DirEntry, WalkDir};

const LOOK: Duration = Duration::from_secs(1);
/// The share of a core that counts as rest. An idle Kafka's four processes take about 0.1.
const QUIET: f64 = 0.15;
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// The unit in which the kernel counts blocks, whatever the disk.
const SECTOR: u64 = 512;

pub fn largest(cluster: &Cluster, gauge: fn(&Node) -> Result<u64>) -> Result<u64> {
    cluster.nodes().try_fold(0, |largest, node| Ok(gauge(node)?.max(largest)))
}

/// The resident memory of the node that has the most.
pub fn largest_rss(cluster: &Cluster) -> Result<u64> {
    largest(cluster, |node| Ok(node.usage()?.rss_bytes))
}

/// The kernel's own high-water mark, since sampling could miss a peak.
pub fn peak_rss(node: &Node) -> Result<u64> {
    Ok(counter(node, "status", "VmHWM:")? << 10)
}

pub fn forget_peak_rss(node: &Node) -> Result<()> {
    let path = process_file(node, "clear_refs")?;
    fs::write(&path, "5").with_context(|| format!("writing {path}"))
}

/// What it has had from storage, and not from the page cache.
pub fn read_bytes(node: &Node) -> Result<u64> {
    counter(node, "io", "read_bytes:")
}

fn counter(node: &Node, file: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(process_file(node, file)?)?;
    let value = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(value.with_context(|| format!("the kernel gives no {label} for node {}", node.id()))?.parse()?)
}

fn process_file(node: &Node, name: &str) -> Result<String> {
    Ok(format!("/proc/{}/{name}", node.pid().context("the node is stopped")?))
}

/// Waits, but not for ever, until each of some CPU clocks has nearly stopped.
pub fn await_quiet(clocks: impl Fn() -> Vec<Duration>) {
    let (began, mut before) = (Instant::now(), clocks());
    while began.elapsed() < LONGEST_WAIT {
        thread::sleep(LOOK);
        let after = clocks();
        if before.iter().zip(&after).all(|(before, after)| *after < *before + LOOK.mul_f64(QUIET)) {
            return;
        }
        before = after;
    }
}

/// Writes out what the servers left in the page cache, and says how much their disk has then taken
/// in all, unless the file system has no single device.
///
/// A process's own count will not do: a small write to a cached file can add megabytes to it.
pub fn flush_disk() -> Result<Option<u64>> {
    let folder = File::open(env::temp_dir())?;
    syncfs(&folder)?;
    let device = folder.metadata()?.dev();
    let counters = fs::read_to_string(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device)));
    let sectors = counters.ok().and_then(|text| text.split_whitespace().nth(6)?.parse::<u64>().ok());
    Ok(sectors.map(|sectors| sectors * SECTOR))
}

/// Without the holes in files, and without the space reserved beyond their ends.
pub fn folder_bytes(folder: &Path) -> u64 {
    files(folder).flat_map(|file| file.metadata()).map(|file| file.len().min(file.blocks() * SECTOR)).sum()
}

/// Drops a folder's files from the page cache. Unlike dropping the whole cache, it needs no root.
pub fn evict(folder: &Path) -> Result<()> {
    for entry in files(folder) {
        let file = match File::open(entry.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        // Dirty pages would stay.
        file.sync_data()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// A running server may delete any of them at any time.
fn files(folder: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file())
}
