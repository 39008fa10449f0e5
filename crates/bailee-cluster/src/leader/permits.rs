//! Turns under groups' rate limits.
//!
//! A group's partitions may be at any coordinator, so its one schedule is kept by the group
//! coordinator's leader. Each record takes an equal slot on it. A new leader starts with no credit.

use std::collections::HashMap;
use std::time::Duration;

use bailee_proto::{GroupId, Permits, ReturnPermits, TakePermits};
use tokio::time::Instant;

/// One turn is for this much of the schedule, or one record.
const TURN: Duration = Duration::from_millis(20);
/// Slots that have gone unused for longer than this are lost, which bounds a burst.
const CREDIT: Duration = Duration::from_millis(30);
/// No turn is promised further ahead, so a new limit soon takes effect.
const HORIZON: Duration = Duration::from_millis(500);

/// When each group's next free slot is.
#[derive(Default)]
pub(super) struct Schedules(HashMap<GroupId, Instant>);

impl Schedules {
    /// `rate` is in records a second, and 0 for no limit.
    pub fn take(&mut self, wanted: TakePermits, rate: u32, now: Instant) -> Permits {
        if rate == 0 {
            return Permits { records: wanted.records, after_ms: 0 };
        }
        let next = self.0.entry(wanted.group).or_insert(now);
        *next = (*next).max(now.checked_sub(CREDIT).unwrap_or(now));
        let (after, patience) = (*next - now, Duration::from_millis(wanted.wait_ms.into()).min(HORIZON));
        let millis = |time: Duration| time.as_micros().div_ceil(1000) as u32;
        if after > patience {
            return Permits { records: 0, after_ms: millis(after - patience) };
        }
        let records = wanted.records.min((TURN * rate).as_secs().max(1) as u32);
        *next += slots(records, rate);
        Permits { records, after_ms: millis(after) }
    }

    pub fn give_back(&mut self, unused: ReturnPermits, rate: u32) {
        if let Some(next) = self.0.get_mut(&unused.group).filter(|_| rate > 0) {
            *next = next.checked_sub(slots(unused.records, rate)).unwrap_or(*next);
        }
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.0.retain(|_, next| *next + CREDIT > now);
    }
}

fn slots(records: u32, rate: u32) -> Duration {
    Duration::from_secs(records.into()) / rate
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREEDY: TakePermits = TakePermits { group: GroupId { id: 1 }, records: u32::MAX, wait_ms: 500 };

    /// How many records may go within ten seconds, if each turn uses at most `used` of its permits.
    fn in_ten_seconds(rate: u32, used: u32) -> u64 {
        let (mut schedules, start, mut total) = (Schedules::default(), Instant::now(), 0);
        for ms in 0..10_000 {
            let Permits { records, after_ms } =
                schedules.take(GREEDY, rate, start + Duration::from_millis(ms));
            let unused = records.saturating_sub(used);
            schedules.give_back(ReturnPermits { group: GREEDY.group, records: unused }, rate);
            total += if ms + u64::from(after_ms) < 10_000 { u64::from(records - unused) } else { 0 };
        }
        total
    }

    #[test]
    fn greedy_workers_get_the_rate() {
        for rate in [1, 7, 100, 12_345, 1_000_000_000] {
            let (total, expected) = (in_ten_seconds(rate, u32::MAX), 10 * u64::from(rate));
            assert!(total.abs_diff(expected) <= expected / 200, "{total} at {rate}");
        }
    }

    #[test]
    fn unused_permits_go_to_others() {
        assert!(in_ten_seconds(500, 1).abs_diff(5000) <= 1);
    }

    #[test]
    fn an_idle_group_saves_up_little() {
        let (mut schedules, start) = (Schedules::default(), Instant::now());
        schedules.take(GREEDY, 1000, start);
        let mut take =
            || schedules.take(TakePermits { wait_ms: 0, ..GREEDY }, 1000, start + HORIZON * 100).records;
        assert_eq!([take(), take(), take()], [20, 20, 0]);
    }
}
