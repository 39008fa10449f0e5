//! Moving a node's clients to other nodes before it stops, so that none sees an error or a repeat.
//!
//! A stock client loses the acknowledgements that it has when its connection breaks. So a worker
//! gets no new records and is told of its new home, but keeps its connections until it holds nothing.

use std::collections::HashSet;
use std::time::Duration;

use bailee_proto::{HolderId, Holders, ReadHolders, Reason, Refusal};
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Broker;
use crate::settings::table;
use crate::share::{LiveSession, is_current};

const LOOK: Duration = Duration::from_millis(25);
/// A worker that fetches is told by its next fetch. One that does not is moved untold after this.
const FETCH_PATIENCE: Duration = Duration::from_secs(1);
/// A busy producer is told by its next request. One that learns it from a closed connection may take seconds.
const PRODUCER_PATIENCE: Duration = Duration::from_millis(300);
/// For the last answers to leave.
const PARTING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Drain {
    /// Every client has a home elsewhere.
    pub moved: CancellationToken,
    /// The parent of every connection's dismissal.
    pub closing: CancellationToken,
    pub connections: TaskTracker,
}

pub(crate) fn moved() -> Refusal {
    Reason::Moved.because("the node is stopping")
}

impl Broker {
    /// Returns once the node can stop unnoticed, or at the drain timeout: a worker that still holds
    /// records then keeps their locks. With no quorum to take over, there is nothing to wait for.
    pub async fn drain(&self) {
        let limit = self.settings.layers().duration(&table::DRAIN_TIMEOUT_MS);
        let hand_over = async {
            let move_clients = async {
                if self.node.begin_drain().await.is_ok() {
                    self.drain.moved.cancel();
                    tokio::join!(self.move_members(), sleep(PRODUCER_PATIENCE));
                }
                while self.node.leads_any() {
                    sleep(LOOK).await;
                }
            };
            if timeout(limit, move_clients).await.is_err() {
                tracing::warn!(
                    "the drain has not finished in {limit:?}; workers that are still busy keep their locks"
                );
            }
            self.drain.closing.cancel();
            self.drain.connections.close();
            drop(timeout(PARTING, self.drain.connections.wait()).await);
        };
        tokio::select! {
            biased;
            () = self.node.no_heirs() => {}
            () = hand_over => {}
        }
    }

    async fn move_members(&self) {
        let began = Instant::now();
        loop {
            // Taken before the locks are read, since only then can a session get no more.
            let settled = |live: &LiveSession| {
                live.is_redirected() || (began.elapsed() >= FETCH_PATIENCE && !live.is_fetching())
            };
            let sessions = self.members.all().into_iter().map(|member| {
                let live = member.session.lock().clone();
                let live = live.filter(|live| self.node.catalogue(|catalogue| is_current(catalogue, live)));
                (member, live.map(|live| (live.session.holder, settled(&live))))
            });
            let (sessions, mut busy): (Vec<_>, _) = (sessions.collect(), false);
            let holders = self.holders().await;
            for (member, session) in sessions {
                match session {
                    Some((holder, settled)) if !settled || holders.contains(&holder) => busy = true,
                    _ => member.dismiss(),
                }
            }
            if !busy {
                return;
            }
            sleep(LOOK).await;
        }
    }

    async fn holders(&self) -> HashSet<HolderId> {
        let reads =
            self.node.share_coordinators().map(|id| self.node.ask::<_, Holders>(id, || ReadHolders {}));
        join_all(reads).await.into_iter().flatten().flat_map(|holders| holders.ids).collect()
    }
}
