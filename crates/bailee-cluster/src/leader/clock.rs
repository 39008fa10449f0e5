//! Lock time: a clock that runs only while a leader can commit.
//!
//! A worker cannot acknowledge during an outage, so its lock must not run out then. A new leader
//! resumes from the last stamp in the log, and no stamp is more than a step beyond the one before.

use std::time::Duration;

use tokio::time::Instant;

/// While anything is locked, a leader stamps the log at least this often.
pub(super) const TICK: Duration = Duration::from_secs(1);
const MAX_STEP: Duration = Duration::from_millis(1500);

pub(super) struct LockClock {
    /// Kept finer than stamps are, or rounds that follow each other within a millisecond would
    /// stop the clock.
    last_stamp: Duration,
    stamped_at: Instant,
}

impl LockClock {
    pub fn resume(last_stamp_ms: u64, now: Instant) -> Self {
        Self { last_stamp: Duration::from_millis(last_stamp_ms), stamped_at: now }
    }

    pub fn read(&self, now: Instant) -> u64 {
        self.at(now).as_millis() as u64
    }

    /// Notes that the reading at `now` goes into the log.
    pub fn stamp(&mut self, now: Instant) {
        *self = Self { last_stamp: self.at(now), stamped_at: now };
    }

    fn at(&self, now: Instant) -> Duration {
        self.last_stamp + (now - self.stamped_at).min(MAX_STEP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_rounds_lose_no_time() {
        let start = Instant::now();
        let mut clock = LockClock::resume(7000, start);
        (1..=10_000).for_each(|round| clock.stamp(start + round * Duration::from_micros(300)));
        assert_eq!(clock.read(start + Duration::from_secs(3)), 10_000);
    }

    #[test]
    fn a_minute_without_a_quorum_counts_as_one_step() {
        let start = Instant::now();
        assert_eq!(LockClock::resume(7000, start).read(start + Duration::from_secs(60)), 8500);
    }
}
