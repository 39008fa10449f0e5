//! A member's commands, across its windows: who may act, and what happens to locks over time.

use std::collections::BTreeMap;

use bailee_proto::{
    Acquire, Grant, GrantedRange, GroupId, HolderId, HolderRow, Lock, PartitionId, PartitionRefusal, Reason,
    Refusal, Session, WindowKey, Work, Worked,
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

impl ShareMachine {
    /// How many records the group could acquire from each partition that has any, once the
    /// `arriving` records are appended.
    pub fn acquirable(
        &self,
        group: GroupId,
        arriving: &BTreeMap<PartitionId, u64>,
    ) -> BTreeMap<PartitionId, u64> {
        let Some(rules) = self.rules.get(&group) else { return BTreeMap::new() };
        let count = |(key, window): (&WindowKey, &Window)| {
            let log_end = self.end_offset(key.partition).ok()? + arriving.get(&key.partition).unwrap_or(&0);
            Some((key.partition, window.acquirable(rules, log_end))).filter(|&(_, records)| records > 0)
        };
        self.windows_of(group).filter_map(count).collect()
    }

    /// Whether this acquisition has an answer of its own, even with nothing acquirable: a refusal, or
    /// records that only this holder may have.
    ///
    /// Also true, once, when applying it yields nothing but takes up a new token, which fences the
    /// former home, or finds that an unreceived grant has lapsed.
    pub fn owes_answer(&self, session: &Session, acquire: &Acquire) -> bool {
        let holder = self.holders.get(&session.holder);
        let is_owed = |&partition| match self.windows.get(&WindowKey { group: session.group, partition }) {
            Some(window) => window.owed_to(session.holder).next().is_some(),
            None => true,
        };
        match holder {
            Some(holder) if holder.token != session.token || is_unreceived(holder, acquire) => true,
            Some(holder) if is_superseded(holder, acquire) => false,
            _ => acquire.partitions.iter().any(is_owed),
        }
    }

    pub(super) fn work(&mut self, context: &mut Context, work: Work) -> Result<Worked, Stop> {
        let Work { session, acks, acquire } = work;
        let lock_ms = self.rules.get(&session.group).map_or(0, |rules| rules.lock_ms);
        let deadline_ms = context.now.lock_ms + u64::from(lock_ms);
        self.admit(context, &session, deadline_ms)?;
        self.earliest_deadline_ms = self.earliest_deadline_ms.min(deadline_ms);

        let mut worked = Worked { lock_ms, ..Worked::default() };
        for acks in acks {
            let key = WindowKey { group: session.group, partition: acks.partition };
            let result = self.with_window(context, key, |window, scope| {
                window.acknowledge(scope, session.holder, &acks.ranges)
            });
            match result.map_err(Stop::from).flatten() {
                Ok(()) => {}
                Err(Stop::Refused(refusal)) => {
                    worked.refused_acks.push(PartitionRefusal { partition: acks.partition, refusal })
                }
                Err(fault) => return Err(fault),
            }
        }
        if let Some(acquire) = acquire {
            self.acquire(context, &session, &acquire, &mut worked)?;
        }
        Ok(worked)
    }

    /// Refuses an old token, and takes up a new one.
    fn admit(&mut self, context: &mut Context, session: &Session, deadline_ms: u64) -> Result<(), Refusal> {
        let known_token = self.holders.get(&session.holder).map(|holder| holder.token);
        if known_token > Some(session.token) {
            return Err(Reason::FencedSession.because("the member has a newer session"));
        }
        if known_token.is_some_and(|token| token < session.restarted) {
            self.with_locking_windows(context, Some(session.group), |window, scope| {
                window.owe_everything_to(session.holder, &scope.rules);
            });
        }
        let holder = self.holders.get_or_default(session.holder);
        if holder.token != session.token {
            *holder = HolderRow {
                token: session.token,
                keep_until_ms: holder.keep_until_ms,
                ..HolderRow::default()
            };
        }
        holder.keep_until_ms = holder.keep_until_ms.max(deadline_ms + HOLDER_GRACE_MS);
        Ok(())
    }

    fn acquire(
        &mut self,
        context: &mut Context,
        session: &Session,
        acquire: &Acquire,
        worked: &mut Worked,
    ) -> Result<(), Fault> {
        let holder = self.holders.get_or_default(session.holder);
        if is_superseded(holder, acquire) {
            return Ok(());
        }
        let unreceived = is_unreceived(holder, acquire);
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
        let mut purse = Purse::new(acquire.budget);
        for &partition in &acquire.partitions {
            if purse.is_empty() {
                break;
            }
            let key = WindowKey { group: session.group, partition };
            let result = self.end_offset(partition).and_then(|log_end| {
                self.with_window(context, key, |window, scope| {
                    window.acquire(scope, session.holder, &mut purse, log_end)
                })
            });
            match result {
                Ok(grant) => worked.grants.extend(grant?),
                Err(refusal) => worked.refused_acquires.push(PartitionRefusal { partition, refusal }),
            }
        }
        Ok(())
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

    pub(super) fn expire(&mut self, context: &mut Context) {
        let now_ms = context.now.lock_ms;
        self.with_locking_windows(context, None, |window, scope| {
            window.end_locks(scope, |lock| lock.deadline_ms <= now_ms)
        });
        self.find_earliest_deadline();
        self.forget_holders(now_ms);
    }

    /// The member has closed or is gone, so its records return at once.
    pub(super) fn release_holder(&mut self, context: &mut Context, group: GroupId, holder: HolderId) {
        self.with_locking_windows(context, Some(group), |window, scope| {
            window.end_locks(scope, |lock| lock.holder == holder)
        });
        self.forget_holders(context.now.lock_ms);
        let keep_until_ms = context.now.lock_ms + HOLDER_GRACE_MS;
        self.holders.insert(holder, HolderRow { token: ENDED, keep_until_ms, ..HolderRow::default() });
    }

    fn forget_holders(&mut self, now_ms: u64) {
        self.holders.remove_where(|_, holder| holder.keep_until_ms <= now_ms);
    }

    pub(super) fn find_earliest_deadline(&mut self) {
        let locks = self.locking.iter().filter_map(|key| self.windows.get(key)).flat_map(Window::locks);
        self.earliest_deadline_ms = locks.map(|(_, lock)| lock.deadline_ms).min().unwrap_or(u64::MAX);
    }

    /// Every change to a window's locks goes through here, which keeps `locking` true.
    pub(super) fn with_window<T>(
        &mut self,
        context: &mut Context,
        key: WindowKey,
        change: impl FnOnce(&mut Window, &mut Scope) -> T,
    ) -> Result<T, Refusal> {
        self.end_offset(key.partition)?;
        let (Some(window), Some(&rules)) = (self.windows.get_mut(&key), self.rules.get(&key.group)) else {
            return Err(Reason::NotSubscribed.because("no member of the group has subscribed to the topic"));
        };
        let result = change(window, &mut Scope { context, key, rules, copy_queues: &mut self.copy_queues });
        if window.locked() > 0 {
            self.locking.insert(key);
        } else {
            self.locking.remove(&key);
        }
        Ok(result)
    }

    /// Changes each window that holds a lock: of one group, or of all.
    fn with_locking_windows(
        &mut self,
        context: &mut Context,
        group: Option<GroupId>,
        change: impl Fn(&mut Window, &mut Scope),
    ) {
        let keys: Vec<_> =
            self.locking.iter().filter(|key| group.is_none_or(|group| key.group == group)).copied().collect();
        for key in keys {
            let found = self.with_window(context, key, &change);
            debug_assert!(found.is_ok(), "a locking window exists");
        }
    }
}

/// The home has moved on to a later acquisition, so nobody would receive a grant for this one.
fn is_superseded(holder: &HolderRow, acquire: &Acquire) -> bool {
    acquire.number < holder.last_grant_number
}

fn is_unreceived(holder: &HolderRow, acquire: &Acquire) -> bool {
    holder.last_grant_number == acquire.number && !holder.last_grant.is_empty()
}
