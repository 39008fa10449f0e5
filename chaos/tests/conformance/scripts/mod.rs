//! Scripts of raw share requests, played on Kafka and on Bailee. The answers must be the same but
//! for the [`allowances`].

mod allowances;
mod answer;
mod generate;
mod generate_acks;
mod ledger;
mod run;
mod side;
mod step;
mod stories;
mod wire;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};

use self::allowances::{ALLOWANCES, PARTITION_ORDER};
use self::generate::Generator;
use self::run::Run;
use self::stories::{Story, stories};
use crate::brokers::{Both, on_both};

/// `COUNT`, or `FIRST..END`.
const SEEDS_VARIABLE: &str = "CHAOS_SEEDS";
const DEFAULT_SEEDS: Range<u64> = 0..40;
const STEPS: usize = 150;
/// A script spends most of its time waiting for answers.
const SCRIPTS_AT_ONCE: usize = 4;

#[test]
fn share_requests_get_kafkas_answers_but_for_the_allowances() {
    let seeds = seeds().unwrap();
    on_both(|nodes| {
        let mut runs = Vec::new();
        for Story { name, plan, steps } in stories() {
            runs.push((name.to_owned(), Run::replay(nodes, &plan, steps).context(name)?));
        }
        let is_needed =
            |name: &&str| *name == PARTITION_ORDER || runs.iter().any(|(_, run)| run.allowed.contains(name));
        let needless: Vec<_> =
            ALLOWANCES.iter().map(|(name, _)| name).filter(|name| !is_needed(name)).collect();
        runs.extend(play_seeds(nodes, seeds)?);
        print_figures(runs.iter().map(|(_, run)| run));

        runs.retain(|(_, run)| run.fault.is_some());
        for (name, run) in &runs {
            println!("{name} differs at step {}: {:?}", run.steps.len(), run.fault);
        }
        if let Some((name, run)) = runs.into_iter().min_by_key(|(_, run)| run.steps.len()) {
            println!("{name}:\n{run}");
            bail!("{name}, cut down to the steps that its difference needs:\n{}", run.shrunk(nodes)?);
        }
        ensure!(needless.is_empty(), "no story needs the allowances {needless:?}");
        Ok(())
    });
}

fn print_figures<'a>(runs: impl Iterator<Item = &'a Run>) {
    let mut figures = BTreeMap::<String, usize>::new();
    let mut add = |name: &str, count| *figures.entry(name.to_owned()).or_default() += count;
    for run in runs {
        add("scripts", 1);
        add("steps", run.steps.len());
        let outcomes = run.steps.iter().flat_map(|(_, answer)| answer.partitions.values());
        add("deliveries", outcomes.map(|outcome| outcome.grant.records().len()).sum());
        run.allowed.iter().for_each(|name| add(&format!("allowed: {name}"), 1));
    }
    println!("{figures:#?}");
}

fn seeds() -> Result<Range<u64>> {
    let Ok(seeds) = env::var(SEEDS_VARIABLE) else { return Ok(DEFAULT_SEEDS) };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    Ok(first.parse().context(SEEDS_VARIABLE)?..end.parse().context(SEEDS_VARIABLE)?)
}

fn play_seeds(nodes: Both<SocketAddr>, seeds: Range<u64>) -> Result<Vec<(String, Run)>> {
    let seeds = Mutex::new(seeds);
    let work = || {
        let taken = std::iter::from_fn(|| seeds.lock().unwrap().next());
        taken.map(|seed| play_seed(nodes, seed)).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..SCRIPTS_AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

fn play_seed(nodes: Both<SocketAddr>, seed: u64) -> Result<(String, Run)> {
    let name = format!("seed {seed}");
    let (mut generator, mut steps) = (Generator::new(seed), 0..STEPS);
    let run =
        Run::play(nodes, &generator.plan.clone(), |ledger| steps.next().map(|_| generator.step(ledger)));
    Ok((name.clone(), run.context(name)?))
}
