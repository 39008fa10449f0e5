//! Raising an alarm while there is still room for acknowledgements and deletions.

use std::collections::BTreeMap;
use std::time::Duration;

use bailee_cluster::ShareReplica;
use tokio::time::{Instant, sleep};

use crate::Broker;
use crate::settings::table;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Finding the group to blame looks at every window.
const REWORD_INTERVAL: Duration = Duration::from_secs(5);
/// The default reserve is a tenth of the disk, within these. RocksDB needs it to flush and compact.
const MIN_RESERVE_BYTES: u64 = 128 << 20;
const MAX_RESERVE_BYTES: u64 = 2 << 30;

impl Broker {
    pub(super) async fn watch_disk(&self, replicas: &[ShareReplica]) {
        let mut raised_at: Option<Instant> = None;
        loop {
            match (self.shortage(), raised_at) {
                (None, None) => {}
                (None, Some(_)) => {
                    tracing::info!("the disk has room again");
                    raised_at = None;
                    self.node.set_disk_alarm(None);
                }
                (Some(_), Some(at)) if at.elapsed() < REWORD_INTERVAL => {}
                (Some(shortage), _) => {
                    let alarm = shortage + &self.blame(replicas).unwrap_or_default();
                    if raised_at.replace(Instant::now()).is_none() {
                        tracing::error!("refusing produces: {alarm}");
                    }
                    self.node.set_disk_alarm(Some(alarm));
                }
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    fn shortage(&self) -> Option<String> {
        let space = self.node.disk_space().ok()?;
        let chosen =
            self.node.catalogue(|catalogue| self.layers(catalogue, None).limit(&table::MIN_FREE_BYTES));
        let reserve = chosen.unwrap_or((space.total / 10).clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES));
        let (node, setting) = (self.node.id(), table::MIN_FREE_BYTES.name);
        (space.free < reserve).then(|| {
            format!(
                "the disk of node {node} is nearly full: {} bytes are free, and {setting} is {reserve}",
                space.free
            )
        })
    }

    fn blame(&self, replicas: &[ShareReplica]) -> Option<String> {
        let mut pinned = BTreeMap::new();
        for (group, bytes) in
            replicas.iter().flat_map(|replica| replica.read(|machine, _| machine.pinned_bytes()))
        {
            *pinned.entry(group).or_insert(0) += bytes;
        }
        let (group, bytes) =
            pinned.into_iter().max_by_key(|&(_, bytes)| bytes).filter(|&(_, bytes)| bytes > 0)?;
        let name = self.node.catalogue(|catalogue| Some(catalogue.group_by_id(group)?.name.clone()))?;
        Some(format!("; share group {name:?} is furthest behind, by about {bytes} bytes"))
    }
}
