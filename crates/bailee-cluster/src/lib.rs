//! Replication: a Raft group for each coordinator, and the links between nodes.
//!
//! A [`Node`] lets its broker treat the cluster as one reliable machine. A command given to it is
//! applied once and in order, wherever the leader is and however often that changes. A question is
//! asked again of each new leader until it is answered.
//!
//! A command's way: `forward` numbers it and sends it over a `peers` link to the coordinator's
//! `leader` loop. That puts everything waiting into one entry of the `raft` log, and sends back
//! the outcomes once the entry is applied.

mod config;
mod forward;
mod founding;
mod host;
mod leader;
mod node;
mod peers;
mod presence;
mod raft;
mod replica;
mod start;
mod view;

use std::time::Duration;

use bailee_proto::{Reason, Refusal};

pub use config::{Config, LogPolicy};
pub use forward::Submitted;
pub use founding::replication;
pub use host::{Connection, Host, System, blocking, keep_blocking_work_on_this_thread};
pub use node::Node;
pub use start::Error;
pub use view::{Placement, ShareReplica};

/// How long a request is held through an election. The least patient stock client, franz-go, gives
/// up on a share request 5 s after it expected the answer.
pub const HOLD: Duration = Duration::from_secs(4);

/// Runs `work` for at most `limit`. What it had submitted by then may still take effect.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let timed_out = |_| Reason::TimedOut.because(format!("no quorum of nodes answered within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

/// Waits for a change in what `receiver` watches, and for ever if there can be none.
async fn changed<T>(receiver: &mut tokio::sync::watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        std::future::pending().await
    }
}
