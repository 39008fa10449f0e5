//! Sends a real node mutants of every request that it advertises, in every version.
//!
//! The node must answer each in that version's layout or hang up, must not panic, and must still
//! serve a clean produce and consume. Run it on a debug build, where an overflow is a panic.
//!
//! `CHAOS_FUZZ_SEEDS=100..140` gives each of those seeds a node of its own, and `7` runs one again.

mod batches;
mod campaign;
mod damage;
mod exchange;
mod fields;
mod mutate;
mod samples;
mod scene;

use std::env;
use std::ops::Range;

use anyhow::{Context, Result};
use bailee_chaos::scenario::on_cluster;
use bailee_rig::{Builder, Cluster};
use kafka_protocol::ResponseError::{CorruptMessage, InvalidRecord, InvalidRecordState};
use kafka_protocol::messages::ApiKey;

use crate::campaign::Tally;
use crate::exchange::{Outcome, exchange};
use crate::scene::Scene;

const SEEDS: &str = "CHAOS_FUZZ_SEEDS";

fn seeds() -> Result<Range<u64>> {
    let seeds = env::var(SEEDS).unwrap_or_else(|_| "932".to_owned());
    Ok(match seeds.split_once("..") {
        Some((first, end)) => first.parse()?..end.parse()?,
        None => seeds.parse().map(|seed| seed..seed + 1)?,
    })
}

/// Its background work comes round often enough to meet what the mutants stored.
fn busy_node() -> Builder {
    Cluster::bailee(1).set("log.retention.check.interval.ms", 100).set("bailee.checkpoint.interval.ms", 500)
}

#[test]
fn no_mutant_harms_the_node() {
    let mut tally = Tally::default();
    for seed in seeds().context(SEEDS).unwrap() {
        on_cluster(busy_node(), |cluster| {
            campaign::run(cluster, seed, &mut tally).with_context(|| format!("{SEEDS}={seed}"))
        });
        println!("seed {seed} did no harm");
    }
    println!("{tally}");

    // Mutants that all died in the decoder would show nothing.
    for (key, outcome) in [
        (ApiKey::Produce, Outcome::Closed),
        (ApiKey::Produce, Outcome::Served),
        (ApiKey::Produce, Outcome::Refused(CorruptMessage.code())),
        (ApiKey::Produce, Outcome::Refused(InvalidRecord.code())),
        (ApiKey::ShareAcknowledge, Outcome::Served),
        (ApiKey::ShareAcknowledge, Outcome::Refused(InvalidRecordState.code())),
    ] {
        assert!(tally.has(key, outcome), "no mutant of {key:?} was {outcome:?}");
    }
}

#[test]
fn every_sample_is_served_before_it_is_mutated() {
    on_cluster(busy_node(), |cluster| {
        let node = cluster.node(1).address();
        let apis = samples::advertised(node)?;
        let cases = apis.iter().flat_map(|api| api.versions.clone().map(move |version| (api, version)));
        for (seed, (api, version)) in (0..).zip(cases) {
            let mut scene = Scene::replace(node, seed)?;
            let sample = (api.sample)(&mut scene, version)?;
            let is_served = api.key.valid_versions().min <= version;
            let expected = if is_served { Outcome::Served } else { Outcome::Closed };
            assert_eq!(exchange(&mut scene, &sample, &sample.frame())?, expected, "{:?} v{version}", api.key);
        }
        Ok(())
    });
}
