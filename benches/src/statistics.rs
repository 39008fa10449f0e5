use std::time::Duration;

/// A smaller gain from one window to the next counts as noise.
const RISE: f64 = 1.02;

#[derive(Debug, PartialEq)]
pub struct Spread {
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

impl Spread {
    /// Panics if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            min: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            max: values[last],
        }
    }

    /// The median, and the range unless that would only repeat it.
    pub fn show(&self, format: impl Fn(f64) -> String) -> String {
        let [min, median, max] = [self.min, self.median, self.max].map(format);
        if min == max { median } else { format!("{median} ({min}-{max})") }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Quantiles {
    pub min: Duration,
    pub median: Duration,
    pub p99: Duration,
    pub max: Duration,
}

impl Quantiles {
    pub fn of(times: Vec<Duration>) -> Option<Self> {
        let at = |percent| percentile(times.iter().copied(), percent);
        Some(Self { min: *times.iter().min()?, median: at(50)?, p99: at(99)?, max: at(100)? })
    }
}

/// The least value that `percent` of the values do not exceed.
pub fn percentile<T: Ord + Copy>(values: impl IntoIterator<Item = T>, percent: usize) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort();
    values.get((values.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

/// Whether the latest `window` rounds were no faster than as many before them.
pub fn has_stopped_rising(rates: &[f64], window: usize) -> bool {
    let mut medians = rates.rchunks_exact(window).map(|rates| Spread::of(rates.iter().copied()).median);
    matches!((medians.next(), medians.next()), (Some(latest), Some(earlier)) if latest < earlier * RISE)
}

/// The lowest rate over `steps` successive steps of a count, or over all if there are fewer.
pub fn slowest_rate(counts: &[(Duration, u64)], steps: usize) -> Option<f64> {
    let steps = steps.min(counts.len().saturating_sub(1));
    let rate = |(from, to): (&(Duration, u64), &(Duration, u64))| {
        (to.1 - from.1) as f64 / (to.0 - from.0).as_secs_f64()
    };
    counts.iter().zip(&counts[steps..]).map(rate).min_by(f64::total_cmp).filter(|_| steps > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: usize = 5;

    #[test]
    fn the_slowest_stretch_may_begin_at_any_step() {
        let counts: Vec<_> = (0..).map(Duration::from_secs).zip([0, 10, 12, 12, 22]).collect();
        assert_eq!(slowest_rate(&counts, 2), Some(1.0));
        assert_eq!(slowest_rate(&counts, 10), Some(5.5));
        assert_eq!(slowest_rate(&counts[..1], 10), None);
    }

    #[test]
    fn the_median_is_the_middle_value_or_between_the_middle_two() {
        let (min, median, max) = (1.0, 2.0, 9.0);
        assert_eq!(Spread::of([9.0, 1.0, 2.0]), Spread { min, median, max });
        assert_eq!(Spread::of([9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }

    #[test]
    fn a_percentile_is_one_of_the_values() {
        assert_eq!(percentile((1..=200).rev(), 99), Some(198));
        assert_eq!(percentile(1..=3, 99), Some(3));
        assert_eq!(percentile(0..0, 99), None);
    }

    #[test]
    fn a_few_level_rounds_prove_nothing() {
        assert!(!has_stopped_rising(&[100.0; 2 * WINDOW - 1], WINDOW));
        assert!(has_stopped_rising(&[100.0; 2 * WINDOW], WINDOW));
    }

    #[test]
    fn a_slow_climb_is_still_rising_despite_one_bad_round() {
        let mut rates: Vec<_> = (100..120).map(f64::from).collect();
        rates.push(50.0);
        assert!(!has_stopped_rising(&rates, WINDOW));
        rates.extend([120.0; 2 * WINDOW]);
        assert!(has_stopped_rising(&rates, WINDOW));
    }
}
