//! One seed: start a cluster, hurt it under load, heal it, and check what happened.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bailee_broker::Settings;
use bailee_proto::NodeId;
use tokio::task::spawn_local;
use tokio::time::sleep;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::clients::{self, World};
use crate::features::Features;
use crate::history::now_ms;
use crate::machine::{Machine, host_name};
use crate::nemesis::Nemesis;
use crate::{check, operator};

/// Set for a seed that is one of many.
pub const QUIET: &str = "SIM_QUIET";
const STORM: Duration = Duration::from_secs(20);
const RECOVERY: Duration = Duration::from_secs(90);
/// Every host wakes at each tick, which is much of what a seed costs.
const TICK: Duration = Duration::from_millis(2);

/// A line that is the same whenever the seed runs.
pub fn simulate(seed: u64) -> Result<String> {
    prepare_process();
    let (folder, nodes) = (tempfile::tempdir()?, if rand::random_ratio(1, 4) { 5 } else { 3 });
    let machine = |id| Rc::new(Machine::new(NodeId { id }, folder.path().join(id.to_string())));
    let (machines, features) = ((1..=nodes).map(machine).collect(), Features::choose());
    tracing::info!("{features:?}");
    let world = Rc::new(World { machines, features, ..World::default() });
    let mut sim = turmoil::Builder::new()
        .rng_seed(seed)
        .tick_duration(TICK)
        .simulation_duration(STORM + RECOVERY)
        .max_message_latency(Duration::from_millis(rand::random_range(2..30)))
        .tcp_capacity(4096)
        .build();
    let settings = settings().map_err(|problem| anyhow!(problem))?;
    for machine in &world.machines {
        let (machine, settings) = (machine.clone(), settings.clone());
        sim.host(host_name(machine.id), move || machine.clone().run_node(nodes, settings.clone()));
    }
    let (begun, verdict) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(Err(anyhow!("no verdict")))));
    sim.client("clients", {
        let (world, begun, verdict) = (world.clone(), begun.clone(), verdict.clone());
        async move {
            verdict.set(drive(world, &begun, &verdict).await);
            Ok(())
        }
    });

    let (mut nemesis, mut next_fault) = (Nemesis::new(world.clone()), Duration::ZERO);
    loop {
        match sim.step() {
            Ok(true) => break,
            Ok(false) => nemesis.tend(&mut sim),
            Err(error) => bail!("{error}, with {:?}", verdict.replace(Ok(0))),
        }
        if sim.elapsed() > STORM {
            if !world.calm.replace(true) {
                nemesis.retire(&mut sim);
            }
            nemesis.restart(&mut sim);
        } else if begun.get() && sim.elapsed() > next_fault {
            nemesis.strike(&mut sim)?;
            next_fault = sim.elapsed() + Duration::from_millis(rand::random_range(0..1200));
        }
    }
    let (dead, history, mut hash) = (verdict.replace(Ok(0))?, world.history.borrow(), DefaultHasher::new());
    history.hash(&mut hash);
    let deliveries: usize = history.records.values().map(|fate| fate.deliveries.len()).sum();
    let (confirmed, hash) = (history.confirmed.len(), hash.finish());
    Ok(format!(
        "{nodes} nodes, {confirmed} records, {deliveries} deliveries, {dead} dead, history {hash:016x}"
    ))
}

fn prepare_process() {
    bailee_cluster::keep_blocking_work_on_this_thread();
    // tokio would catch a task's panic, where a real node aborts.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    if std::env::var_os(QUIET).is_none() {
        let clock: fn(&mut tracing_subscriber::fmt::format::Writer) -> _ =
            |out| write!(out, "{:6}", now_ms());
        let format = tracing_subscriber::fmt::layer().with_timer(clock).with_ansi(false).with_target(false);
        let ours = ["bailee", "sim", "turmoil"].map(|target| (target, LevelFilter::DEBUG));
        tracing_subscriber::registry().with(format).with(Targets::from_iter(ours)).init();
    }
}

/// Some seeds keep no log, so that catching up takes snapshots, and some trim what is finished.
fn settings() -> Result<Settings, String> {
    let mut settings = Settings::default();
    let either = |usual, eager| if rand::random() { usual } else { eager };
    settings.set("bailee.checkpoint.interval.ms", either("1000", "100"))?;
    settings.set("bailee.log.keep.ms", either("300000", "0"))?;
    settings.set("bailee.default.retention.ms", either("-1", "500"))?;
    settings.set("log.retention.check.interval.ms", "700")?;
    settings.set("bailee.drain.timeout.ms", "2000")?;
    settings.set("bailee.disk.min.free.bytes", "0")?;
    Ok(settings)
}

/// Returns the number of dead letters. Meanwhile it says in `awaited` what it is waiting for.
async fn drive(world: Rc<World>, begun: &Cell<bool>, awaited: &Cell<Result<usize>>) -> Result<usize> {
    while !world.machines.iter().all(|machine| machine.is_ready()) {
        sleep(Duration::from_millis(10)).await;
    }
    world.connect().await.call(clients::create_queue).await.context("the connection broke")??;
    operator::set_rules(&world, world.features.draw()).await;
    begun.set(true);
    spawn_local(operator::change_rules(world.clone()));
    (0..clients::WORKERS).for_each(|_| drop(spawn_local(clients::work(world.clone()))));
    let produce = || clients::produce(world.clone());
    futures::future::join3(produce(), produce(), operator::settle_in_the_storm(world.clone())).await;
    let dead = await_rest(&world, awaited).await?;
    if !world.features.redrives {
        return Ok(dead);
    }
    // Only now that no grant gets lost must a redriven record come with a count of exactly 1.
    let quiet_at = world.history.borrow().upsets.last().map_or(0, |at| at + check::UPSET_MS);
    sleep(Duration::from_millis(quiet_at.saturating_sub(now_ms()))).await;
    operator::settle_some(&world, 5, 0..1).await;
    await_rest(&world, awaited).await
}

async fn await_rest(world: &World, awaited: &Cell<Result<usize>>) -> Result<usize> {
    loop {
        sleep(Duration::from_millis(500)).await;
        match settle(world).await {
            Ok(verdict) => return verdict,
            Err(problem) => awaited.set(Err(problem)),
        }
    }
}

/// The outer error is something that may yet come right, and the inner one is a broken promise.
async fn settle(world: &World) -> Result<Result<usize>> {
    let mut copies = Vec::new();
    for machine in &world.machines {
        let line = machine.connect().filter(|_| machine.is_ready());
        let line = line.with_context(|| format!("node {} not ready", machine.id))?;
        let stored = line.call(clients::read_if_drained).await.context("a broken connection")??;
        let stored = stored.context("the queue not drained")?;
        let verdict = check::safety(&world.history.borrow(), &stored);
        if let Err(broken) = verdict {
            // A late append may have come after this node was read.
            let again = line.call(clients::read_if_drained).await.context("a broken connection")??;
            ensure!(again == Some(stored), "the log still changing");
            return Ok(Err(broken));
        }
        copies.push(stored);
    }
    ensure!(copies.windows(2).all(|pair| pair[0] == pair[1]), "replicas that disagree");
    check::listed(&world.history.borrow(), &copies[0])?;
    match check::vanished(&world.history.borrow(), &copies[0]) {
        Some(place) => bail!("{place:?} vanished"),
        None => Ok(Ok(copies[0].dead.len())),
    }
}
