//! A member's commands, across its windows: who may act, and what happens to locks over time.

use std::collections::BTreeMap;

use bailee_proto::{
    Ack, Acquire, Append, Grant, GrantedRange, GroupId, GroupRules, HolderId, HolderRow, Lock, PartitionId,
    PartitionRefusal, PartitionRow, Reason, ReleaseHolder, Session, Stamp, WindowKey, Work, Worked,
};

use super::ShareMachine;
use super::acquire::Purse;
use super::window::{Scope, Window};
use crate::coordinator::{Context, Stop};
use crate::rows::Fault;

/// How long a holder is remembered beyond its last lock, to refuse commands still on their way.
const HOLDER_GRACE_MS: u64 = 60_000;
/// The token of a holder that has closed or is gone. It fences every session.
const ENDED: u64 = u64::MAX;

/// Partitions as they will be after the round that is being planned.
#[derive(Default)]
pub struct Arrivals(BTreeMap<PartitionId, PartitionRow>);

impl ShareMachine {
    /// How many records the group could acquire from each partition that has any, once the
    /// `arriving` batches are appended.
    pub fn acquirable(&self, group: GroupId, arriving: &Arrivals, now: Stamp) -> BTreeMap<PartitionId, u64> {
        let Some(rules) = self.rules.get(&group) else { return BTreeMap::new() };
        let count = |(key, window): (&WindowKey, &Window)| {
            let log = arriving.0.get(&key.partition).or_else(|| self.partitions.get(&key.partition))?;
            let records = window.available(rules, log, now).min(window.room(rules));
            (records > 0).then_some((key.partition, records))
        };
        self.windows_of(group).filter_map(count).collect()
    }

    /// Adds a batch that is about to be appended.
    pub fn foresee(&self, arriving: &mut Arrivals, append: &Append, now: Stamp) {
        if let Some(&log) = self.partitions.get(&append.partition) {
            super::extend(arriving.0.entry(append.partition).or_insert(log), append, now);
        }
    }

    /// Whether this acquisition has an answer of its own, even with nothing acquirable: a refusal, or
    /// records that only this holder may have.
    ///
    /// Also true, once, when applying it yields nothing but takes up a new token, which fences the
    /// former home, or finds that an unreceived grant has lapsed.
    pub fn owes_answer(&self, session: &Session, acquire: &Acquire) -> bool {
        let holder = self.holders.get(&session.holder);
        let is_paused = self.is_paused(session.group);
        let is_owed = |&partition| match self.windows.get(&WindowKey { group: session.group, partition }) {
            Some(window) => !is_paused && window.owed_to(session.holder).next().is_some(),
            None => true,
        };
        match holder {
            Some(holder) if holder.token != session.token => true,
            Some(holder) if is_unreceived(holder, acquire) => !is_paused,
            Some(holder) if is_superseded(holder, acquire) => false,
            _ => acquire.partitions.iter().any(is_owed),
        }
    }

    fn is_paused(&self, group: GroupId) -> bool {
        self.rules.get(&group).is_some_and(|rules| rules.paused)
    }

    pub(super) fn work(&mut self, context: &mut Context, work: Work) -> Result<Worked, Stop> {
        let Work { session, acks, acquire, verdicts, recall } = work;
        let GroupRules { lock_ms, backoff_ms, .. } =
            self.rules.get(&session.group).copied().unwrap_or_default();
        let deadline_ms = context.now.lock_ms + u64::from(lock_ms);
        self.check_in(context, &session)?;
        self.note_deadline(session.holder, deadline_ms);

        let mut worked = Worked { lock_ms, ..Worked::default() };
        for acks in acks {
            let key = WindowKey { group: session.group, partition: acks.partition };
            let result = self.with_window(context, key, |window, scope| {
                window.acknowledge(scope, session.holder, &acks.ranges)
            });
            match result.map_err(Stop::from).flatten() {
                Ok(()) => self.sweep_redriven(context, key)?,
                Err(Stop::Refused(refusal)) => {
                    worked.refused_acks.push(PartitionRefusal { partition: acks.partition, refusal })
                }
                Err(fault) => return Err(fault),
            }
            // The holder may be due an offer after the backoff.
            if backoff_ms > 0 && acks.ranges.iter().any(|range| range.ack() == Ack::Release) {
                let offer_ms = context.now.lock_ms + u64::from(backoff_ms);
                self.earliest_deadline_ms = self.earliest_deadline_ms.min(offer_ms);
            }
        }
        worked.refused_verdicts = self.judge(context, session.group, verdicts)?;
        if let Some(recall) = recall {
            self.recall(context, &session, &recall)?;
        }
        if let Some(acquire) = acquire {
            self.acquire(context, &session, &acquire, &mut worked)?;
        }
        Ok(worked)
    }

    /// Refuses an old token, and takes up a new one.
    fn check_in(&mut self, context: &mut Context, session: &Session) -> Result<(), Stop> {
        let known_token = self.holders.get(&session.holder).map(|holder| holder.token);
        if known_token > Some(session.token) {
            return Err(Reason::FencedSession.because("the member has a newer session").into());
        }
        if known_token.is_some_and(|token| token < session.restarted) {
            self.with_locking_windows(context, Some(session.group), |window, scope| {
                window.owe_everything_to(session.holder, &scope.rules);
                Ok(())
            })?;
        }
        let holder = self.holders.get_or_default(session.holder);
        if holder.token != session.token {
            *holder = HolderRow {
                token: session.token,
                keep_until_ms: holder.keep_until_ms,
                ..HolderRow::default()
            };
        }
        Ok(())
    }

    /// The holder may now have a lock with this deadline.
    pub(super) fn note_deadline(&mut self, holder: HolderId, deadline_ms: u64) {
        self.earliest_deadline_ms = self.earliest_deadline_ms.min(deadline_ms);
        if let Some(holder) = self.holders.get_mut(&holder) {
            holder.keep_until_ms = holder.keep_until_ms.max(deadline_ms + HOLDER_GRACE_MS);
        }
    }

    fn acquire(
        &mut self,
        context: &mut Context,
        session: &Session,
        acquire: &Acquire,
        worked: &mut Worked,
    ) -> Result<(), Fault> {
        let is_paused = self.is_paused(session.group);
        let holder = self.holders.get_or_default(session.holder);
        let unreceived = is_unreceived(holder, acquire);
        // To its worker an unreceived grant would be a new one, so it too waits out a pause.
        if is_superseded(holder, acquire) || (unreceived && is_paused) {
            return Ok(());
        }
        let mut last_grant = std::mem::take(&mut holder.last_grant);
        if unreceived {
            last_grant.retain_mut(|grant| self.revive(context, session, grant));
            worked.grants = last_grant;
        }
        if worked.grants.is_empty() {
            self.fill(context, session, acquire, worked)?;
        }
        let holder = self.holders.get_or_default(session.holder);
        holder.last_grant_number = acquire.number;
        holder.last_grant = worked.grants.clone();
        Ok(())
    }

    fn fill(
        &mut self,
        context: &mut Context,
        session: &Session,
        acquire: &Acquire,
        worked: &mut Worked,
    ) -> Result<(), Fault> {
        let key = |partition| WindowKey { group: session.group, partition };
        // It began to wait before the limit was set, and its home must ask for permits first.
        if !acquire.budget.metered && self.rules.get(&session.group).is_some_and(|rules| rules.rate_limit > 0)
        {
            return Ok(());
        }
        let backlog = self.backlog(session.group, acquire, context.clocks);
        let mut purse = Purse::new(acquire.budget, backlog);
        for &partition in &acquire.partitions {
            if purse.is_empty() {
                break;
            }
            let result = self.with_window(context, key(partition), |window, scope| {
                window.wake(scope, u64::from(acquire.budget.records).min(window.room(&scope.rules)))?;
                window.acquire(scope, session.holder, &mut purse)
            });
            match result {
                Ok(grant) => worked.grants.extend(grant?),
                Err(refusal) => worked.refused_acquires.push(PartitionRefusal { partition, refusal }),
            }
        }
        Ok(())
    }

    /// What the members have to share, counted as far as it bears on this one's grant.
    fn backlog(&self, group: GroupId, acquire: &Acquire, now: Stamp) -> u64 {
        let (Some(fairness), Some(rules)) = (acquire.budget.fairness, self.rules.get(&group)) else {
            return 0;
        };
        let plenty = u64::from(fairness.members) * u64::from(fairness.most);
        let available = |&partition| {
            let window = self.windows.get(&WindowKey { group, partition })?;
            Some(window.available(rules, self.partitions.get(&partition)?, now).min(rules.max_locks.into()))
        };
        let mut backlog = 0;
        for records in acquire.partitions.iter().filter_map(available) {
            backlog += records;
            if backlog >= plenty {
                break;
            }
        }
        backlog
    }

    /// Cuts a grant that never reached its holder down to the ranges still held, and restarts their
    /// locks, since the holder will count on the full duration. Says whether anything is left.
    fn revive(&mut self, context: &mut Context, session: &Session, grant: &mut Grant) -> bool {
        let key = WindowKey { group: session.group, partition: grant.partition };
        let revived = self.with_window(context, key, |window, scope| {
            let granted = std::mem::take(&mut grant.ranges);
            for range in granted {
                let held =
                    window.locks_within(range.offsets()).filter(|(_, lock)| lock.holder == session.holder);
                for (offsets, lock) in held.collect::<Vec<_>>() {
                    grant.ranges.push(GrantedRange { first: offsets.start, end: offsets.end, ..range });
                    window.relock(offsets, Lock { deadline_ms: scope.deadline_ms(), ..lock });
                }
            }
        });
        let ranges = &grant.ranges;
        grant.batches.retain(|batch| {
            let next = ranges.partition_point(|range| range.end <= batch.first_offset);
            ranges.get(next).is_some_and(|range| range.first < batch.offsets().end)
        });
        revived.is_ok() && !grant.ranges.is_empty()
    }

    pub(super) fn expire(&mut self, context: &mut Context) -> Result<(), Fault> {
        let now_ms = context.now.lock_ms;
        self.with_locking_windows(context, None, |window, scope| {
            window.owe_what_is_due(now_ms);
            window.end_locks(scope, |lock| lock.deadline_ms <= now_ms)
        })?;
        self.find_earliest_deadline();
        self.forget_holders(now_ms);
        Ok(())
    }

    /// The member has closed or is gone, so its locks end at once.
    pub(super) fn release_holder(
        &mut self,
        context: &mut Context,
        ReleaseHolder { group, holder }: ReleaseHolder,
    ) -> Result<(), Fault> {
        self.with_locking_windows(context, Some(group), |window, scope| {
            window.end_locks(scope, |lock| lock.holder == holder)
        })?;
        self.forget_holders(context.now.lock_ms);
        let keep_until_ms = context.now.lock_ms + HOLDER_GRACE_MS;
        self.holders.insert(holder, HolderRow { token: ENDED, keep_until_ms, ..HolderRow::default() });
        Ok(())
    }

    fn forget_holders(&mut self, now_ms: u64) {
        self.holders.remove_where(|_, holder| holder.keep_until_ms <= now_ms);
    }

    pub(super) fn find_earliest_deadline(&mut self) {
        let due = self.all_locks().map(|lock| lock.deadline_ms.min(lock.offer_ms.unwrap_or(u64::MAX)));
        self.earliest_deadline_ms = due.min().unwrap_or(u64::MAX);
    }

    pub(super) fn all_locks(&self) -> impl Iterator<Item = &Lock> {
        let windows = self.watch.locking.iter().filter_map(|key| self.windows.get(key));
        windows.flat_map(Window::locks).map(|(_, lock)| lock)
    }

    /// Changes each window that holds a lock: of one group, or of all.
    pub(super) fn with_locking_windows(
        &mut self,
        context: &mut Context,
        group: Option<GroupId>,
        change: impl Fn(&mut Window, &mut Scope) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let locking = self.watch.locking.iter().filter(|key| group.is_none_or(|group| key.group == group));
        let keys: Vec<_> = locking.copied().collect();
        keys.into_iter().try_for_each(|key| self.with_window(context, key, &change).unwrap_or(Ok(())))
    }
}

/// The home has moved on to a later acquisition, so nobody would receive a grant for this one.
fn is_superseded(holder: &HolderRow, acquire: &Acquire) -> bool {
    acquire.number < holder.last_grant_number
}

fn is_unreceived(holder: &HolderRow, acquire: &Acquire) -> bool {
    holder.last_grant_number == acquire.number && !holder.last_grant.is_empty()
}
