//! One run: a cluster, its workload and its faults, recorded in a folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use bailee_chaos::stock::Client;
use bailee_rig::{NodeId, wait_for};
use rand::prelude::*;

use crate::check::Promise::{Drains, Listed, NothingVanishes, Ordered, Redriven, ReplicasAgree};
use crate::check::{Violation, check};
use crate::cluster::{Cluster, Containers, Processes, damage};
use crate::faults::{Kind, Nemesis, plan};
use crate::features::{Feature, Mix};
use crate::history::{self, Event, Fact, Recorder, SECOND, Setup};
use crate::report;
use crate::workload::{Phase, Stage, observe};

/// Generous, since two JVMs start meanwhile.
const START_PATIENCE: Duration = Duration::from_secs(120);
const DRAIN_PATIENCE: Duration = Duration::from_secs(90);

pub struct Run {
    pub seed: u64,
    pub nodes: NodeId,
    pub in_containers: bool,
    pub length: Duration,
    pub faults: Vec<Kind>,
    pub features: BTreeSet<Feature>,
    pub stock_clients: &'static [Client],
}

/// Ends the actors however the run ends, or the scope would wait for them for ever.
struct Curtain<'a>(&'a Stage);

impl Drop for Curtain<'_> {
    fn drop(&mut self) {
        self.0.enter(Phase::Over);
    }
}

impl Run {
    /// Replaces whatever `folder` holds.
    pub fn perform(&self, folder: &Path) -> Result<Vec<Violation>> {
        damage::empty(folder)?;
        let mut cluster: Box<dyn Cluster> = if self.in_containers {
            Box::new(Containers::new(self.nodes)?)
        } else {
            Box::new(Processes::new(self.nodes, StdRng::seed_from_u64(self.seed))?)
        };
        let recorded = self.record(&mut *cluster, folder);
        for node in 1..=self.nodes {
            fs::write(folder.join(format!("node-{node}.log")), cluster.log(node))?;
        }
        recorded.with_context(|| format!("the run broke off; its logs are in {}", folder.display()))?;
        report::judge(folder)
    }

    fn record(&self, cluster: &mut dyn Cluster, folder: &Path) -> Result<()> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let rounds = plan::rounds(&mut rng, &self.faults, self.nodes, self.length);
        let nodes = || 1..=self.nodes;
        nodes().try_for_each(|node| cluster.start(node))?;
        bailee_chaos::wait::until("the cluster to form", || {
            Ok(nodes().all(|node| cluster.is_ready(node)).then_some(()))
        })?;

        let setup = Setup { seed: self.seed, nodes: self.nodes, lock: 5 * SECOND, delivery_limit: 5 };
        let path = folder.join(history::FILE);
        let history = Recorder::create(&path)?;
        history.record(Fact::Setup(setup));
        self.features.iter().for_each(|&feature| history.record(Fact::Uses(feature)));
        let apis = nodes().map(|node| cluster.api_address(node)).collect();
        let addresses = nodes().map(|node| (node, cluster.address(node))).collect();
        let mix = Mix::new(self.features.clone(), &mut rng);
        let stage = Stage::new(history, setup, mix, addresses, apis, folder.to_owned())?;
        thread::scope(|scope| {
            let _curtain = Curtain(&stage);
            stage.cast(scope, self.stock_clients, &mut rng)?;
            wait_for("every client to work", START_PATIENCE, || {
                Ok(stage.idle_actors().is_empty().then_some(()))
            })
            .with_context(|| format!("{:?} got nothing done", stage.idle_actors()))?;
            let mut nemesis = Nemesis::new(cluster, &stage, rng);
            let mut is_well = nemesis.settle()?;
            for round in rounds {
                is_well = is_well && nemesis.play(round)?;
            }
            stage.enter(Phase::Draining);
            drain(&stage, &mut nemesis, &path)
        })?;
        nodes().for_each(|node| record_log(&stage.history, node, &cluster.log(node)));
        Ok(())
    }
}

/// Observes the cluster until it is at rest, or has broken a promise that waiting cannot mend.
fn drain(stage: &Stage, nemesis: &mut Nemesis, history: &Path) -> Result<()> {
    let deadline = Instant::now() + DRAIN_PATIENCE;
    loop {
        // Reading everything may be what makes a node find its damage.
        nemesis.idle(Duration::from_secs(2))?;
        if stage.is_redriving() && Instant::now() < deadline {
            continue;
        }
        let observed = Fact::Observed(observe(stage));
        let mut events = history::read(history)?;
        let is_stuck = events.iter().any(|event| matches!(event.fact, Fact::Stuck { .. }));
        events.push(Event { at: stage.history.now(), fact: observed.clone() });
        let violations = check(&events)?;
        let may_mend = |it: &Violation| {
            // The last three may only be waiting for a dead letter.
            matches!(it.promise, Drains | NothingVanishes | ReplicasAgree | Ordered | Redriven | Listed)
        };
        if violations.is_empty() || !violations.iter().all(may_mend) || is_stuck || Instant::now() > deadline
        {
            stage.history.record(observed);
            return Ok(());
        }
    }
}

/// A panic in a task need not end its node, so only the log shows it.
fn record_log(history: &Recorder, node: NodeId, log: &str) {
    let lines: Vec<_> = log.lines().collect();
    for (place, line) in lines.iter().enumerate() {
        if line.contains("panicked at") {
            let message = lines[place..lines.len().min(place + 2)].join(" ");
            history.record(Fact::Panicked { node, message });
        } else if line.contains("installed snapshot") {
            history.record(Fact::InstalledSnapshot { node });
        }
    }
}
