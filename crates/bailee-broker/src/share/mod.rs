//! A member's share requests: acknowledge, then fetch, within its session.

mod fetch;
mod pace;
mod parcels;
mod session;
mod stand_ins;
mod verdicts;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use bailee_cluster::{HOLD, within};
use bailee_core::group::{check_group_name, check_member_id};
use bailee_proto::{
    Ack, Acquire, Budget, CoordinatorId, Grant, GrantedRange, PartitionAcks, PartitionId, PartitionRefusal,
    Reason, Refusal, Work, Worked,
};
use bytes::Bytes;
use futures::future::join_all;
use tokio::time::Instant;

use self::fetch::{Haul, MAX_WAIT, Poll};
pub use self::parcels::{Parcel, Parcels};
use self::session::{CLOSE, OPEN};
pub(crate) use self::session::{LiveSession, is_current};
pub(crate) use self::stand_ins::StandIns;
pub use self::worker::{EarlierLocks, Enrolment, Taking, Worker};
use crate::client::MemberName;
use crate::{Broker, Client, drain, read};

/// Of one request. A member's locks are far fewer, and the rest would only swell the log.
const MAX_ACK_RANGES: usize = 200_000;

/// Of an empty fetch at a draining node, which would otherwise be repeated without a pause.
const DRAINING_WAIT: Duration = Duration::from_millis(50);

pub struct ShareRequest {
    pub group: String,
    pub member: String,
    /// 0 opens the session, -1 closes it, and any other must be its next.
    pub epoch: i32,
    pub acks: Vec<PartitionAcks>,
    /// None to only acknowledge.
    pub fetch: Option<Fetch>,
}

pub struct Fetch {
    /// Changes to the partitions of the session, all of which are fetched from.
    pub add: Vec<PartitionId>,
    pub forget: Vec<PartitionId>,
    pub budget: Budget,
    /// Wait for about this many bytes, if not for longer than `wait`.
    pub min_bytes: u32,
    pub wait: Duration,
}

/// An acknowledgement that is not refused here is on disk at a quorum, as is each delivery's lock.
#[derive(Default)]
pub struct ShareResponse {
    pub lock_ms: u32,
    pub refused_acks: Vec<PartitionRefusal>,
    pub refused_fetches: Vec<PartitionRefusal>,
    pub deliveries: Vec<Delivery>,
}

pub struct Delivery {
    pub partition: PartitionId,
    pub ranges: Vec<GrantedRange>,
    /// They hold every record of the ranges, and may hold others.
    pub batches: Bytes,
}

impl Client {
    /// After [`Reason::FencedSession`], close the connection: the member has moved on.
    pub async fn share(&self, request: ShareRequest) -> Result<ShareResponse, Refusal> {
        let ShareRequest { group, member, epoch, acks, fetch } = request;
        check_group_name(&group)?;
        check_member_id(&member)?;
        let name = (group, member);
        match (epoch, &fetch) {
            (OPEN, None) => return Err(Reason::WrongSessionEpoch.because("only a fetch can open a session")),
            (OPEN, _) if !acks.is_empty() => {
                return Err(Reason::InvalidRequest.because("a new session has nothing to acknowledge"));
            }
            _ if epoch < CLOSE => {
                let is_open = self.find_member(&name).is_some_and(|member| member.session.lock().is_some());
                let reason = if is_open { Reason::WrongSessionEpoch } else { Reason::UnknownSession };
                return Err(reason.because(format!("{epoch} is not a session epoch")));
            }
            _ if acks.iter().map(|acks| acks.ranges.len()).sum::<usize>() > MAX_ACK_RANGES => {
                return Err(Reason::InvalidRequest
                    .because(format!("a request acknowledges at most {MAX_ACK_RANGES} ranges")));
            }
            _ => {}
        }
        let live = match self.enter_session(&name, epoch, fetch.as_ref()).await {
            Ok(live) => live,
            Err(refusal) => return self.without_session(refusal, epoch, &acks, fetch).await,
        };
        let result = self.exchange(&name, &live, acks, fetch.filter(|_| epoch != CLOSE)).await;
        match &result {
            Err(refusal) if refusal.reason() == Reason::FencedSession => self.forget_session(&name, &live),
            Ok(_) if epoch == CLOSE => self.close_session(&name, &live).await?,
            _ => {}
        }
        result
    }

    /// A stock client drops its acknowledgements when a whole request is refused, so where it can,
    /// this refuses partitions instead.
    async fn without_session(
        &self,
        refusal: Refusal,
        epoch: i32,
        acks: &[PartitionAcks],
        fetch: Option<Fetch>,
    ) -> Result<ShareResponse, Refusal> {
        let mut response = ShareResponse::default();
        match (refusal.reason(), fetch) {
            (Reason::UnknownGroup, Some(fetch)) => {
                let refusal = Reason::NotSubscribed.because("the share group does not exist");
                response.refused_fetches.extend(refuse_each(fetch.add, &refusal));
            }
            // As in Kafka, or the client would ask again at once.
            (Reason::TooManySessions, Some(fetch)) => {
                self.unless_ended(tokio::time::sleep(fetch.wait.min(MAX_WAIT))).await;
                return Err(refusal);
            }
            // What the request says of the session's partitions is lost, so the client must start over.
            (Reason::TimedOut, Some(fetch))
                if epoch == OPEN || !(fetch.add.is_empty() && fetch.forget.is_empty()) =>
            {
                return Err(Reason::UnknownSession.because(refusal.message));
            }
            (Reason::TimedOut, _) => {
                response.refused_acks.extend(refuse_each(acks.iter().map(|acks| acks.partition), &refusal));
            }
            _ => return Err(refusal),
        }
        Ok(response)
    }

    async fn exchange(
        &self,
        name: &MemberName,
        live: &LiveSession,
        acks: Vec<PartitionAcks>,
        fetch: Option<Fetch>,
    ) -> Result<ShareResponse, Refusal> {
        let mut response = ShareResponse::default();
        live.pace.lock().settled(settled_records(&acks), Instant::now());
        let (has_acks, moved) = (!acks.is_empty(), &self.broker.drain.moved);
        let wait = fetch.as_ref().filter(|fetch| fetch.budget.records > 0).map(|fetch| fetch.wait);
        let poll = match fetch.filter(|_| !moved.is_cancelled() || live.may_be_owed_a_grant()) {
            Some(fetch) => Poll::begin(self, live, &name.0, fetch, &mut response.refused_fetches).await,
            None => None,
        };
        let rider = poll.as_ref().and_then(Poll::first_try);
        let granted = self.broker.acknowledge(live, acks, rider, &mut response).await?;
        if let Some(poll) = poll
            && let Some(haul) = poll.finish(granted, &mut response.refused_fetches).await?
        {
            response.add(haul);
        }
        if response.lock_ms == 0 {
            response.lock_ms = self.broker.node.catalogue(|catalogue| catalogue.rules(&name.0).lock_ms);
        }
        let may_leave = || response.deliveries.is_empty() && !live.may_be_owed_a_grant();
        if let Some(wait) = wait.filter(|_| moved.is_cancelled() && may_leave()) {
            send_away(self, live, if has_acks { Duration::ZERO } else { wait }, &mut response).await;
        }
        Ok(response)
    }
}

impl ShareResponse {
    /// No range is sent without its records, because Java would answer with a gap.
    fn add(&mut self, Haul { grants, stored, lock_ms }: Haul) {
        match read::encode(&grants.iter().map(Into::into).collect::<Vec<_>>(), stored) {
            Ok(encoded) => {
                let deliver =
                    |(Grant { partition, ranges, .. }, batches)| Delivery { partition, ranges, batches };
                (self.lock_ms, self.deliveries) =
                    (lock_ms, grants.into_iter().zip(encoded).map(deliver).collect());
            }
            Err(refusal) => {
                self.refused_fetches.extend(refuse_each(grants.iter().map(|it| it.partition), &refusal))
            }
        }
    }
}

/// Tells a fetching client of its new home. Java keeps a connection that works all the same, and
/// gets empty answers until the drain closes it.
async fn send_away(client: &Client, live: &LiveSession, wait: Duration, response: &mut ShareResponse) {
    match live.redirect() {
        (was_told, partitions) if !was_told || client.habits().moves_hastily => {
            response.refused_fetches = refuse_each(partitions, &drain::moved()).collect();
        }
        _ => tokio::time::sleep(wait.min(DRAINING_WAIT)).await,
    }
}

impl Broker {
    /// Sends each coordinator its acknowledgements. If some go where `rider` does, it goes in the
    /// same command, which saves a round, and its outcome is returned.
    async fn acknowledge(
        &self,
        live: &LiveSession,
        acks: Vec<PartitionAcks>,
        mut rider: Option<(CoordinatorId, Acquire)>,
        response: &mut ShareResponse,
    ) -> Result<Option<Worked>, Refusal> {
        let routes = self.route(&acks.iter().map(|acks| acks.partition.into()).collect::<Vec<_>>()).await;
        let mut by_coordinator: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (acks, route) in acks.into_iter().zip(routes) {
            match route {
                Ok(route) => by_coordinator.entry(route.coordinator).or_default().push(acks),
                Err(refusal) => {
                    response.refused_acks.push(PartitionRefusal { partition: acks.partition, refusal })
                }
            }
        }
        let calls = by_coordinator.into_iter().map(|(coordinator, acks)| {
            let acquire = rider.take_if(|(to, _)| *to == coordinator).map(|(_, acquire)| acquire);
            let (partitions, has_rider): (Vec<_>, _) =
                (acks.iter().map(|acks| acks.partition).collect(), acquire.is_some());
            let work = Work { session: live.session, acks, acquire, ..Work::default() };
            async move { (partitions, has_rider, within(HOLD, self.node.call(coordinator, work)).await) }
        });
        let mut granted = None;
        for (partitions, has_rider, result) in join_all(calls.collect::<Vec<_>>()).await {
            match result {
                Ok(mut worked) => {
                    response.lock_ms = worked.lock_ms;
                    response.refused_acks.append(&mut worked.refused_acks);
                    granted = granted.or(has_rider.then_some(worked));
                }
                Err(refusal) if refusal.reason() == Reason::FencedSession => return Err(refusal),
                Err(refusal) => response.refused_acks.extend(refuse_each(partitions, &refusal)),
            }
        }
        Ok(granted)
    }
}

fn settled_records(acks: &[PartitionAcks]) -> u32 {
    let settled = acks.iter().flat_map(|acks| &acks.ranges).filter(|range| range.ack() != Ack::Renew);
    let records = settled.map(|range| range.end.saturating_sub(range.first)).fold(0, u64::saturating_add);
    records.try_into().unwrap_or(u32::MAX)
}

fn refuse_each(
    partitions: impl IntoIterator<Item = PartitionId>,
    refusal: &Refusal,
) -> impl Iterator<Item = PartitionRefusal> {
    partitions.into_iter().map(|partition| PartitionRefusal { partition, refusal: refusal.clone() })
}
