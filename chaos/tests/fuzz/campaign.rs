//! One seed's mutants, sent to one node.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use anyhow::{Context, Result, bail};
use bailee_chaos::scenario::start_all;
use bailee_rig::Cluster;
use kafka_protocol::messages::ApiKey;
use rand::prelude::*;

use crate::exchange::{Outcome, exchange};
use crate::mutate::mutant;
use crate::samples::{self, Api};
use crate::scene::Scene;

/// Enough for mutants to build on each other, but few enough that most find their scene whole.
const MUTANTS_PER_SCENE: usize = 25;
/// Sent unchanged after a scene's mutants, since a value that was stored may do harm only when read.
const READERS: [ApiKey; 7] = [
    ApiKey::ShareFetch,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::ShareGroupDescribe,
    ApiKey::DescribeShareGroupOffsets,
    ApiKey::DescribeConfigs,
    ApiKey::Metadata,
];
const BYTES_QUOTED: usize = 400;

fn mutants_of(key: ApiKey) -> usize {
    match key {
        ApiKey::Produce => 800,
        ApiKey::ShareFetch | ApiKey::ShareAcknowledge | ApiKey::IncrementalAlterConfigs => 400,
        _ => 75,
    }
}

/// How often the mutants of each API had each outcome.
#[derive(Default)]
pub struct Tally(BTreeMap<String, BTreeMap<Outcome, usize>>);

impl Tally {
    pub fn has(&self, key: ApiKey, outcome: Outcome) -> bool {
        self.0.get(&format!("{key:?}")).is_some_and(|counts| counts.contains_key(&outcome))
    }
}

impl Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(api, counts)| writeln!(out, "{api}: {counts:?}"))?;
        write!(out, "{} mutants", self.0.values().flat_map(BTreeMap::values).sum::<usize>())
    }
}

pub fn run(cluster: &mut Cluster, seed: u64, tally: &mut Tally) -> Result<()> {
    let (node, mut random) = (cluster.node(1).address(), StdRng::seed_from_u64(seed));
    let apis = samples::advertised(node)?;
    let mut cases = Vec::new();
    for api in &apis {
        cases.extend(api.versions.clone().cycle().take(mutants_of(api.key)).map(|version| (api, version)));
    }
    cases.shuffle(&mut random);

    let mut sent = Vec::new();
    for cases in cases.chunks(MUTANTS_PER_SCENE) {
        let outcome = Scene::replace(node, random.random()).and_then(|mut scene| {
            sent.clear();
            for &(api, version) in cases {
                // Or how much one sample draws, which depends on timing, would change all later ones.
                scene.random = StdRng::seed_from_u64(random.random());
                let outcome = send(&mut scene, api, version, true, &mut sent)?;
                *tally.0.entry(format!("{:?}", api.key)).or_default().entry(outcome).or_default() += 1;
            }
            let readers = apis.iter().filter(|api| READERS.contains(&api.key));
            readers
                .flat_map(|api| [api; 2])
                .try_for_each(|api| send(&mut scene, api, *api.versions.end(), false, &mut sent).map(drop))
        });
        check_no_panic(cluster).and(outcome).with_context(|| format!("after:\n{}", sent.join("\n")))?;
    }

    // What the mutants left in the log must also replay.
    cluster.kill(1)?;
    start_all(cluster)?;
    let outcome = Scene::replace(node, seed).map(drop);
    check_no_panic(cluster).and(outcome).context("after a restart")
}

fn send(scene: &mut Scene, api: &Api, version: i16, mutate: bool, sent: &mut Vec<String>) -> Result<Outcome> {
    scene.for_mutant = mutate;
    let sample = (api.sample)(scene, version).with_context(|| format!("preparing {:?}", api.key))?;
    let request = if mutate { mutant(&sample, scene)? } else { sample.frame() };
    let outcome = exchange(scene, &sample, &request);
    let quoted = request[..request.len().min(BYTES_QUOTED)].escape_ascii();
    sent.push(format!("{:?} v{version}, {:?}: {quoted}", api.key, outcome.as_ref().ok()));
    outcome
}

/// A panic in one task of a debug build only closes a connection, where a release build would abort.
fn check_no_panic(cluster: &Cluster) -> Result<()> {
    let log = cluster.node(1).log();
    match log.split_once("panicked at") {
        Some((_, place)) => {
            bail!("the node panicked at{}", place.lines().take(2).collect::<Vec<_>>().join(" "))
        }
        None => Ok(()),
    }
}
