//! A member for which this node heartbeats and fetches, so that its client need only say how many
//! records it has room for.
//!
//! Its records are acknowledged by receipt, outside its session. So when its node dies, it has only
//! to join at another and say which deliveries it has.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_core::group::{check_group_name, check_member_id, check_topic_name};
use bailee_proto::{
    Budget, CoordinatorId, Heartbeat, MemberKey, PartitionSet, Reason, Recall, Receipt, Refusal,
    RefusedVerdict, Standing, Subscription, Verdict, Work, Worked,
};
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::fetch::Poll;
use super::parcels::Parcels;
use super::session::OPEN;
use super::{Fetch, LiveSession, is_current};
use crate::client::MemberName;
use crate::{Broker, Client, Habits, Listener, drain};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const MAX_RECEIPTS: usize = 100_000;
/// Of the batches of one grant, which stay in memory until the client has read them.
const GRANT_BYTES: u32 = 4 << 20;
/// After a partition was refused, which the next heartbeat will take away.
const REFUSAL_PAUSE: Duration = Duration::from_millis(100);

pub struct Enrolment {
    pub group: String,
    pub member: String,
    pub topics: Vec<String>,
    pub client_id: String,
    pub host: IpAddr,
}

/// What becomes of the records that are locked for a member as it joins.
pub enum EarlierLocks {
    /// It gets them again, as another attempt.
    Offered,
    /// It has these. The rest are put back.
    Recalled(Vec<Receipt>),
    /// They are other callers' business.
    Kept,
}

pub struct Worker {
    client: Client,
    name: MemberName,
    live: Arc<LiveSession>,
    /// The heartbeat that joins.
    joining: Heartbeat,
    /// Its epoch, and when it must next be heard from.
    standing: Mutex<(i32, Instant)>,
    /// How many of its topics were missing before its last heartbeat.
    missing: AtomicUsize,
    hung_up: AtomicBool,
}

/// A fetch that has been begun.
pub struct Taking<'a> {
    worker: &'a Worker,
    poll: Option<Poll<'a>>,
    first_try: Option<Worked>,
    was_refused: bool,
    deadline: Instant,
}

impl Worker {
    pub async fn join(
        broker: Arc<Broker>,
        enrolment: Enrolment,
        earlier: EarlierLocks,
    ) -> Result<Self, Refusal> {
        let Enrolment { group, member, topics, client_id, host } = enrolment;
        topics.iter().try_for_each(|topic| check_topic_name(topic))?;
        if let EarlierLocks::Recalled(receipts) = &earlier {
            check_receipts(receipts)?;
        }
        if broker.drain.moved.is_cancelled() {
            return Err(drain::moved());
        }
        let missing = broker.node.catalogue(|catalogue| missing_from(catalogue, &topics).count()).into();
        let (client, name) = (new_client(broker, host), (group.clone(), member.clone()));
        let joining = Heartbeat {
            group,
            member,
            epoch: JOIN,
            subscription: Some(Subscription { topics }),
            rack: None,
            client_id,
            client_host: format!("/{}", client.host()),
            from_earliest: true,
        };
        let standing = client.heartbeat(joining.clone()).await?;
        let restart = matches!(earlier, EarlierLocks::Offered);
        let live = client.open_session(&name, OPEN, Some(PartitionSet::default()), restart, None).await?;
        let (idle, hung_up) = (Mutex::new((JOIN, Instant::now())), AtomicBool::new(false));
        let worker = Self { client, name, live, joining, standing: idle, missing, hung_up };
        worker.take_up(standing);
        // From here on, a session that the catalogue lacks has ended.
        worker.broker().catch_up().await?;
        if let EarlierLocks::Recalled(receipts) = earlier {
            worker.broker().recall(&worker.live, receipts).await?;
        }
        Ok(worker)
    }

    pub fn id(&self) -> &str {
        &self.name.1
    }

    pub(super) fn broker(&self) -> &Broker {
        self.client.broker()
    }

    pub fn missing_topics(&self) -> Vec<String> {
        self.broker().node.catalogue(|catalogue| missing_from(catalogue, self.topics()).cloned().collect())
    }

    fn topics(&self) -> &[String] {
        self.joining.subscription.as_ref().map_or(&[], |subscription| &subscription.topics)
    }

    /// Keeps the worker in its group for as long as it is polled, or says why it cannot.
    pub async fn stay(&self) -> Refusal {
        let node = &self.broker().node;
        loop {
            let (missing, due) = (self.missing.load(Ordering::Relaxed), self.standing.lock().1);
            // Its first records should not wait for a heartbeat.
            let has_news = |catalogue: &GroupMachine| {
                (!is_current(catalogue, &self.live)
                    || (missing > 0 && missing_from(catalogue, self.topics()).count() < missing))
                    .then_some(())
            };
            let _ = timeout_at(due, node.catalogue_when(has_news)).await;
            if let Err(refusal) = self.heartbeat().await {
                return refusal;
            }
        }
    }

    /// After a time in which [`Worker::stay`] was not polled.
    pub(super) fn needs_heartbeat(&self) -> bool {
        let has_news = |catalogue: &GroupMachine| {
            let epoch = catalogue.group_by_id(self.live.key.group).map(|group| group.assignment_epoch);
            !is_current(catalogue, &self.live) || epoch != Some(self.standing.lock().0)
        };
        self.broker().node.catalogue(has_news) || self.standing.lock().1 <= Instant::now()
    }

    pub(super) async fn heartbeat(&self) -> Result<(), Refusal> {
        self.check_current()?;
        self.missing.store(self.missing_topics().len(), Ordering::Relaxed);
        let epoch = self.standing.lock().0;
        let standing = match self.client.heartbeat(self.heartbeat_at(epoch)).await {
            Err(refusal) if matches!(refusal.reason(), Reason::UnknownMember | Reason::FencedMemberEpoch) => {
                // It must not join again if it has left or moved through another node.
                self.broker().catch_up().await?;
                self.check_current()?;
                self.client.heartbeat(self.joining.clone()).await
            }
            standing => standing,
        };
        standing.map(|standing| self.take_up(standing))
    }

    fn heartbeat_at(&self, epoch: i32) -> Heartbeat {
        Heartbeat { epoch, subscription: None, ..self.joining.clone() }
    }

    fn check_current(&self) -> Result<(), Refusal> {
        let is_current = self.broker().node.catalogue(|catalogue| is_current(catalogue, &self.live));
        let replaced = || Reason::FencedSession.because("the worker has left, or another has taken its id");
        is_current.then_some(()).ok_or_else(replaced)
    }

    fn take_up(&self, Standing { epoch, heartbeat_ms, assignment, .. }: Standing) {
        *self.standing.lock() = (epoch, Instant::now() + Duration::from_millis(heartbeat_ms.into()));
        if let Some(assignment) = assignment {
            self.live.assign(assignment.iter().collect());
        }
    }

    /// Passes the verdicts, and begins to fetch up to `records` in the same round.
    pub async fn judge_and_take(
        &self,
        verdicts: Vec<Verdict>,
        records: u32,
        wait: Duration,
    ) -> Result<(Vec<RefusedVerdict>, Taking<'_>), Refusal> {
        let budget =
            Budget { records, bytes: GRANT_BYTES, exact: true, cohort_records: records, ..Budget::default() };
        let fetch = Fetch { add: Vec::new(), forget: Vec::new(), budget, min_bytes: 0, wait };
        let (deadline, mut refused) = (Instant::now() + wait, Vec::new());
        let poll = Poll::begin(&self.client, &self.live, &self.name.0, fetch, &mut refused).await;
        let rider =
            poll.as_ref().and_then(Poll::first_try).map(|(to, acquire)| (to, self.live.session, acquire));
        let (refused_verdicts, first_try) = self.broker().judge_with(verdicts, rider).await?;
        Ok((
            refused_verdicts,
            Taking { worker: self, poll, first_try, was_refused: !refused.is_empty(), deadline },
        ))
    }

    /// Ends the wait of the fetch under way. The next one collects whatever that was just granted.
    pub(super) fn interrupt(&self) {
        self.live.interrupt();
    }

    /// Resolves with the reason once the worker should go to another node.
    pub async fn sent_away(&self) -> Refusal {
        let (broker, mut serving) = (self.broker(), self.broker().node.watch_serving());
        tokio::select! {
            () = broker.drain.moved.cancelled() => drain::moved(),
            _ = serving.wait_for(|serving| !serving) => Reason::TimedOut.because("the node is cut off from the quorum"),
        }
    }

    /// Its client closed the connection, so it may be dead. Dropping it otherwise proves nothing.
    pub fn hang_up(self) {
        self.hung_up.store(true, Ordering::Relaxed);
    }

    /// Leaves the group, and keeps its locks.
    pub async fn retire(self) {
        if self.check_current().is_ok() {
            // If this fails, its session timeout does the same.
            drop(self.client.heartbeat(self.heartbeat_at(LEAVE)).await);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if !*self.hung_up.get_mut() {
            self.client.forget_session(&self.name, &self.live);
        }
        // Either way a newer session of the member at this node must be left alone.
        self.client.end(true);
    }
}

impl Taking<'_> {
    /// Whether [`Taking::finish`] will not wait for records.
    pub fn is_filled(&self) -> bool {
        self.first_try.as_ref().is_some_and(|worked| !worked.grants.is_empty())
    }

    /// It may end early, and empty.
    pub async fn finish(self) -> Result<Parcels, Refusal> {
        let Self { worker, poll, first_try, was_refused, deadline } = self;
        let mut refused = Vec::new();
        let haul = match poll {
            Some(poll) => poll.finish(first_try, &mut refused).await?,
            None if was_refused => None,
            None => {
                let interrupted = worker.broker().drain.moved.run_until_cancelled(worker.live.interrupted());
                let _ = timeout_at(deadline, interrupted).await;
                None
            }
        };
        if haul.is_none() && (was_refused || !refused.is_empty()) {
            sleep(REFUSAL_PAUSE).await;
        }
        Ok(Parcels::new(worker.client.broker.clone(), worker.live.session, haul.unwrap_or_default()))
    }
}

impl Broker {
    /// Takes a worker out of its group, wherever it joined. Of its locks, those that are not among
    /// `received` are put back, and the others are released.
    pub async fn dismiss_worker(
        self: &Arc<Self>,
        name: (String, String),
        received: Vec<Receipt>,
        host: IpAddr,
    ) -> Result<(), Refusal> {
        check_group_name(&name.0).and(check_member_id(&name.1)).and(check_receipts(&received))?;
        self.catch_up().await?;
        let has_session = self.node.catalogue(|catalogue| {
            let key = |(group, _)| MemberKey { group, member: name.1.clone() };
            catalogue.group(&name.0).map(key).map(|key| catalogue.session(&key).is_some())
        })?;
        let client = new_client(self.clone(), host);
        if has_session {
            // A new token, so that no fetch of the old one is granted after the recall.
            let live = client.open_session(&name, 1, None, false, None).await?;
            self.recall(&live, received).await?;
            client.close_session(&name, &live).await?;
        }
        let (group, member) = name;
        match client.heartbeat(Heartbeat { group, member, epoch: LEAVE, ..Heartbeat::default() }).await {
            Err(refusal) if refusal.reason() != Reason::UnknownMember => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Also fences the session's former node at each coordinator, before it can be granted more.
    async fn recall(&self, live: &LiveSession, received: Vec<Receipt>) -> Result<(), Refusal> {
        let mut by_coordinator = received.into_iter().into_group_map_by(|receipt| {
            self.node.catalogue(|catalogue| catalogue.coordinator_of(receipt.window.partition))
        });
        let coordinators = self.node.catalogue(|catalogue| {
            let topics = catalogue.group_by_id(live.key.group).into_iter().flat_map(|group| &group.topics);
            catalogue.coordinators_of(topics.copied())
        });
        let recall = |coordinator: CoordinatorId| {
            let received = by_coordinator.remove(&Some(coordinator)).unwrap_or_default();
            let work = Work { session: live.session, recall: Some(Recall { received }), ..Work::default() };
            self.node.call(coordinator, work)
        };
        within(HOLD, try_join_all(coordinators.into_iter().map(recall).collect_vec())).await.map(drop)
    }
}

fn missing_from<'a>(catalogue: &GroupMachine, topics: &'a [String]) -> impl Iterator<Item = &'a String> {
    topics.iter().filter(move |topic| catalogue.topic_id(topic).is_err())
}

fn new_client(broker: Arc<Broker>, host: IpAddr) -> Client {
    let client = Client::new(broker, host, Listener::Main);
    client.set_habits(Habits { gives_credit: true, ..Habits::default() });
    client
}

fn check_receipts(receipts: &[Receipt]) -> Result<(), Refusal> {
    let too_many =
        || Reason::InvalidRequest.because(format!("holdings have at most {MAX_RECEIPTS} receipts"));
    (receipts.len() <= MAX_RECEIPTS).then_some(()).ok_or_else(too_many)
}
