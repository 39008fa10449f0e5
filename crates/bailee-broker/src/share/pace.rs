//! How many records a member has shown that it can finish soon.
//!
//! A grant is timed from when the member could start on it until its last acknowledgement. The next
//! is as large as fits into [`SOON`] at that speed. Some members take long over any grant, however
//! small: they write it to a database at once, or work on its records side by side. So a slow member
//! is now and then tried with twice as many, and keeps them if that took little longer.

use std::collections::VecDeque;
use std::time::Duration;

use bailee_proto::Fairness;
use tokio::time::Instant;

const SOON: Duration = Duration::from_millis(100);
const MAX_GROWTH: u32 = 8;
/// A backlog is not split into shares that take less than this, since a fetch costs about as much.
const NOT_WORTH_SHARING: Duration = Duration::from_millis(2);
/// After such a pause the work may be of another kind.
const IDLE: Duration = Duration::from_millis(250);
/// A member that is this quick over one record loses little by starting again from one.
const QUICK: Duration = Duration::from_millis(20);
/// How many grants pass before a member that works record by record is tried with more again.
const GRANTS_BETWEEN_TRIALS: u32 = 64;
/// Of a member that fetches on without acknowledging. Later grants count as part of the last.
const MAX_OPEN_GRANTS: usize = 16;

pub(super) struct Pace {
    limit: u32,
    /// The least time that a grant has taken lately.
    overhead: Option<Duration>,
    grants_until_trial: u32,
    /// Oldest first.
    open: VecDeque<Open>,
    last_finished: Option<Instant>,
}

struct Open {
    records: u32,
    unsettled: u32,
    at: Instant,
    lock: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { limit: 1, overhead: None, grants_until_trial: 0, open: VecDeque::new(), last_finished: None }
    }
}

impl Pace {
    /// The bounds on a grant made now.
    pub fn fairness(&mut self, members: u32, now: Instant) -> Fairness {
        if self.starts_afresh_at().is_some_and(|at| at <= now) {
            self.limit = 1;
        }
        let overhead = self.overhead.unwrap_or(SOON);
        let share_of_limit = NOT_WORTH_SHARING.max(overhead / 2).div_duration_f64(SOON.max(overhead * 2));
        Fairness { members, least: (f64::from(self.limit) * share_of_limit) as u32, most: self.limit }
    }

    /// When the bounds fall, if the member gets nothing until then.
    pub fn starts_afresh_at(&self) -> Option<Instant> {
        let is_quick = self.overhead.is_some_and(|overhead| overhead < QUICK);
        self.last_finished.filter(|_| is_quick && self.limit > 1 && self.open.is_empty()).map(|at| at + IDLE)
    }

    pub fn granted(&mut self, records: u32, lock: Duration, now: Instant) {
        // Its acknowledgements were lost, or it renews jobs that are long by any measure.
        while self.open.front().is_some_and(|oldest| oldest.at + oldest.lock < now) {
            self.open.pop_front();
            self.limit = 1;
        }
        let is_full = self.open.len() >= MAX_OPEN_GRANTS;
        match self.open.back_mut().filter(|_| is_full) {
            Some(last) => {
                last.records = last.records.saturating_add(records);
                last.unsettled = last.unsettled.saturating_add(records);
            }
            None => self.open.push_back(Open { records, unsettled: records, at: now, lock }),
        }
    }

    /// Records that the member is done with, for better or worse.
    pub fn settled(&mut self, mut records: u32, now: Instant) {
        let (mut finished, mut began, mut lock) = (0_u32, None, Duration::ZERO);
        while let Some(oldest) = self.open.front_mut() {
            let part = records.min(oldest.unsettled);
            (oldest.unsettled, records) = (oldest.unsettled - part, records - part);
            if oldest.unsettled > 0 {
                break;
            }
            (finished, lock) = (finished.saturating_add(oldest.records), oldest.lock);
            began = began.or(self.last_finished.max(Some(oldest.at)));
            self.open.pop_front();
        }
        if let Some(began) = began {
            self.last_finished = Some(now);
            self.learn(finished, (now - began).max(Duration::from_micros(1)), lock);
        }
    }

    fn learn(&mut self, records: u32, took: Duration, lock: Duration) {
        let overhead = match self.overhead {
            // A single record shows the overhead itself, but that one may have been unusually slow.
            Some(former) if records == 1 => took.min((former * 3 / 2).max(SOON / 2)),
            former => took.min(former.unwrap_or(took)),
        };
        self.overhead = Some(overhead);
        self.grants_until_trial = self.grants_until_trial.saturating_sub(1);
        let works_one_by_one =
            records > 1 && took > SOON && took >= overhead.mul_f64(0.75 * f64::from(records));
        if works_one_by_one {
            self.grants_until_trial = GRANTS_BETWEEN_TRIALS;
        }
        let allowed = if self.grants_until_trial > 0 { SOON } else { SOON.max(overhead * 2) };
        let fits = (f64::from(records) * allowed.min(lock / 4).div_duration_f64(took)).round() as u32;
        // A grant that the backlog kept small says little about a larger one.
        let was_short = records < self.limit && took <= overhead * 3 / 2;
        let limit = fits.min(records.saturating_mul(MAX_GROWTH)).max(1);
        self.limit = if was_short && overhead >= QUICK { self.limit } else { limit };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: Duration = Duration::from_secs(30);

    /// The sizes of a member's grants under a backlog, if it asks for 500 and takes `micros` over each.
    fn grants(pace: &mut Pace, now: &mut Instant, count: usize, micros: impl Fn(u64) -> u64) -> Vec<u32> {
        let grant = |_| {
            let records = pace.fairness(2, *now).most.min(500);
            pace.granted(records, LOCK, *now);
            *now += Duration::from_micros(micros(records.into()));
            pace.settled(records, *now);
            records
        };
        (0..count).map(grant).collect()
    }

    fn first_grants(count: usize, micros: impl Fn(u64) -> u64) -> Vec<u32> {
        grants(&mut Pace::default(), &mut Instant::now(), count, micros)
    }

    #[test]
    fn a_quick_member_soon_gets_all_that_it_asks_for() {
        assert_eq!(first_grants(5, |records| 1000 + records), [1, 8, 64, 500, 500]);
    }

    #[test]
    fn a_member_gets_what_it_finishes_in_a_tenth_of_a_second() {
        assert_eq!(first_grants(4, |records| 1000 + records * 10_000), [1, 8, 10, 10]);
    }

    #[test]
    fn long_jobs_go_one_at_a_time_after_one_trial() {
        assert_eq!(first_grants(5, |records| records * 1_000_000), [1, 2, 1, 1, 1]);
    }

    #[test]
    fn no_trial_puts_a_lock_at_risk() {
        assert_eq!(first_grants(3, |records| records * 10_000_000), [1, 1, 1]);
    }

    #[test]
    fn a_member_whose_cost_is_per_grant_gets_large_ones() {
        assert_eq!(first_grants(10, |_| 200_000), [1, 2, 4, 8, 16, 32, 64, 128, 256, 500]);
    }

    #[test]
    fn a_member_that_changes_its_ways_is_followed() {
        let (pace, now) = (&mut Pace::default(), &mut Instant::now());
        grants(pace, now, 5, |records| 1000 + records);
        assert_eq!(grants(pace, now, 3, |records| records * 50_000), [500, 2, 2]);
        assert_eq!(grants(pace, now, 100, |_| 200_000).last(), Some(&500));
    }

    #[test]
    fn a_quick_member_starts_again_from_one_after_a_pause() {
        let (pace, now) = (&mut Pace::default(), &mut Instant::now());
        grants(pace, now, 5, |records| 1000 + records);
        assert_eq!(pace.fairness(2, *now + IDLE).most, 1);
    }
}
