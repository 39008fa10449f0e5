//! A share coordinator's leader: fills waiting fetches, and ends locks that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bailee_core::ShareMachine;
use bailee_core::share::Arrivals;
use bailee_proto::{Done, Expire, GroupId, Stamp, Work, command, effect, question};
use tokio::time::Instant;

use super::clock::TICK;
use super::stock::{Riders, Stock};
use super::waiters::{Waiter, Waiters};
use super::{Duties, Moment, Queued, Reply};
use crate::raft::Shared;

/// Each expiry looks at every lock, so those that fall due close together share one.
const EXPIRY_SPACING: Duration = Duration::from_millis(20);
/// How long a watcher that was told of records has to claim them, before the next is told.
const WATCHER_HEAD_START: Duration = Duration::from_millis(10);

pub(super) struct ShareDuties {
    state: Shared<ShareMachine>,
    waiters: Waiters,
    /// The waiting groups that may have something to acquire. Looking at a group reads all its
    /// windows, so a round looks only at those that it or the round before it touched.
    stirred: BTreeSet<GroupId>,
    last_round: Instant,
    last_expiry: Instant,
    /// Of the latest batch: a guess at how far a grant will be rounded up.
    batch_records: u32,
}

impl ShareDuties {
    pub fn new(state: Shared<ShareMachine>) -> Self {
        let now = Instant::now();
        let (waiters, stirred) = Default::default();
        Self { state, waiters, stirred, last_round: now, last_expiry: now, batch_records: 1 }
    }

    /// The waiters that can expect records once `round` is applied. A wrong guess costs an empty
    /// answer or one more round, and nothing else.
    fn take_fillable(&mut self, machine: &ShareMachine, round: &[Queued], now: Stamp) -> Vec<Waiter> {
        let mut arriving = Arrivals::default();
        let mut ahead: BTreeMap<GroupId, Riders> = BTreeMap::new();
        let commands = || round.iter().filter_map(Queued::command);
        let mut appends_left = commands().filter(|it| matches!(it, command::Kind::Append(_))).count();
        for command in commands() {
            match command {
                command::Kind::Append(append) => {
                    machine.foresee(&mut arriving, append, now);
                    self.batch_records = append.records;
                    appends_left -= 1;
                }
                command::Kind::Work(Work { session, acquire: Some(acquire), .. })
                    if !self.waiters.is_empty() =>
                {
                    ahead.entry(session.group).or_default().push(acquire, appends_left > 0);
                }
                _ => {}
            }
        }
        let mut fillable = self.waiters.take_new_if(|wait| machine.owes_answer(&wait.session, &wait.acquire));
        self.stir(machine, round);
        if !self.waiters.is_empty() {
            self.stirred.extend(machine.groups_with_due_records(now));
        }
        for group in std::mem::take(&mut self.stirred) {
            if !self.waiters.has_group(group) {
                continue;
            }
            let batch_records = self.batch_records;
            let stock_with =
                |arriving: &_| Stock { records: machine.acquirable(group, arriving, now), batch_records };
            let mut stock = stock_with(&arriving);
            // A watcher may not come for its records, and a guess at the grants may be wrong.
            self.stirred.extend((!stock.records.is_empty()).then_some(group));
            stock.claim_for(ahead.remove(&group).unwrap_or_default(), || stock_with(&Arrivals::default()));
            let queue = self.waiters.queue(group);
            let served = queue.map_while(|wait| {
                let is_enough = || {
                    wait.min_bytes <= 1
                        || machine.backlog_bytes(group, &wait.acquire.partitions) >= wait.min_bytes.into()
                };
                (!stock.records.is_empty())
                    .then(|| (is_enough() && stock.claim(&wait.acquire)).then_some(wait.session))
            });
            let served: Vec<_> = served.flatten().collect();
            fillable.extend(served.iter().filter_map(|session| self.waiters.take(session)));
        }
        fillable
    }

    fn stir(&mut self, machine: &ShareMachine, round: &[Queued]) {
        if self.waiters.is_empty() {
            return;
        }
        for command in round.iter().filter_map(Queued::command) {
            match command {
                command::Kind::Append(append) => {
                    self.stirred.extend(machine.readers_of(append.partition.topic))
                }
                command::Kind::Work(work) => drop(self.stirred.insert(work.session.group)),
                command::Kind::Judge(judge) => drop(self.stirred.insert(judge.group)),
                command::Kind::Admit(admit) => drop(self.stirred.insert(admit.window.group)),
                _ => self.stirred.extend(self.waiters.groups()),
            }
        }
    }

    /// When `Expire` is next wanted: for a lock that is due, or to keep lock time running.
    fn expiry_due(&self, machine: &ShareMachine, now: Moment) -> Option<Instant> {
        let due_ms = machine.next_expiry_ms().or(machine.has_retries().then_some(u64::MAX))?;
        let until_due = Duration::from_millis(due_ms.saturating_sub(now.stamp.lock_ms));
        Some(
            (now.instant + until_due.min(TICK))
                .max(self.last_expiry + EXPIRY_SPACING)
                .min(self.last_round + TICK),
        )
    }
}

impl Duties for ShareDuties {
    fn consider(&mut self, question: question::Kind, reply: Reply, now: Instant) -> Option<Queued> {
        match question {
            question::Kind::Wait(wait) => {
                self.stirred.insert(wait.session.group);
                self.waiters.insert(Waiter { wait, reply }, now);
            }
            question::Kind::CancelWait(cancel) => {
                self.waiters.take(&cancel.session).into_iter().for_each(Waiter::answer_empty);
                drop(reply.send(Done {}.into()));
            }
            _ => {}
        }
        None
    }

    fn plan(&mut self, round: &mut Vec<Queued>, now: Moment) -> Option<Instant> {
        let state = self.state.clone();
        let state = state.lock();
        let machine = state.coordinator.machine();

        let mut recheck = None;
        for Waiter { wait, reply } in self.take_fillable(machine, round, now.stamp) {
            if wait.watch_only {
                drop(reply.send(Done {}.into()));
                recheck = Some(now.instant + WATCHER_HEAD_START);
            } else {
                let work = Work { session: wait.session, acquire: Some(wait.acquire), ..Work::default() };
                round.push(Queued::own(work, Some(reply)));
            }
        }
        // By the next call they may be owed an error.
        if round.iter().filter_map(Queued::command).any(drops_windows) {
            self.waiters.renew_all();
        }
        self.waiters.take_overdue(now.instant).into_iter().for_each(Waiter::answer_empty);

        // After the acknowledgements in this round, which are the holders' last chance.
        let expiry = self.expiry_due(machine, now);
        if expiry.is_some_and(|due| due <= now.instant) {
            round.push(Queued::own(Expire {}, None));
            self.last_expiry = now.instant;
        }
        self.stir(machine, round);
        if !round.is_empty() {
            self.last_round = now.instant;
        }
        let next_due_ms = machine.ms_until_next_due(now.stamp).filter(|_| !self.waiters.is_empty());
        let next_due = next_due_ms.map(|ms| now.instant + Duration::from_millis(ms).min(TICK));
        [recheck, expiry, next_due, self.waiters.next_deadline()].into_iter().flatten().min()
    }
}

fn drops_windows(command: &command::Kind) -> bool {
    use effect::Kind::{DropGroup, DropTopic, DropWindows};
    let command::Kind::Deliver(deliver) = command else { return false };
    deliver
        .letters
        .iter()
        .any(|it| matches!(it.effect.kind, Some(DropTopic(_) | DropWindows(_) | DropGroup(_))))
}
