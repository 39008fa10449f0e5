//! The faults, which overlap freely, except that only one node is rebuilt at a time.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use rand::seq::IndexedRandom;
use turmoil::Sim;

use crate::machine::{Machine, host_name};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerCut,
    Drain,
    Wipe,
    Isolate,
    CutLink,
    CutOneWay,
    DelayLink,
    HangDisk,
    JumpClock,
    Restart,
    Heal,
}

const WEIGHTS: [(Fault, u32); 12] = [
    (Fault::Kill, 4),
    (Fault::PowerCut, 1),
    (Fault::Drain, 3),
    (Fault::Wipe, 2),
    (Fault::Isolate, 2),
    (Fault::CutLink, 2),
    (Fault::CutOneWay, 1),
    (Fault::DelayLink, 2),
    (Fault::HangDisk, 1),
    (Fault::JumpClock, 1),
    (Fault::Restart, 10),
    (Fault::Heal, 6),
];

pub struct Nemesis {
    machines: Vec<Rc<Machine>>,
    off: BTreeSet<usize>,
    rebuilding: Option<usize>,
}

impl Nemesis {
    pub fn new(machines: Vec<Rc<Machine>>) -> Self {
        Self { machines, off: BTreeSet::new(), rebuilding: None }
    }

    pub fn strike(&mut self, sim: &mut Sim) -> std::io::Result<()> {
        let (fault, _) = *WEIGHTS.choose_weighted(&mut rand::rng(), |&(_, weight)| weight).unwrap();
        let victim = rand::random_range(0..self.machines.len());
        let other = (victim + rand::random_range(1..self.machines.len())) % self.machines.len();
        let (machine, name, other) = (self.machines[victim].clone(), self.name(victim), self.name(other));
        tracing::info!("{:?}: {fault:?} {name} (and {other})", sim.elapsed());
        match fault {
            Fault::Kill => self.switch_off(sim, victim),
            Fault::PowerCut => (0..self.machines.len()).for_each(|victim| self.switch_off(sim, victim)),
            Fault::Drain => machine.stop.notify_one(),
            Fault::Wipe if self.rebuilding.is_some() => {}
            Fault::Wipe => {
                self.switch_off(sim, victim);
                self.rebuilding = Some(victim);
                std::fs::remove_dir_all(&machine.folder)?;
            }
            Fault::Isolate => self.others(victim).for_each(|other| sim.partition(name.clone(), other)),
            Fault::CutLink => sim.partition(name, other),
            Fault::CutOneWay => sim.partition_oneway(name, other),
            Fault::DelayLink => sim.hold(name, other),
            Fault::HangDisk => machine.hardware.disk_hangs.store(true, Ordering::Relaxed),
            Fault::JumpClock => {
                machine
                    .hardware
                    .clock_error_ms
                    .store(rand::random_range(-3_600_000..3_600_000), Ordering::Relaxed);
            }
            Fault::Restart => self.restart(sim),
            Fault::Heal => self.heal(sim),
        }
        Ok(())
    }

    /// Does what an operator would between faults.
    pub fn tend(&mut self, sim: &mut Sim) {
        self.rebuilding.take_if(|&mut victim| self.machines[victim].is_ready());
        for victim in 0..self.machines.len() {
            if self.machines[victim].drained.take() {
                self.switch_off(sim, victim);
            }
        }
    }

    pub fn restart(&mut self, sim: &mut Sim) {
        for victim in std::mem::take(&mut self.off) {
            // A signal does not outlive its process.
            self.machines[victim].stop.notified().now_or_never();
            sim.bounce(self.name(victim));
        }
    }

    pub fn heal(&mut self, sim: &mut Sim) {
        for (place, machine) in self.machines.iter().enumerate() {
            machine.hardware.disk_hangs.store(false, Ordering::Relaxed);
            for other in self.others(place) {
                sim.release(self.name(place), other.clone());
                sim.repair(self.name(place), other);
            }
        }
    }

    fn switch_off(&mut self, sim: &mut Sim, victim: usize) {
        self.off.insert(victim);
        sim.crash(self.name(victim));
    }

    fn name(&self, place: usize) -> String {
        host_name(self.machines[place].id)
    }

    fn others(&self, place: usize) -> impl Iterator<Item = String> {
        (0..self.machines.len()).filter(move |&other| other != place).map(|other| self.name(other))
    }
}
