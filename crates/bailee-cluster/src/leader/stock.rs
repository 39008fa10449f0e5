//! A leader's guess at which acquisitions a round can fill.

use std::collections::BTreeMap;

use bailee_core::share::most_records;
use bailee_proto::{Acquire, PartitionId};

/// What a group could still acquire in the round being planned.
pub(super) struct Stock {
    pub records: BTreeMap<PartitionId, u64>,
    pub batch_records: u32,
}

/// The acquisitions that are already in a round.
#[derive(Default)]
pub(super) struct Riders<'a> {
    /// Those that are applied before the round's last append.
    early: Vec<&'a Acquire>,
    late: Vec<&'a Acquire>,
}

impl<'a> Riders<'a> {
    pub fn push(&mut self, acquire: &'a Acquire, is_early: bool) {
        if is_early { &mut self.early } else { &mut self.late }.push(acquire);
    }
}

impl Stock {
    /// Sets aside what the riders will take. The early ones find only what was there `before` the
    /// round, and counting on them for more would leave new records waiting for the next.
    pub fn claim_for(&mut self, riders: Riders, before: impl FnOnce() -> Self) {
        if !riders.early.is_empty() {
            let mut left = before();
            let stored = left.records.clone();
            for acquire in riders.early {
                left.claim(acquire);
            }
            let of = |records: &BTreeMap<_, u64>, partition: &_| records.get(partition).copied().unwrap_or(0);
            self.records.retain(|partition, records| {
                *records = records.saturating_sub(of(&stored, partition) - of(&left.records, partition));
                *records > 0
            });
        }
        for acquire in riders.late {
            self.claim(acquire);
        }
    }

    /// Sets aside what the acquisition will probably take, and says whether that is anything.
    pub fn claim(&mut self, Acquire { partitions, budget, .. }: &Acquire) -> bool {
        let backlog = budget.fairness.map(|_| partitions.iter().filter_map(|it| self.records.get(it)).sum());
        let rounded_up = u64::from(budget.records.max(self.batch_records));
        let most = rounded_up.min(most_records(budget, backlog.unwrap_or(0)));
        let mut wanted = most;
        for partition in partitions {
            let Some(stocked) = self.records.get_mut(partition) else { continue };
            let taken = wanted.min(*stocked);
            (*stocked, wanted) = (*stocked - taken, wanted - taken);
            if *stocked > 0 {
                break;
            }
            self.records.remove(partition);
        }
        wanted < most
    }
}

#[cfg(test)]
mod tests {
    use bailee_proto::Budget;

    use super::*;

    /// Of one record that is there already, if `stored`, and one that arrives.
    fn left_for_waiters(stored: bool, riders_are_early: &[bool]) -> u64 {
        let partition = PartitionId::default();
        let stock = |records| Stock {
            records: (records > 0).then_some((partition, records)).into_iter().collect(),
            batch_records: 1,
        };
        let budget = Budget { records: 500, ..Budget::default() };
        let acquire = Acquire { number: 0, partitions: vec![partition], budget };
        let (mut riders, mut after) = (Riders::default(), stock(u64::from(stored) + 1));
        riders_are_early.iter().for_each(|&is_early| riders.push(&acquire, is_early));
        after.claim_for(riders, || stock(stored.into()));
        after.records.values().sum()
    }

    #[test]
    fn a_new_record_is_left_for_a_waiter_unless_a_rider_follows_its_append() {
        assert_eq!(left_for_waiters(false, &[true, true]), 1);
        assert_eq!(left_for_waiters(true, &[true, true]), 1);
        assert_eq!(left_for_waiters(false, &[true, false]), 0);
    }
}
