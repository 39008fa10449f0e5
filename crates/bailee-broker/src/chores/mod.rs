//! What a node does that no client asked for.
//!
//! These chores need the catalogue or the inside of a batch, and `apply` may read neither. So the
//! node that leads a share coordinator works them out and submits commands. Each is safe if a
//! deposed leader does it too.

mod admission;
mod copier;
mod copies;
mod disk;
mod retention;
mod strides;

use std::time::Duration;

use bailee_cluster::{HOLD, ShareReplica, within};
use bailee_core::ShareMachine;
use bailee_proto::{Refusal, Seek};
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use tokio::time::sleep;

use crate::{Broker, Landmark};

/// Spaces the looks at a busy coordinator, which also lets its errands share commands.
const ERRAND_PAUSE: Duration = Duration::from_millis(20);
const FOLLOWER_PAUSE: Duration = Duration::from_millis(200);
const MAX_SEEKS_AT_ONCE: usize = 1024;

impl Broker {
    /// Does the chores for as long as it is polled.
    pub async fn do_chores(&self) {
        let replicas = self.node.share_replicas().collect_vec();
        let mut chores = FuturesUnordered::new();
        chores.extend([self.enforce_retention(&replicas).boxed(), self.watch_disk(&replicas).boxed()]);
        chores.push(self.retire_idle_stand_ins().boxed());
        for replica in &replicas {
            chores.push(self.admit_records(replica).boxed());
            chores.push(self.start_windows_by_time(replica).boxed());
            chores.push(self.copy_dead_letters(replica).boxed());
        }
        chores.count().await;
    }

    /// Waits until this node leads the coordinator, and `find` finds something to do there.
    async fn errands<T>(&self, replica: &ShareReplica, find: impl Fn(&ShareMachine) -> Vec<T>) -> Vec<T> {
        let mut applied = replica.watch();
        loop {
            let leads = self.node.leads(replica.id);
            sleep(if leads { ERRAND_PAUSE } else { FOLLOWER_PAUSE }).await;
            applied.mark_unchanged();
            match replica.read(|machine, _| find(machine)) {
                errands if errands.is_empty() => drop(applied.changed().await),
                errands if leads => return errands,
                _ => {}
            }
        }
    }

    async fn start_windows_by_time(&self, replica: &ShareReplica) {
        loop {
            let seeks = self
                .errands(replica, |machine| machine.wanted_seeks().take(MAX_SEEKS_AT_ONCE).collect())
                .await;
            if let Err(refusal) = self.seek(replica, &seeks).await {
                tracing::debug!("cannot find a group's start yet: {refusal}");
            }
        }
    }

    async fn seek(&self, replica: &ShareReplica, seeks: &[Seek]) -> Result<(), Refusal> {
        let find = async |landmark: fn(&Seek) -> Landmark| {
            self.find_offsets(
                &seeks.iter().map(|seek| (seek.window.partition.into(), landmark(seek))).collect_vec(),
            )
            .await
        };
        // The ends come first, so that a record that arrives in between is not passed over.
        let (ends, starts) =
            (find(|_| Landmark::End).await, find(|seek| Landmark::Time(seek.timestamp)).await);
        let submit =
            async |((&seek, end), start): ((&Seek, Result<_, Refusal>), Result<Option<_>, Refusal>)| {
                let offset = start?.or(end?).map_or(seek.offset, |found: crate::Found| found.offset);
                within(HOLD, self.node.call(replica.id, Seek { offset, ..seek })).await.map(drop)
            };
        join_all(seeks.iter().zip(ends).zip(starts).map(submit)).await.into_iter().collect()
    }
}
