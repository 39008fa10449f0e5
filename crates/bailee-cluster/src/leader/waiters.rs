//! The fetches that wait at a leader: at most one for each holder, first come first served.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bailee_proto::{GroupId, HolderId, Reason, Session, Wait, Worked};
use tokio::time::Instant;

use super::Reply;

pub(super) struct Waiter {
    pub wait: Wait,
    pub reply: Reply,
}

impl Waiter {
    pub fn answer_empty(self) {
        drop(self.reply.send(Worked::default().into()));
    }
}

#[derive(Default)]
pub(super) struct Waiters {
    by_holder: HashMap<HolderId, Parked>,
    /// By ticket.
    queues: BTreeMap<GroupId, BTreeMap<u64, HolderId>>,
    deadlines: BTreeSet<(Instant, HolderId)>,
    /// Arrived since `take_new_if`.
    new: Vec<HolderId>,
    last_ticket: u64,
}

struct Parked {
    waiter: Waiter,
    ticket: u64,
    deadline: Instant,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.by_holder.is_empty()
    }

    /// Takes the place of the holder's earlier wait, unless that is of a newer session.
    pub fn insert(&mut self, waiter: Waiter, now: Instant) {
        let session = waiter.wait.session;
        self.take(&session).into_iter().for_each(Waiter::answer_empty);
        if self.by_holder.contains_key(&session.holder) {
            drop(
                waiter
                    .reply
                    .send(Reason::FencedSession.because("a newer session of the member is waiting").into()),
            );
            return;
        }
        self.last_ticket += 1;
        let deadline = now + Duration::from_millis(waiter.wait.wait_ms.into());
        self.queues.entry(session.group).or_default().insert(self.last_ticket, session.holder);
        self.deadlines.insert((deadline, session.holder));
        self.new.push(session.holder);
        self.by_holder.insert(session.holder, Parked { waiter, ticket: self.last_ticket, deadline });
    }

    /// The holder's waiter, unless it is of a newer session.
    pub fn take(&mut self, session: &Session) -> Option<Waiter> {
        let waiting = self.by_holder.get(&session.holder)?;
        (waiting.waiter.wait.session.token <= session.token).then(|| self.remove(session.holder))?
    }

    pub fn renew_all(&mut self) {
        self.new = self.queues.values().flat_map(BTreeMap::values).copied().collect();
    }

    /// Looks once at each waiter, when it is new.
    pub fn take_new_if(&mut self, chosen: impl Fn(&Wait) -> bool) -> Vec<Waiter> {
        let mut new = std::mem::take(&mut self.new);
        new.retain(|holder| self.by_holder.get(holder).is_some_and(|parked| chosen(&parked.waiter.wait)));
        new.into_iter().filter_map(|holder| self.remove(holder)).collect()
    }

    pub fn take_overdue(&mut self, now: Instant) -> Vec<Waiter> {
        std::iter::from_fn(|| {
            let &(_, holder) = self.deadlines.first().filter(|&&(deadline, _)| deadline <= now)?;
            self.remove(holder)
        })
        .collect()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.queues.keys().copied()
    }

    pub fn has_group(&self, group: GroupId) -> bool {
        self.queues.contains_key(&group)
    }

    /// Longest waiting first, without those whose home has died: no one would get their records.
    pub fn queue(&self, group: GroupId) -> impl Iterator<Item = &Wait> {
        self.queues
            .get(&group)
            .into_iter()
            .flat_map(BTreeMap::values)
            .map(|holder| &self.by_holder[holder].waiter)
            .filter(|waiter| !waiter.reply.is_closed())
            .map(|waiter| &waiter.wait)
    }

    fn remove(&mut self, holder: HolderId) -> Option<Waiter> {
        let Parked { waiter, ticket, deadline } = self.by_holder.remove(&holder)?;
        self.deadlines.remove(&(deadline, holder));
        let group = waiter.wait.session.group;
        let queue = self.queues.get_mut(&group)?;
        queue.remove(&ticket);
        if queue.is_empty() {
            self.queues.remove(&group);
        }
        Some(waiter)
    }
}
