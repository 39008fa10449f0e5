//! Share sessions, which outlive connections and nodes.
//!
//! A stock client throws away its acknowledgements when its session restarts. So where Kafka would
//! say that a session is not found, this node adopts it, at whatever epoch the client has reached.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bailee_cluster::{HOLD, within};
use bailee_proto::{
    CoordinatorId, EndSession, Ending, MemberKey, OpenSession, PartitionId, Reason, Refusal, Session,
    SessionOpened,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Fetch;
use super::fetch::Receipts;
use crate::Client;
use crate::client::MemberName;

pub(super) const OPEN: i32 = 0;
pub(super) const CLOSE: i32 = -1;
const MAX_PARTITIONS: usize = 100_000;

/// A session that this node serves.
pub(crate) struct LiveSession {
    pub key: MemberKey,
    pub session: Session,
    progress: Mutex<Progress>,
    /// Held for the length of a fetch.
    pub(super) receipts: tokio::sync::Mutex<Receipts>,
}

struct Progress {
    next_epoch: i32,
    partitions: BTreeSet<PartitionId>,
    /// The one that opened or adopted the session.
    connection: u64,
    /// Ends the wait of the latest fetch.
    interrupt: CancellationToken,
}

impl LiveSession {
    /// Applies the fetch's changes, and ends any earlier fetch's wait. Returns the partitions to
    /// fetch from, and what will end this fetch's wait.
    pub(super) fn begin_fetch(
        &self,
        fetch: &Fetch,
        client: &Client,
    ) -> Result<(Vec<PartitionId>, CancellationToken), Refusal> {
        let mut progress = self.progress.lock();
        if progress.partitions.len()
            + fetch.add.iter().filter(|added| !progress.partitions.contains(added)).count()
            > MAX_PARTITIONS
        {
            return Err(
                Reason::InvalidRequest.because(format!("a session has at most {MAX_PARTITIONS} partitions"))
            );
        }
        progress.partitions.extend(&fetch.add);
        for forgotten in &fetch.forget {
            progress.partitions.remove(forgotten);
        }
        std::mem::replace(&mut progress.interrupt, client.ended.child_token()).cancel();
        Ok((progress.partitions.iter().copied().collect(), progress.interrupt.clone()))
    }

    fn advance(&self, epoch: i32) -> Result<(), Refusal> {
        let mut progress = self.progress.lock();
        if epoch == CLOSE {
            progress.interrupt.cancel();
        } else if epoch == progress.next_epoch {
            progress.next_epoch = epoch_after(epoch);
        } else {
            return Err(Reason::WrongSessionEpoch
                .because(format!("the session is at epoch {}, not {epoch}", progress.next_epoch)));
        }
        Ok(())
    }
}

impl Client {
    /// The session that a request with this epoch belongs to, moved on to its next epoch.
    pub(super) async fn enter_session(
        &self,
        name: &MemberName,
        epoch: i32,
        is_fetch: bool,
    ) -> Result<Arc<LiveSession>, Refusal> {
        let known = self.find_member(name).and_then(|member| member.session.lock().clone());
        let Some(live) = known.filter(|_| epoch != OPEN) else {
            return self.open_session(name, epoch, None).await;
        };
        if let Err(refusal) = live.advance(epoch) {
            // The member may have been at another node since it was last here.
            self.broker.catch_up().await?;
            if self.broker.node.catalogue(|catalogue| catalogue.session(&live.key)) == Some(live.session) {
                return Err(refusal);
            }
            return self.open_session(name, epoch, None).await;
        }
        let reconnected = live.progress.lock().connection != self.connection;
        if is_fetch && reconnected && self.forgets_acks_on_reconnect.load(Ordering::Relaxed) {
            let partitions = live.progress.lock().partitions.clone();
            return self.open_session(name, epoch, Some(partitions)).await;
        }
        self.attach(name)?;
        Ok(live)
    }

    /// Opens or adopts the session. Later fetches name only changes to its partitions, so unless
    /// those are known an adopted session starts from the member's assignment.
    async fn open_session(
        &self,
        name: &MemberName,
        epoch: i32,
        known: Option<BTreeSet<PartitionId>>,
    ) -> Result<Arc<LiveSession>, Refusal> {
        let (group, member) = name.clone();
        let restart = epoch == OPEN || self.forgets_acks_on_reconnect.load(Ordering::Relaxed);
        let open = OpenSession { group, member: member.clone(), must_exist: epoch != OPEN, restart };
        let SessionOpened { session, assignment } =
            within(HOLD, self.broker.node.call(CoordinatorId::GROUP, open)).await?;

        let assigned = assignment.topics.iter().filter(|_| epoch != OPEN);
        let assigned =
            assigned.flat_map(|topic| (0..topic.partitions).map(|index| topic.topic.partition(index)));
        let progress = Progress {
            next_epoch: epoch_after(epoch),
            partitions: known.unwrap_or_else(|| assigned.collect()),
            connection: self.connection,
            interrupt: CancellationToken::new(),
        };
        let key = MemberKey { group: session.group, member };
        let live = Arc::new(LiveSession {
            key,
            session,
            progress: Mutex::new(progress),
            receipts: Default::default(),
        });

        let member = self.attach(name)?;
        let mut current = member.session.lock();
        if current.as_ref().is_some_and(|current| current.session.token > session.token) {
            return Err(Reason::FencedSession.because("the member opened a newer session meanwhile"));
        }
        if let Some(older) = current.replace(live.clone()) {
            older.progress.lock().interrupt.cancel();
        }
        Ok(live)
    }

    /// Returns once the member's records are available to others.
    pub(super) async fn close_session(&self, name: &MemberName, live: &LiveSession) -> Result<(), Refusal> {
        self.forget_session(name, live);
        let end =
            EndSession { member: live.key.clone(), token: live.session.token, ending: Ending::Closed.into() };
        self.broker.change_catalogue(end).await
    }

    pub(super) fn forget_session(&self, name: &MemberName, live: &LiveSession) {
        if let Some(member) = self.find_member(name) {
            member.session.lock().take_if(|current| current.session == live.session);
        }
        self.detach(name);
    }
}

fn epoch_after(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
