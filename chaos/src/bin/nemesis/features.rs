//! The queue's features that a run uses, and the settings among which they move.

use std::collections::BTreeSet;
use std::fmt;

use clap::ValueEnum;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::history::Rules;

const FIRST_BACKOFF_MAX_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
pub enum Feature {
    /// bailee.retry.backoff.ms
    Backoff,
    /// bailee.delivery.delay.ms
    Delay,
    /// Some records have the header bailee-deliver-at
    DeliverAt,
    /// bailee.ordering=key
    Order,
    /// bailee.paused, for seconds at a time
    Pause,
    /// bailee.rate.limit
    Rate,
    /// bailee.fair.grants=false
    KafkaGrants,
    /// Dead letters are redriven or discarded over gRPC
    Redrive,
}

impl Feature {
    /// Every fourth seed has none.
    pub fn of_seed(seed: u64) -> BTreeSet<Self> {
        let mut rng = StdRng::seed_from_u64(!seed);
        let all = Self::value_variants().iter().copied();
        all.filter(|_| !seed.is_multiple_of(4) && rng.random_ratio(2, 3)).collect()
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("no feature is skipped").get_name())
    }
}

/// A run's features. About half of its settings change under load, and the others never do.
pub struct Mix {
    features: BTreeSet<Feature>,
    live: BTreeSet<Feature>,
    steady_choice: usize,
}

impl Mix {
    pub fn new(features: BTreeSet<Feature>, rng: &mut StdRng) -> Self {
        let live = features.iter().copied().filter(|&it| rng.random() || it == Feature::Pause).collect();
        Self { features, live, steady_choice: rng.random_range(0..2) }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn draw(&self, rng: &mut StdRng) -> Rules {
        let mut value = |feature, on: [u64; 2]| match (self.has(feature), self.live.contains(&feature)) {
            (false, _) => 0,
            (true, false) => on[self.steady_choice],
            (true, true) => [0, on[0], on[1]][rng.random_range(0..3)],
        };
        Rules {
            backoff_ms: value(Feature::Backoff, [150, 600]),
            backoff_max_ms: FIRST_BACKOFF_MAX_MS,
            delay_ms: value(Feature::Delay, [300, 1500]),
            ordered: value(Feature::Order, [1, 1]) > 0,
            paused: value(Feature::Pause, [0, 1]) > 0,
            // Above what is produced, and below what workers take from a backlog.
            rate_limit: value(Feature::Rate, [150, 250]),
            fair: value(Feature::KafkaGrants, [1, 1]) == 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_seeds_have_every_feature_and_a_plain_run() {
        let mixes: Vec<_> = (1..=8).map(Feature::of_seed).collect();
        assert!(Feature::value_variants().iter().all(|feature| mixes.iter().any(|it| it.contains(feature))));
        assert!(mixes.iter().any(BTreeSet::is_empty));
    }
}
