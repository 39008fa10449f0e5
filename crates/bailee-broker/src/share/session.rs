//! Share sessions, which outlive connections and nodes.
//!
//! A stock client throws away its acknowledgements when its session restarts. So where Kafka would
//! say that a session is not found, this node adopts it, at whatever epoch the client has reached.

use std::collections::BTreeSet;
use std::sync::Arc;

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_proto::{
    ChangeSession, CoordinatorId, EndSession, Ending, MemberKey, OpenSession, PartitionId, PartitionSet,
    Reason, Refusal, Session, SessionOpened,
};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Fetch;
use super::fetch::Receipts;
use super::pace::Pace;
use crate::Client;
use crate::client::MemberName;
use crate::settings::table::MAX_SESSIONS;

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
    pub(super) pace: Mutex<Pace>,
    /// Counts against the node's limit. An adopted session is let in even without one.
    seat: Option<Arc<OwnedSemaphorePermit>>,
}

struct Progress {
    next_epoch: i32,
    partitions: BTreeSet<PartitionId>,
    /// The one that opened or adopted the session.
    connection: u64,
    /// Ends the wait of the latest fetch.
    interrupt: CancellationToken,
    /// The client has been told that this node is draining.
    redirected: bool,
}

/// False once the member has a newer session, here or elsewhere.
pub(crate) fn is_current(catalogue: &GroupMachine, live: &LiveSession) -> bool {
    catalogue.session(&live.key).is_some_and(|session| session.token <= live.session.token)
}

impl LiveSession {
    pub fn is_redirected(&self) -> bool {
        self.progress.lock().redirected
    }

    /// Says whether the client had been told before, and for which partitions to tell it.
    pub(super) fn redirect(&self) -> (bool, Vec<PartitionId>) {
        let mut progress = self.progress.lock();
        (std::mem::replace(&mut progress.redirected, true), progress.partitions.iter().copied().collect())
    }

    /// Ends any earlier fetch's wait. Returns the partitions to fetch from, and what will end this
    /// fetch's wait.
    pub(super) fn begin_fetch(&self, client: &Client) -> (Vec<PartitionId>, CancellationToken) {
        let mut progress = self.progress.lock();
        std::mem::replace(&mut progress.interrupt, client.ended.child_token()).cancel();
        (progress.partitions.iter().copied().collect(), progress.interrupt.clone())
    }

    /// Gives the session other partitions, at this node alone.
    pub(super) fn assign(&self, partitions: BTreeSet<PartitionId>) {
        let mut progress = self.progress.lock();
        if progress.partitions != partitions {
            progress.partitions = partitions;
            progress.interrupt.cancel();
        }
    }

    /// Ends the wait of the latest fetch.
    pub(super) fn interrupt(&self) {
        self.progress.lock().interrupt.cancel();
    }

    pub(super) fn interrupted(&self) -> impl Future<Output = ()> + use<> {
        self.progress.lock().interrupt.clone().cancelled_owned()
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
    /// The session that a request with this epoch belongs to, moved on to its next epoch and with
    /// the fetch's changes to its partitions.
    pub(super) async fn enter_session(
        &self,
        name: &MemberName,
        epoch: i32,
        fetch: Option<&Fetch>,
    ) -> Result<Arc<LiveSession>, Refusal> {
        let known = self.find_member(name).and_then(|member| member.session.lock().clone());
        let seat = known.as_ref().and_then(|live| live.seat.clone());
        let live = match known {
            Some(live) if epoch != OPEN && self.continues(&live, epoch, fetch.is_some()).await? => {
                self.attach(name)?;
                live
            }
            _ => {
                let first_fetch = fetch.filter(|_| epoch == OPEN);
                let added = first_fetch.map(|fetch| fetch.applied_to(&BTreeSet::new())).transpose()?;
                let partitions = added.map(|added| added.into_iter().flatten().collect());
                let restart = epoch == OPEN || self.habits().forgets_acks_on_reconnect;
                self.open_session(name, epoch, partitions, restart, seat).await?
            }
        };
        let changed =
            fetch.filter(|_| epoch > OPEN).map(|fetch| fetch.applied_to(&live.progress.lock().partitions));
        if let Some(partitions) = changed.transpose()?.flatten() {
            let (member, token) = (live.key.clone(), live.session.token);
            let change = ChangeSession { member, token, partitions: partitions.iter().copied().collect() };
            let changed = within(HOLD, self.broker.node.call(CoordinatorId::GROUP, change)).await;
            changed.inspect_err(|_| self.forget_session(name, &live))?;
            live.progress.lock().partitions = partitions;
        }
        Ok(live)
    }

    /// Whether the request carries on the session as this node has it. If not, it is adopted anew.
    async fn continues(&self, live: &LiveSession, epoch: i32, is_fetch: bool) -> Result<bool, Refusal> {
        let (advanced, node) = (live.advance(epoch), &self.broker.node);
        if advanced.is_err() || node.catalogue(|catalogue| catalogue.group_by_id(live.key.group).is_none()) {
            // The member may have been at another node since it was last here, or its group deleted.
            self.broker.catch_up().await?;
            if node.catalogue(|catalogue| catalogue.session(&live.key)) != Some(live.session) {
                return Ok(false);
            }
        }
        advanced?;
        let reconnected = live.progress.lock().connection != self.connection;
        Ok(!(is_fetch && reconnected && self.habits().forgets_acks_on_reconnect))
    }

    /// Opens the session on its first partitions, or else adopts it.
    pub(super) async fn open_session(
        &self,
        name: &MemberName,
        epoch: i32,
        partitions: Option<PartitionSet>,
        restart: bool,
        seat: Option<Arc<OwnedSemaphorePermit>>,
    ) -> Result<Arc<LiveSession>, Refusal> {
        let seat = seat.or_else(|| self.broker.sessions.clone().try_acquire_owned().ok().map(Arc::new));
        if seat.is_none() && epoch == OPEN {
            return Err(
                Reason::TooManySessions.because(format!("the node has reached {}", MAX_SESSIONS.name))
            );
        }
        let (group, member) = name.clone();
        let open = OpenSession { group, member: member.clone(), partitions, restart };
        let SessionOpened { session, partitions } =
            within(HOLD, self.broker.node.call(CoordinatorId::GROUP, open)).await?;

        let progress = Mutex::new(Progress {
            next_epoch: epoch_after(epoch),
            partitions: partitions.iter().collect(),
            connection: self.connection,
            interrupt: CancellationToken::new(),
            redirected: false,
        });
        let key = MemberKey { group: session.group, member };
        let (receipts, pace) = Default::default();
        let live = Arc::new(LiveSession { key, session, progress, receipts, pace, seat });

        let member = self.attach(name)?;
        let mut current = member.session.lock();
        if current.as_ref().is_some_and(|current| current.session.token > session.token) {
            return Err(Reason::FencedSession.because("the member opened a newer session meanwhile"));
        }
        if let Some(older) = current.replace(live.clone()) {
            older.interrupt();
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

impl Fetch {
    /// The session's partitions after this fetch, or None if they stay as they are.
    fn applied_to(
        &self,
        partitions: &BTreeSet<PartitionId>,
    ) -> Result<Option<BTreeSet<PartitionId>>, Refusal> {
        if self.add.iter().all(|added| partitions.contains(added))
            && !self.forget.iter().any(|forgotten| partitions.contains(forgotten))
        {
            return Ok(None);
        }
        let mut changed = partitions.clone();
        changed.extend(&self.add);
        for forgotten in &self.forget {
            changed.remove(forgotten);
        }
        if changed.len() > MAX_PARTITIONS {
            return Err(
                Reason::InvalidRequest.because(format!("a session has at most {MAX_PARTITIONS} partitions"))
            );
        }
        Ok((changed != *partitions).then_some(changed))
    }
}

fn epoch_after(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
