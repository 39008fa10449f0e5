//! Which windows need their leader's attention, so that a round never looks at all of them.
//!
//! All of it is derived from the windows, and is worked out again after a restart.

use std::collections::{BTreeMap, BTreeSet};

use bailee_proto::{GroupId, GroupRules, PartitionId, PartitionRow, Stamp, WindowKey};

use super::aside::Clock;
use super::{ShareMachine, Window};

#[derive(Default)]
pub(super) struct Watch {
    /// Those that wait for a `Seek`.
    pub seeking: BTreeSet<WindowKey>,
    /// Those that hold a lock.
    pub locking: BTreeSet<WindowKey>,
    /// Those that wait for an `Admit`.
    pub admitting: BTreeSet<WindowKey>,
    /// Each window's first alarm on each clock: by window, and by time.
    alarm_of: BTreeMap<(WindowKey, Clock), u64>,
    alarms: BTreeSet<(Clock, u64, WindowKey)>,
}

impl Watch {
    pub fn note(&mut self, key: WindowKey, window: &Window, rules: &GroupRules, log: &PartitionRow) {
        mark(&mut self.seeking, key, window.sought_timestamp.is_some());
        mark(&mut self.locking, key, window.locked() > 0);
        mark(&mut self.admitting, key, window.wanted_admission(rules, log).is_some());
        for clock in Clock::BOTH {
            let time_ms = window.aside.as_ref().and_then(|aside| aside.next_alarm_ms(clock));
            let former_ms = match time_ms {
                Some(time_ms) => self.alarm_of.insert((key, clock), time_ms),
                None => self.alarm_of.remove(&(key, clock)),
            };
            if former_ms != time_ms {
                former_ms.map(|former_ms| self.alarms.remove(&(clock, former_ms, key)));
                self.alarms.extend(time_ms.map(|time_ms| (clock, time_ms, key)));
            }
        }
    }

    pub fn forget(&mut self, key: WindowKey) {
        self.note(key, &Window::default(), &GroupRules::default(), &PartitionRow::default());
    }

    /// The alarms on one clock, from a time on.
    fn alarms_from(&self, clock: Clock, time_ms: u64) -> impl Iterator<Item = (u64, GroupId)> {
        let first = WindowKey { group: GroupId::default(), partition: PartitionId::default() };
        let alarms = self.alarms.range((clock, time_ms, first)..).take_while(move |alarm| alarm.0 == clock);
        alarms.map(|&(_, time_ms, key)| (time_ms, key.group))
    }
}

fn mark(set: &mut BTreeSet<WindowKey>, key: WindowKey, belongs: bool) {
    let _changed = if belongs { set.insert(key) } else { set.remove(&key) };
}

impl ShareMachine {
    /// The groups that have records whose time has come. One may be named more than once.
    pub fn groups_with_due_records(&self, now: Stamp) -> impl Iterator<Item = GroupId> {
        let due = move |clock: Clock| {
            self.watch.alarms_from(clock, 0).take_while(move |&(time_ms, _)| time_ms <= clock.read(now))
        };
        Clock::BOTH.into_iter().flat_map(due).map(|(_, group)| group)
    }

    /// How long it is until a window that has no due record gets one.
    pub fn ms_until_next_due(&self, now: Stamp) -> Option<u64> {
        let next = |clock: Clock| {
            let (time_ms, _) = self.watch.alarms_from(clock, clock.read(now) + 1).next()?;
            Some(time_ms - clock.read(now))
        };
        Clock::BOTH.into_iter().filter_map(next).min()
    }

    /// Whether lock time must run even with nothing locked. A window shows only its first retry, so
    /// one that is overdue counts too, until a worker comes for it.
    pub fn has_retries(&self) -> bool {
        self.watch.alarms_from(Clock::Lock, 0).next().is_some()
    }

    /// For a change that did not go through [`ShareMachine::with_window`].
    pub(super) fn watch_window(&mut self, key: WindowKey) {
        match (self.windows.get(&key), self.rules.get(&key.group), self.partitions.get(&key.partition)) {
            (Some(window), Some(rules), Some(log)) => self.watch.note(key, window, rules, log),
            _ => self.watch.forget(key),
        }
    }
}
