//! A file of a stopped node has a bit flipped, or is cut short.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bailee_chaos::queue::{Queue, unique};
use bailee_chaos::record::Stored;
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::wait::until;
use bailee_rig::{Cluster, NodeId};
use walkdir::WalkDir;

use super::rebuild;

const VICTIM: NodeId = 3;

#[derive(Clone, Copy)]
enum Target {
    WriteAheadLog,
    Table,
    BlobFile,
    Segment,
    Manifest,
    Identity,
}

type Harm = fn(&mut Vec<u8>, usize);

macro_rules! for_each_harm {
    ($module:ident, $target:ident) => {
        mod $module {
            use super::{Target, is_noticed_and_repaired};

            #[test]
            fn with_a_flipped_bit() {
                is_noticed_and_repaired(Target::$target, |bytes, at| bytes[at] ^= 1);
            }

            #[test]
            fn truncated() {
                is_noticed_and_repaired(Target::$target, Vec::truncate);
            }
        }
    };
}

for_each_harm!(write_ahead_log, WriteAheadLog);
for_each_harm!(table, Table);
for_each_harm!(blob_file, BlobFile);
for_each_harm!(segment, Segment);
for_each_harm!(manifest, Manifest);
for_each_harm!(identity, Identity);

fn is_noticed_and_repaired(target: Target, harm: Harm) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let folder = cluster.node(VICTIM).data_dir().to_owned();
        let queue = Queue::create(cluster.node(VICTIM).address(), 1)?;
        let large = queue.produce(0, &[unique("large").repeat(10_000)])?;
        let flushed = fill_log(&queue, &folder)?;
        // Starting moves what the log holds into tables and blob files.
        cluster.kill(VICTIM)?;
        start_all(cluster)?;
        queue.await_leaders()?;
        let (logged, last) = (fill_log(&queue, &folder)?, fill_log(&queue, &folder)?);
        cluster.kill(VICTIM)?;

        // Each place is one that the node must read again.
        let places = match target {
            Target::WriteAheadLog => find_any(&folder, ".log", &logged),
            Target::Table => find(&folder, ".sst", Some(&queue.topic.name)),
            Target::BlobFile => find_any(&folder, ".blob", &flushed),
            Target::Segment => find(&folder, ".batches", None),
            Target::Manifest => find(&folder, "MANIFEST", None),
            Target::Identity => find(&folder, "identity.json", None),
        };
        ensure!(!places.is_empty(), "the node has no such file");
        for (file, at) in places {
            let mut bytes = fs::read(&file)?;
            harm(&mut bytes, at);
            fs::write(file, bytes)?;
        }

        let stored = [large, flushed, logged, last].concat();
        cluster.start(VICTIM)?;
        await_verdict(cluster, || {
            if let Ok(served) = queue.read_back() {
                assert_eq!(served, stored);
            }
        })?;
        // This time it is not led to the damage.
        cluster.start(VICTIM)?;
        await_verdict(cluster, || {})?;

        rebuild(cluster, VICTIM)?;
        cluster.kill(1)?;
        queue.await_leaders()?;
        assert_eq!(queue.read_back()?, stored);
        Ok(())
    });
}

/// Produces a batch that is large enough for a blob file, and waits until the node has logged it.
fn fill_log(queue: &Queue, folder: &Path) -> Result<Vec<Stored>> {
    let stored = queue.fill(20)?;
    until("the batch to be logged", || Ok(find_any(folder, ".log", &stored).pop()))?;
    Ok(stored)
}

/// Where one of `records` is. A file's own framing may split any one of them.
fn find_any(folder: &Path, name: &str, records: &[Stored]) -> Vec<(PathBuf, usize)> {
    let mut places = records.iter().map(|record| find(folder, name, Some(&record.value)));
    places.find(|places| !places.is_empty()).unwrap_or_default()
}

/// Where `text` is, or else the middle, in each file that has `name` in its name.
fn find(folder: &Path, name: &str, text: Option<&str>) -> Vec<(PathBuf, usize)> {
    let files = WalkDir::new(folder).into_iter().flatten();
    let place = |file: walkdir::DirEntry| {
        // A running node may have deleted it since.
        let bytes = fs::read(file.path()).ok()?;
        let at = match text {
            Some(text) => bytes.windows(text.len()).position(|window| window == text.as_bytes())?,
            None => bytes.len() / 2,
        };
        Some((file.into_path(), at))
    };
    files.filter(|file| file.file_name().to_string_lossy().contains(name)).filter_map(place).collect()
}

/// Repeats `probe` until the node ends, which it must do with an error that says it is damaged.
fn await_verdict(cluster: &mut Cluster, probe: impl Fn()) -> Result<()> {
    let ending = until("the node to notice the damage", || {
        probe();
        Ok(cluster.node_mut(VICTIM).check_alive().err().map(|ending| ending.to_string()))
    })?;
    ensure!(ending.contains("exit status: 1") && ending.contains("is damaged"), "{ending}");
    Ok(())
}
