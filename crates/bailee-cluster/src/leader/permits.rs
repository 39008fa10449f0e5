//! Turns under groups' rate limits.
//!
//! A group's partitions may be at any coordinator, so its one schedule is kept by the group
//! coordinator's leader. Each record takes an equal slot on it. A turn is given only when its time
//! has come, so slots that are returned are never also promised. A new leader starts with no credit.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bailee_proto::{GroupId, Permits, ReturnPermits, TakePermits};
use tokio::time::Instant;

/// One turn is for this much of the schedule, or one record.
const TURN: Duration = Duration::from_millis(20);
/// Slots that have gone unused for longer than this are lost, which bounds a burst.
const CREDIT: Duration = Duration::from_millis(30);
/// A fetch that waits longer asks again, so those that were given up do not pile up.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// `R` is the way to answer.
pub(super) struct Schedules<R>(BTreeMap<GroupId, Schedule<R>>);

struct Schedule<R> {
    next_slot: Instant,
    queue: VecDeque<Asker<R>>,
}

struct Asker<R> {
    records: u32,
    deadline: Instant,
    reply: R,
}

impl<R> Default for Schedules<R> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<R> Schedules<R> {
    pub fn ask(&mut self, TakePermits { group, records, wait_ms }: TakePermits, reply: R, now: Instant) {
        let deadline = now + Duration::from_millis(wait_ms.into()).min(MAX_WAIT);
        let schedule = self.0.entry(group).or_insert(Schedule { next_slot: now, queue: VecDeque::new() });
        schedule.queue.push_back(Asker { records, deadline, reply });
    }

    /// Answers those whose turn or deadline has come, and says when to call again. A rate is in
    /// records a second, and 0 for no limit.
    pub fn serve(
        &mut self,
        rate_of: impl Fn(GroupId) -> u32,
        now: Instant,
        mut answer: impl FnMut(R, Permits),
    ) -> Option<Instant> {
        let waiting = self.0.iter_mut().filter(|(_, schedule)| !schedule.queue.is_empty());
        let due = waiting.filter_map(|(&group, Schedule { next_slot, queue })| {
            let rate = rate_of(group);
            *next_slot = (*next_slot).max(now.checked_sub(CREDIT).unwrap_or(now));
            while let Some(first) = queue.front() {
                let records = match rate {
                    0 => first.records,
                    _ if *next_slot <= now => first.records.min((TURN * rate).as_secs().max(1) as u32),
                    _ if first.deadline <= now => 0,
                    _ => return Some(first.deadline.min(*next_slot)),
                };
                *next_slot += slots(records, rate);
                answer(queue.pop_front()?.reply, Permits { records });
            }
            None
        });
        due.min()
    }

    pub fn give_back(&mut self, unused: ReturnPermits, rate: u32) {
        if let Some(Schedule { next_slot, .. }) = self.0.get_mut(&unused.group) {
            *next_slot = next_slot.checked_sub(slots(unused.records, rate)).unwrap_or(*next_slot);
        }
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.0.retain(|_, schedule| !schedule.queue.is_empty() || schedule.next_slot + CREDIT > now);
    }
}

fn slots(records: u32, rate: u32) -> Duration {
    Duration::from_secs(records.into()).checked_div(rate).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREEDY: TakePermits = TakePermits { group: GroupId { id: 1 }, records: u32::MAX, wait_ms: 500 };

    /// How many records 50 workers get in each of 10,000 ms. `stock` bounds what a turn can use, and
    /// the rest is returned a millisecond later.
    fn deliveries(rate: u32, stock: impl Fn(u64) -> u32) -> Vec<u64> {
        let (mut schedules, start, mut answered) = (Schedules::default(), Instant::now(), vec![0; 50]);
        let step = |ms| {
            let (now, mut used) = (start + Duration::from_millis(ms), 0);
            for unused in answered.drain(..) {
                schedules.give_back(ReturnPermits { group: GREEDY.group, records: unused }, rate);
                schedules.ask(GREEDY, (), now);
            }
            let take = |(), Permits { records }| {
                used += u64::from(records.min(stock(ms)));
                answered.push(records.saturating_sub(stock(ms)));
            };
            schedules.serve(|_| rate, now, take);
            used
        };
        (0..10_000).map(step).collect()
    }

    #[test]
    fn greedy_workers_get_the_rate() {
        for rate in [1, 7, 100, 12_345, 1_000_000_000] {
            let (total, expected) =
                (deliveries(rate, |_| u32::MAX).iter().sum::<u64>(), 10 * u64::from(rate));
            assert!(total.abs_diff(expected) <= expected / 200, "{total} at {rate}");
        }
    }

    #[test]
    fn unused_permits_go_to_others() {
        assert!(deliveries(500, |_| 1).iter().sum::<u64>().abs_diff(5000) <= 1);
    }

    #[test]
    fn a_backlog_after_a_trickle_makes_no_burst() {
        let deliveries = deliveries(5000, |ms| if ms < 5000 { 1 } else { u32::MAX });
        let most = deliveries.windows(1000).map(|second| second.iter().sum::<u64>()).max();
        assert!((5000..=5250).contains(&most.unwrap()), "{most:?}");
    }

    #[test]
    fn an_idle_group_saves_up_little() {
        let (mut schedules, start, mut turns) = (Schedules::default(), Instant::now(), Vec::new());
        for now in [start, start + MAX_WAIT * 100] {
            (0..3).for_each(|_| schedules.ask(TakePermits { wait_ms: 0, ..GREEDY }, (), now));
            assert_eq!(schedules.serve(|_| 1000, now, |(), permits| turns.push(permits.records)), None);
        }
        assert_eq!(turns, [20, 0, 0, 20, 20, 0]);
    }
}
