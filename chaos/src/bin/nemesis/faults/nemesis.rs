//! Carries out a plan, and plays the operator who restarts and rebuilds nodes.
//!
//! Faults overlap, so none is undone by its own steps. Instead the cluster is brought, again and
//! again, to the state that the active faults call for.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_rig::NodeId;
use rand::prelude::*;

use super::plan::{Planned, Round};
use super::{Fault, Kind};
use crate::check::SAYS_DAMAGED;
use crate::cluster::{CLIENTS, Cluster, Disk, Link, damage};
use crate::history::Fact;
use crate::workload::Stage;

const TICK: Duration = Duration::from_millis(25);
/// Before a node that ended by itself is started again.
const RESTART_DELAY: Duration = Duration::from_millis(500);
/// For each step of a rolling restart, which other faults may hold up.
const RESTART_PATIENCE: Duration = Duration::from_secs(30);
const RECOVERY_PATIENCE: Duration = Duration::from_secs(90);

pub struct Nemesis<'a> {
    cluster: &'a mut dyn Cluster,
    stage: &'a Stage,
    rng: StdRng,
    round_began: Instant,
    pending: Vec<Planned>,
    active: BTreeMap<u64, Planned>,
    exited_at: BTreeMap<NodeId, Instant>,
    /// The one node that may be missing data. Damage can go unnoticed for long, and a coordinator
    /// survives it on only one of its three replicas.
    fragile: Option<NodeId>,
    is_damaged: bool,
}

impl<'a> Nemesis<'a> {
    pub fn new(cluster: &'a mut dyn Cluster, stage: &'a Stage, rng: StdRng) -> Self {
        let (pending, active, exited_at, fragile, is_damaged) = Default::default();
        Self {
            cluster,
            stage,
            rng,
            round_began: Instant::now(),
            pending,
            active,
            exited_at,
            fragile,
            is_damaged,
        }
    }

    /// Says whether the cluster got well afterwards.
    pub fn play(&mut self, mut round: Round) -> Result<bool> {
        let restart = round.extract_if(.., |planned| planned.fault.kind == Kind::Restart).next();
        (self.pending, self.round_began) = (round, Instant::now());
        if let Some(Planned { fault, begin, .. }) = restart {
            self.idle(begin)?;
            fault.nodes.into_iter().try_for_each(|node| self.restart(node))?;
        }
        self.wait(Duration::MAX, Self::is_round_over)?;
        self.settle()
    }

    /// Waits until every node is ready, and says whether that came about.
    pub fn settle(&mut self) -> Result<bool> {
        let is_well = self.wait(RECOVERY_PATIENCE, |this| this.unready().is_empty())?;
        if is_well {
            self.fragile = self.fragile.filter(|_| self.is_damaged);
            self.stage.history.record(Fact::Settled);
        } else {
            self.stage.history.record(Fact::Stuck { nodes: self.unready() });
        }
        Ok(is_well)
    }

    /// Looks after the nodes for a while.
    pub fn idle(&mut self, length: Duration) -> Result<()> {
        self.wait(length, |_| false).map(drop)
    }

    fn is_round_over(&self) -> bool {
        self.pending.is_empty() && self.active.is_empty()
    }

    fn unready(&self) -> Vec<NodeId> {
        self.stage.nodes().filter(|&node| !self.cluster.is_ready(node)).collect()
    }

    fn restart(&mut self, node: NodeId) -> Result<()> {
        let fault = Fault { kind: Kind::Restart, nodes: vec![node], amount: 0 };
        let id = self.begin(Planned { fault, begin: Duration::ZERO, end: Duration::MAX })?;
        self.wait(RESTART_PATIENCE, |this| !this.cluster.is_running(node))?;
        self.end(id)?;
        if self.wait(RESTART_PATIENCE, |this| this.cluster.is_ready(node))?
            && self.is_round_over()
            && self.unready().is_empty()
        {
            self.stage.history.record(Fact::Settled);
        }
        Ok(())
    }

    /// Keeps the round going until `done`, or for `limit`. Says whether it was done.
    fn wait(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Result<bool> {
        let began = Instant::now();
        while began.elapsed() < limit {
            let now = self.round_began.elapsed();
            let over = self.active.iter().filter(|(_, planned)| planned.end <= now).map(|(&id, _)| id);
            for id in over.collect::<Vec<_>>() {
                self.end(id)?;
            }
            for planned in self.pending.extract_if(.., |planned| planned.begin <= now).collect::<Vec<_>>() {
                self.begin(planned)?;
            }
            self.tend_nodes()?;
            if done(self) {
                return Ok(true);
            }
            sleep(TICK);
        }
        Ok(false)
    }

    fn begin(&mut self, mut planned: Planned) -> Result<u64> {
        self.aim(&mut planned.fault);
        let Fault { kind, nodes, .. } = planned.fault.clone();
        let id = self.stage.history.begin(|id| Fact::FaultBegan { id, fault: planned.fault.clone() });
        self.active.insert(id, planned);
        self.set_conditions()?;
        if kind.keeps_down() {
            // Stopping is quicker than dying, so this way they all go at one instant.
            nodes.iter().try_for_each(|&node| self.cluster.set_paused(node, true))?;
            nodes.iter().try_for_each(|&node| self.kill(node))?;
        }
        for node in nodes {
            match kind {
                Kind::Restart => self.cluster.terminate(node)?,
                Kind::Power | Kind::PowerAll => self.cluster.machine(node).drop_unsynced(&mut self.rng)?,
                Kind::FlipBits => damage::flip_bits(self.cluster.machine(node).data_dir(), &mut self.rng)?,
                Kind::Truncate => damage::truncate(self.cluster.machine(node).data_dir(), &mut self.rng)?,
                Kind::Wipe => self.empty(node)?,
                _ => {}
            }
        }
        self.is_damaged |= kind.damages();
        if kind == Kind::Clock {
            self.stage.note_clock_jump();
        }
        if kind == Kind::WorkerCrash {
            self.stage.crash_workers(&mut self.rng);
        }
        Ok(id)
    }

    /// Settles the victims that a plan cannot know.
    fn aim(&mut self, fault: &mut Fault) {
        if fault.kind == Kind::IsolateLeader {
            fault.nodes[0] = self.stage.leader_of(fault.amount as usize).unwrap_or(fault.nodes[0]);
        } else if fault.kind.damages() || fault.kind == Kind::Wipe {
            fault.nodes[0] = *self.fragile.get_or_insert(fault.nodes[0]);
        }
    }

    fn end(&mut self, id: u64) -> Result<()> {
        let Fault { kind, nodes, .. } = self.active.remove(&id).expect("it is active").fault;
        // It may be about to end, which would then look like an exit without a cause.
        if kind.fails_writes() || kind == Kind::Restart {
            self.kill(nodes[0])?;
        }
        if kind == Kind::SyncError {
            self.cluster.machine(nodes[0]).drop_unsynced(&mut self.rng)?;
        }
        self.set_conditions()?;
        self.stage.history.record(Fact::FaultEnded { id });
        Ok(())
    }

    fn faults_on(&self, node: NodeId) -> impl Iterator<Item = &Fault> {
        self.active.values().map(|planned| &planned.fault).filter(move |fault| fault.hits(node))
    }

    /// Gives every link, disk and clock the state that the active faults call for.
    fn set_conditions(&mut self) -> Result<()> {
        let ends = || self.stage.nodes().chain([CLIENTS]);
        let links = ends().flat_map(|from| ends().map(move |to| (from, to))).map(|(from, to)| {
            let mut link = Link::default();
            self.active.values().for_each(|planned| planned.fault.degrade(from, to, &mut link));
            ((from, to), link)
        });
        self.cluster.set_links(links.collect())?;
        for node in self.stage.nodes() {
            let disk = self.faults_on(node).find_map(|fault| match fault.kind {
                Kind::FullDisk => Some(Disk::Full),
                Kind::SyncError => Some(Disk::Failing),
                Kind::StalledDisk => Some(Disk::Stalled),
                _ => None,
            });
            let jumps = self.faults_on(node).filter(|fault| fault.kind == Kind::Clock);
            self.cluster.machine(node).set_clock(jumps.map(|fault| fault.amount).sum())?;
            self.cluster.machine(node).set_disk(disk.unwrap_or(Disk::Sound))?;
        }
        Ok(())
    }

    fn tend_nodes(&mut self) -> Result<()> {
        for node in self.stage.nodes() {
            self.reap(node)?;
            let kinds: Vec<_> = self.faults_on(node).map(|fault| fault.kind).collect();
            let stays_down = kinds.iter().any(|&kind| kind.keeps_down() || kind == Kind::Restart)
                || self.exited_at.get(&node).is_some_and(|at| at.elapsed() < RESTART_DELAY);
            if !self.cluster.is_running(node) && !stays_down {
                self.cluster.start(node)?;
            }
            self.cluster.set_paused(node, kinds.contains(&Kind::Pause))?;
        }
        Ok(())
    }

    fn kill(&mut self, node: NodeId) -> Result<()> {
        self.reap(node)?;
        self.cluster.kill(node)
    }

    fn reap(&mut self, node: NodeId) -> Result<()> {
        let Some((clean, last_words)) = self.cluster.take_exit(node)? else { return Ok(()) };
        let must_rebuild = last_words.contains(SAYS_DAMAGED) && self.fragile == Some(node);
        self.stage.history.record(Fact::Exited { node, clean, last_words });
        self.exited_at.insert(node, Instant::now());
        if must_rebuild { self.empty(node) } else { Ok(()) }
    }

    fn empty(&mut self, node: NodeId) -> Result<()> {
        damage::empty(self.cluster.machine(node).data_dir())?;
        self.is_damaged = false;
        self.stage.history.record(Fact::Emptied { node });
        Ok(())
    }
}
