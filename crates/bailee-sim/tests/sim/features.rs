//! Which of the queue's features a seed uses, and with what settings.

use bailee_proto::SettingChange;
use rand::seq::IndexedRandom;

use crate::history::Rules;

/// Each change raises it by one, so that reading it tells which change came last.
pub const BACKOFF_MAX: &str = "bailee.retry.backoff.max.ms";
const FIRST_BACKOFF_MAX_MS: u64 = 1000;

/// A setting with several values moves among them while the cluster runs.
#[derive(Debug, Default)]
pub struct Features {
    backoff_ms: Vec<u64>,
    delay_ms: Vec<u64>,
    ordered: Vec<bool>,
    paused: Vec<bool>,
    rate_limit: Vec<u64>,
    fair: Vec<bool>,
    /// Some records ask for a time.
    pub timed: bool,
    /// Dead letters are redriven or discarded.
    pub redrives: bool,
}

impl Features {
    pub fn choose() -> Self {
        if rand::random_ratio(1, 6) {
            return Self { fair: vec![rand::random()], ..Self::default() };
        }
        Self {
            backoff_ms: off_steady_or_live(&[150, 600]),
            delay_ms: off_steady_or_live(&[300, 1500]),
            ordered: off_steady_or_live(&[true]),
            paused: if rand::random() { vec![false, false, true] } else { Vec::new() },
            rate_limit: off_steady_or_live(&[30, 60]),
            fair: off_steady_or_live(&[true]),
            timed: rand::random(),
            redrives: rand::random(),
        }
    }

    pub fn draw(&self) -> Rules {
        Rules {
            backoff_ms: any(&self.backoff_ms),
            backoff_max_ms: FIRST_BACKOFF_MAX_MS,
            delay_ms: any(&self.delay_ms),
            ordered: any(&self.ordered),
            paused: any(&self.paused),
            rate_limit: any(&self.rate_limit),
            fair: any(&self.fair),
        }
    }
}

fn any<T: Copy + Default>(values: &[T]) -> T {
    values.choose(&mut rand::rng()).copied().unwrap_or_default()
}

fn off_steady_or_live<T: Copy + Default>(on: &[T]) -> Vec<T> {
    match rand::random_range(0..3) {
        0 => Vec::new(),
        1 => vec![any(on)],
        _ => [on, on, &[T::default()]].concat(),
    }
}

/// `WITHHOLD` names a feature that the checker expects and the broker is not told of, to show that
/// its check can fail: a setting, `bailee-deliver-at`, `redrive` or `discard`.
pub fn is_withheld(name: &str) -> bool {
    std::env::var_os("WITHHOLD").is_some_and(|withheld| withheld == name)
}

pub fn setting(name: &str, value: impl ToString) -> SettingChange {
    SettingChange { name: name.into(), value: Some(value.to_string()) }
}

pub fn settings(rules: Rules) -> Vec<SettingChange> {
    let all = [
        setting("bailee.retry.backoff.ms", rules.backoff_ms),
        setting(BACKOFF_MAX, rules.backoff_max_ms),
        setting("bailee.delivery.delay.ms", rules.delay_ms),
        setting("bailee.ordering", if rules.ordered { "key" } else { "none" }),
        setting("bailee.paused", rules.paused),
        setting("bailee.rate.limit", rules.rate_limit),
        setting("bailee.fair.grants", rules.fair),
    ];
    all.into_iter().filter(|it| !is_withheld(&it.name)).collect()
}
