//! One fetch: find a coordinator with records for the member, and wait if there is none.
//!
//! The fetch's budget is at one coordinator at a time, so the member never gets more than it asked
//! for. The others only watch, and when one of them has records the budget moves there.
//!
//! Giving up is always safe. A grant that commits after this fetch has ended is returned to the next
//! one, which asks under the same number.

mod metered;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use bailee_core::GroupMachine;
use bailee_proto::{
    Acquire, Answer, Budget, CancelWait, CoordinatorId, Done, Fairness, Grant, GroupId, GroupRules,
    PartitionId, PartitionRefusal, Reason, Refusal, Wait, Worked,
};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Fetch, LiveSession, refuse_each};
use crate::read::{MAX_RESPONSE_BYTES, Selection};
use crate::{Broker, Client};

/// A longer wait is cut to this, and the client asks again.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(300);
/// How long past the client's wait a leader's answer is waited for.
const GRACE: Duration = Duration::from_secs(1);
/// Staying a while lets acknowledgements and the next acquisition share a command. Moving on keeps
/// one coordinator's backlog from starving the others.
const FETCHES_PER_TURN: u64 = 4;

/// A backlog is not split into shares below a member's credit divided by this, which would take many rounds.
const LEAST_SHARE_OF_CREDIT: u32 = 4;

/// What a session remembers from fetch to fetch.
#[derive(Default)]
pub(super) struct Receipts {
    /// How many grants have come from each coordinator.
    grants: BTreeMap<CoordinatorId, u64>,
    fetches: u64,
    /// Where a fetch ended without its answer. The next one asks there first.
    unanswered: Option<CoordinatorId>,
    /// The group's epoch, and how many members it had then.
    members: (i32, u32),
}

impl Receipts {
    /// How many members share the work, if that bounds this one's grants.
    fn sharing_members(&mut self, catalogue: &GroupMachine, id: GroupId, rules: &GroupRules) -> Option<u32> {
        let epoch = catalogue.group_by_id(id)?.epoch;
        if self.members.0 != epoch {
            self.members = (epoch, catalogue.members(id).count() as u32);
        }
        Some(self.members.1).filter(|&members| rules.fair_grants && members > 1)
    }
}

impl LiveSession {
    pub(crate) fn is_fetching(&self) -> bool {
        self.receipts.try_lock().is_err()
    }

    pub(super) fn may_be_owed_a_grant(&self) -> bool {
        self.receipts.try_lock().is_ok_and(|receipts| receipts.unanswered.is_some())
    }
}

/// What a fetch has got.
#[derive(Default)]
pub(super) struct Haul {
    pub grants: Vec<Grant>,
    /// The bytes of all their batches.
    pub stored: Vec<Bytes>,
    pub lock_ms: u32,
}

/// The session's partitions at one coordinator.
#[derive(Clone)]
struct Lane {
    coordinator: CoordinatorId,
    acquire: Acquire,
}

pub(super) struct Poll<'a> {
    broker: &'a Broker,
    live: &'a LiveSession,
    group: &'a str,
    /// As the client gave it.
    budget: Budget,
    receipts: MutexGuard<'a, Receipts>,
    /// The budget is with the first.
    lanes: Vec<Lane>,
    /// The budget is what the member has room for.
    is_credit: bool,
    min_bytes: u32,
    deadline: Instant,
    interrupt: CancellationToken,
}

impl<'a> Poll<'a> {
    /// None if there is nothing to fetch from, or nothing is asked for.
    pub async fn begin(
        client: &'a Client,
        live: &'a LiveSession,
        group: &'a str,
        fetch: Fetch,
        refused: &mut Vec<PartitionRefusal>,
    ) -> Option<Self> {
        let mut deadline = Instant::now() + fetch.wait.min(MAX_WAIT);
        let (partitions, interrupt) = live.begin_fetch(client);
        if fetch.budget.records == 0 || fetch.budget.bytes == 0 || interrupt.is_cancelled() {
            return None;
        }
        let broker = client.broker();
        let routes =
            broker.route(&partitions.iter().map(|&partition| partition.into()).collect::<Vec<_>>()).await;
        let mut by_coordinator: BTreeMap<_, Vec<PartitionId>> = BTreeMap::new();
        for (partition, route) in partitions.into_iter().zip(routes) {
            match route {
                Ok(route) => by_coordinator.entry(route.coordinator).or_default().push(partition),
                Err(refusal) => {
                    refused.push(PartitionRefusal { partition, refusal });
                    deadline = Instant::now();
                }
            }
        }
        if by_coordinator.is_empty() {
            return None;
        }

        let mut receipts = live.receipts.lock().await;
        let budget = Budget { bytes: fetch.budget.bytes.min(MAX_RESPONSE_BYTES), ..fetch.budget };
        // Members start at different places, so that they do not all crowd one partition.
        let start = live.session.holder.id;
        let lane = |(coordinator, mut partitions): (_, Vec<_>)| {
            let number = receipts.grants.get(&coordinator).copied().unwrap_or(0);
            rotate(&mut partitions, start + number);
            Lane { coordinator, acquire: Acquire { number, partitions, budget } }
        };
        let mut lanes: Vec<_> = by_coordinator.into_iter().map(lane).collect();
        rotate(&mut lanes, start + receipts.fetches / FETCHES_PER_TURN);
        receipts.fetches += 1;
        let unanswered = receipts.unanswered.take();
        let first = lanes.iter().position(|lane| Some(lane.coordinator) == unanswered);
        lanes.swap(0, first.unwrap_or(0));
        let (min_bytes, is_credit) = (fetch.min_bytes, client.habits().gives_credit);
        let mut poll =
            Self { broker, live, group, budget, receipts, lanes, is_credit, min_bytes, deadline, interrupt };
        poll.follow_rules();
        Some(poll)
    }

    /// Fits the budget to the group's settings and members, and the member's pace, as they are now.
    fn follow_rules(&mut self) {
        let (rules, members) = self.broker.node.catalogue(|catalogue| {
            let rules = catalogue.rules(self.group);
            (rules, self.receipts.sharing_members(catalogue, self.live.session.group, &rules))
        });
        let fairness = members.map(|members| match self.is_credit {
            true => Fairness {
                members,
                least: self.budget.records / LEAST_SHARE_OF_CREDIT,
                most: self.budget.records,
            },
            false => self.live.pace.lock().fairness(members, Instant::now()),
        });
        let budget = Budget { fairness, metered: rules.rate_limit > 0, ..self.budget };
        self.lanes.iter_mut().for_each(|lane| lane.acquire.budget = budget);
    }

    fn is_metered(&self) -> bool {
        self.lanes[0].acquire.budget.metered
    }

    /// The acquisition to send with the acknowledgements, if they go to its coordinator.
    pub fn first_try(&self) -> Option<(CoordinatorId, Acquire)> {
        (self.min_bytes <= 1 && !self.is_metered())
            .then(|| (self.lanes[0].coordinator, self.lanes[0].acquire.clone()))
    }

    /// Takes the outcome of [`Poll::first_try`], if that was sent.
    pub async fn finish(
        mut self,
        first_try: Option<Worked>,
        refused: &mut Vec<PartitionRefusal>,
    ) -> Result<Option<Haul>, Refusal> {
        let worked = match first_try {
            Some(worked) if is_answer(&worked) => worked,
            tried => {
                let (interrupt, give_up) = (self.interrupt.clone(), self.deadline + GRACE);
                let found = tokio::select! {
                    biased;
                    () = interrupt.cancelled() => None,
                    found = self.search_until_drain(tried.is_some()) => Some(found?),
                    () = sleep_until(give_up) => None,
                };
                let Some(worked) = found else {
                    self.cancel(&self.lanes);
                    self.receipts.unanswered = Some(self.lanes[0].coordinator);
                    return Ok(None);
                };
                worked
            }
        };
        if self.interrupt.is_cancelled() {
            self.receipts.unanswered = Some(self.lanes[0].coordinator).filter(|_| !worked.grants.is_empty());
            return Ok(None);
        }
        Ok(self.load(worked, refused).await)
    }

    async fn search_until_drain(&mut self, first_is_empty: bool) -> Result<Worked, Refusal> {
        let broker = self.broker;
        if let Some(found) = broker.drain.moved.run_until_cancelled(self.search(first_is_empty)).await {
            return found;
        }
        // The next fetch goes to another node, which would not know of a grant that is under way.
        self.cancel(&self.lanes);
        // Without permits, this can only collect such a grant.
        self.lanes[0].acquire.budget.metered = false;
        self.wait(&self.lanes[0], Instant::now(), false).await
    }

    /// Ends with the budget at the lane that answered.
    async fn search(&mut self, mut first_is_empty: bool) -> Result<Worked, Refusal> {
        if self.min_bytes > 1 {
            self.wait_for_enough().await;
        }
        // Past the deadline, each lane that has records still gets one try.
        let mut late_moves = self.lanes.len();
        loop {
            if self.is_metered() {
                return self.search_with_permits().await;
            }
            // Under a backlog this finds records without troubling the other coordinators.
            if self.lanes.len() > 1 && !first_is_empty {
                let worked = self.wait(&self.lanes[0], Instant::now(), false).await?;
                if is_answer(&worked) {
                    return Ok(worked);
                }
            }
            let (worked, stocked) = self.wait_while_budget_holds().await?;
            let is_late = Instant::now() >= self.deadline;
            late_moves -= usize::from(is_late);
            if is_answer(&worked) || late_moves == 0 || (is_late && stocked.is_none()) {
                return Ok(worked);
            }
            self.lanes.swap(0, stocked.unwrap_or(0));
            first_is_empty = stocked.is_none();
            self.follow_rules();
        }
    }

    /// Gives up early when the budget has become too generous: the member's pace has grown stale, or
    /// it was alone and now has company.
    async fn wait_while_budget_holds(&self) -> Result<(Worked, Option<usize>), Refusal> {
        let fairness = self.lanes[0].acquire.budget.fairness;
        let stale = fairness.and(self.live.pace.lock().starts_afresh_at());
        let mut waiting = pin!(self.wait_on_all(stale.unwrap_or(self.deadline).min(self.deadline)));
        let (group, (epoch, members)) = (self.live.session.group, self.receipts.members);
        let has_changed =
            |catalogue: &GroupMachine| catalogue.group_by_id(group).filter(|it| it.epoch != epoch).map(drop);
        tokio::select! {
            biased;
            found = &mut waiting => return found,
            () = self.broker.node.catalogue_when(has_changed), if members <= 1 => self.cancel(&self.lanes),
        }
        waiting.await
    }

    /// Waits until one lane has the bytes that the client wants at least, or else until the deadline.
    /// Says whether one has.
    async fn wait_for_enough(&mut self) -> bool {
        let watches: FuturesUnordered<_> =
            (0..self.lanes.len()).map(|place| self.watch(place, self.deadline)).collect();
        let stocked = watches.filter_map(std::future::ready).next().await;
        self.cancel(&self.lanes);
        self.lanes.swap(0, stocked.unwrap_or(0));
        self.min_bytes = 0;
        self.follow_rules();
        stocked.is_some()
    }

    /// Gives back the lane's place once it has records, or nothing at the deadline.
    async fn watch(&self, place: usize, deadline: Instant) -> Option<usize> {
        self.wait::<Done>(&self.lanes[place], deadline, true).await.ok().map(|_| place)
    }

    /// Waits with the budget at the first lane while the others watch. Returns what the budget got,
    /// and the lane that has records if there is one.
    async fn wait_on_all(&self, deadline: Instant) -> Result<(Worked, Option<usize>), Refusal> {
        let (first, others) = self.lanes.split_at(1);
        let mut budget = pin!(self.wait::<Worked>(&first[0], deadline, false));
        if others.is_empty() {
            return Ok((budget.await?, None));
        }
        let watches: FuturesUnordered<_> =
            (1..self.lanes.len()).map(|place| self.watch(place, deadline)).collect();
        let mut stocked = watches.filter_map(std::future::ready);
        let found = tokio::select! {
            biased;
            worked = &mut budget => match worked {
                Ok(worked) if !is_answer(&worked) && Instant::now() >= deadline => Ok((worked, stocked.next().await)),
                worked => worked.map(|worked| (worked, None)),
            },
            Some(place) = stocked.next() => {
                self.cancel(first);
                budget.await.map(|worked| (worked, Some(place)))
            }
        };
        self.cancel(others);
        found
    }

    /// A watch is answered `Done` when the lane has records, and otherwise fails.
    async fn wait<A: Answer>(&self, lane: &Lane, deadline: Instant, watch_only: bool) -> Result<A, Refusal> {
        let wait = || Wait {
            session: self.live.session,
            acquire: lane.acquire.clone(),
            wait_ms: ms_until(deadline),
            watch_only,
            min_bytes: self.min_bytes,
        };
        self.broker.node.ask(lane.coordinator, wait).await
    }

    fn cancel(&self, lanes: &[Lane]) {
        lanes.iter().for_each(|lane| {
            self.broker.node.tell(lane.coordinator, CancelWait { session: self.live.session })
        });
    }

    async fn load(&mut self, mut worked: Worked, refused: &mut Vec<PartitionRefusal>) -> Option<Haul> {
        for PartitionRefusal { refusal, .. } in &mut worked.refused_acquires {
            // It had a route, so its topic has been deleted since.
            if refusal.reason() == Reason::UnknownTopicOrPartition {
                *refusal = Reason::UnknownTopicId.because("the topic has been deleted");
            }
        }
        refused.append(&mut worked.refused_acquires);
        if worked.grants.is_empty() {
            return None;
        }
        let selections = worked.grants.iter().map(Selection::from);
        let coordinator = self.lanes[0].coordinator;
        let carried = std::mem::take(&mut worked.carried);
        match self.broker.load(coordinator, &selections.collect::<Vec<_>>(), carried).await {
            Ok(stored) => {
                *self.receipts.grants.entry(coordinator).or_default() += 1;
                // With no backlog left here, the next records are as likely to be elsewhere.
                let granted = granted_records(&worked);
                self.live.pace.lock().granted(
                    granted,
                    Duration::from_millis(worked.lock_ms.into()),
                    Instant::now(),
                );
                if granted < wanted_records(&self.lanes[0].acquire.budget) {
                    self.receipts.fetches = self.receipts.fetches.next_multiple_of(FETCHES_PER_TURN);
                }
                Some(Haul { grants: worked.grants, stored, lock_ms: worked.lock_ms })
            }
            Err(refusal) => {
                self.receipts.unanswered = Some(coordinator);
                refused.extend(refuse_each(worked.grants.iter().map(|grant| grant.partition), &refusal));
                None
            }
        }
    }
}

/// Rounded up, or a wait would end just before its deadline and be repeated.
fn ms_until(deadline: Instant) -> u32 {
    deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000) as u32
}

fn granted_records(worked: &Worked) -> u32 {
    let records = worked.grants.iter().flat_map(|grant| &grant.ranges).map(|range| range.end - range.first);
    records.sum::<u64>().try_into().unwrap_or(u32::MAX)
}

fn wanted_records(budget: &Budget) -> u32 {
    budget.fairness.map_or(budget.records, |fairness| fairness.most.min(budget.records))
}

fn is_answer(worked: &Worked) -> bool {
    !worked.grants.is_empty() || !worked.refused_acquires.is_empty()
}

fn rotate<T>(items: &mut [T], by: u64) {
    items.rotate_left((by % items.len() as u64) as usize);
}
