//! Runs a random test once for each of a range of seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::SeedableRng;
use rand::rngs::StdRng;

pub fn for_each_seed(default_seeds: u64, mut test: impl FnMut(&mut StdRng)) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let seeds = setting("SEED").map_or(0..setting("SEEDS").unwrap_or(default_seeds), |seed| seed..seed + 1);
    for seed in seeds {
        let result = catch_unwind(AssertUnwindSafe(|| test(&mut StdRng::seed_from_u64(seed))));
        assert!(result.is_ok(), "failed with SEED={seed}");
    }
}
