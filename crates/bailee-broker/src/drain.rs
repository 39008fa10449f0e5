//! Moving a node's clients to other nodes before it stops, so that none sees an error or a repeat.
//!
//! A stock client loses the acknowledgements that it has when its connection breaks. So a worker
//! gets no new records and is told of its new home, but keeps its connections until it holds nothing.

use std::time::Duration;

use bailee_cluster::{HOLD, within};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Broker;
use crate::settings::table;

const LOOK: Duration = Duration::from_millis(10);
/// A worker that fetches is moved by its next fetch. One that does not is dismissed after this.
const FETCH_PATIENCE: Duration = Duration::from_secs(1);
/// For the last answers to leave, and for the last leaderships to move.
const PARTING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Drain {
    /// Every client has a home elsewhere.
    pub moved: CancellationToken,
    /// The parent of every connection's dismissal.
    pub closing: CancellationToken,
    pub connections: TaskTracker,
}

impl Broker {
    /// Returns once the node can stop unnoticed, or at the drain timeout: a worker that still holds
    /// records then keeps their locks. With no quorum to take over, there is nothing to wait for.
    pub async fn drain(&self) {
        let limit = self.settings.layers().duration(&table::DRAIN_TIMEOUT_MS);
        let hand_over = async {
            if within(HOLD, self.node.begin_drain()).await.is_ok() {
                self.drain.moved.cancel();
                if timeout(limit, self.move_members()).await.is_err() {
                    tracing::warn!("some workers are still busy after {limit:?}; they keep their locks");
                }
            }
            self.drain.closing.cancel();
            self.drain.connections.close();
            let part = async {
                self.drain.connections.wait().await;
                while self.node.leads_any() {
                    sleep(LOOK).await;
                }
            };
            drop(timeout(PARTING, part).await);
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
            let mut busy = 0;
            for member in self.members.all() {
                let live = member.session.lock().clone();
                let is_here =
                    |live: &_| self.node.catalogue(|catalogue| crate::share::is_current(catalogue, live));
                match live.filter(|live| is_here(live)) {
                    Some(live) if live.holds_records() || began.elapsed() < FETCH_PATIENCE => busy += 1,
                    _ => member.dismiss(),
                }
            }
            if busy == 0 {
                return;
            }
            sleep(LOOK).await;
        }
    }
}
