//! How long a busy leader holds its next round open.
//!
//! Those that a round has answered mostly come straight back. If the next round left without them,
//! the callers would split into groups that take turns, and each would wait for two rounds and pay
//! for more of one.

use std::time::Duration;

/// With fewer, the queue is quiet, and waits for nothing.
const MIN_CALLERS: usize = 16;
/// A round of this many commands, or of this many bytes, spreads its cost thinly enough.
const PLENTY_OF_CALLERS: usize = 256;
const PLENTY_OF_BYTES: usize = 256 << 10;
/// The wait is at most this many times as long as the last round, and never longer than `MAX_WAIT`.
const MAX_ROUNDS: u32 = 4;
const MAX_WAIT: Duration = Duration::from_millis(4);

/// A round that has just ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Turnout {
    pub answered: usize,
    /// The questions that came while it was under way.
    pub arrived: usize,
    pub batch_bytes: usize,
    pub took: Duration,
}

impl Turnout {
    /// How many more questions to wait for. The slowest quarter would keep the others idle.
    pub fn missing(&self) -> usize {
        let callers = self.answered + self.arrived;
        if callers < MIN_CALLERS || self.batch_bytes >= PLENTY_OF_BYTES {
            return 0;
        }
        (callers * 3 / 4).min(PLENTY_OF_CALLERS).saturating_sub(self.arrived)
    }

    pub fn patience(&self) -> Duration {
        (self.took * MAX_ROUNDS).min(MAX_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(answered: usize, arrived: usize) -> usize {
        Turnout { answered, arrived, ..Turnout::default() }.missing()
    }

    #[test]
    fn two_groups_that_take_turns_become_one() {
        assert_eq!(missing(12, 12), 6);
        assert_eq!(missing(24, 0), 18);
    }

    #[test]
    fn no_round_waits_if_it_is_quiet_or_full_already() {
        assert_eq!([missing(1, 0), missing(10, 5), missing(4, 20), missing(700, 300)], [0; 4]);
        assert_eq!(Turnout { answered: 24, batch_bytes: 1 << 20, ..Turnout::default() }.missing(), 0);
    }

    #[test]
    fn a_slow_round_does_not_make_for_a_long_wait() {
        let patience =
            |micros| Turnout { took: Duration::from_micros(micros), ..Turnout::default() }.patience();
        assert_eq!([patience(200), patience(2_000_000)], [Duration::from_micros(800), MAX_WAIT]);
    }
}
