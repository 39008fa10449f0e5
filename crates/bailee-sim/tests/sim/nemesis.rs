//! The faults, which overlap freely, except that only one node is rebuilt at a time.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use rand::seq::IndexedRandom;
use turmoil::Sim;

use crate::clients::World;
use crate::machine::host_name;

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
    world: Rc<World>,
    off: BTreeSet<usize>,
    rebuilding: Option<usize>,
}

impl Nemesis {
    pub fn new(world: Rc<World>) -> Self {
        Self { world, off: BTreeSet::new(), rebuilding: None }
    }

    pub fn strike(&mut self, sim: &mut Sim) -> std::io::Result<()> {
        let (fault, _) = *WEIGHTS.choose_weighted(&mut rand::rng(), |&(_, weight)| weight).unwrap();
        let victim = rand::random_range(0..self.world.machines.len());
        let other = (victim + rand::random_range(1..self.world.machines.len())) % self.world.machines.len();
        let (machine, name, other) =
            (self.world.machines[victim].clone(), self.name(victim), self.name(other));
        tracing::info!("{:?}: {fault:?} {name} (and {other})", sim.elapsed());
        let now_ms = sim.elapsed().as_millis() as u64;
        self.note_upset(sim);
        match fault {
            Fault::Kill => self.switch_off(sim, victim),
            Fault::PowerCut => (0..self.world.machines.len()).for_each(|victim| self.switch_off(sim, victim)),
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
                // After a small jump, an early delivery can still be told from a timely one.
                let most = if rand::random() { 3_600_000 } else { 500 };
                let error_ms = rand::random_range(-most..most);
                machine.hardware.clock_error_ms.store(error_ms, Ordering::Relaxed);
                self.world.history.borrow_mut().clock_errors.push((now_ms, error_ms));
            }
            Fault::Restart => self.restart(sim),
            Fault::Heal => self.heal(sim),
        }
        Ok(())
    }

    /// Does what an operator would between faults.
    pub fn tend(&mut self, sim: &mut Sim) {
        self.rebuilding.take_if(|&mut victim| self.world.machines[victim].is_ready());
        for victim in 0..self.world.machines.len() {
            if self.world.machines[victim].drained.take() {
                self.note_upset(sim);
                self.switch_off(sim, victim);
            }
        }
    }

    pub fn restart(&mut self, sim: &mut Sim) {
        for victim in std::mem::take(&mut self.off) {
            // A signal does not outlive its process.
            self.world.machines[victim].stop.notified().now_or_never();
            sim.bounce(self.name(victim));
        }
    }

    /// Ends the storm. A wrong clock stays, unless it could keep a record waiting for an hour.
    pub fn retire(&mut self, sim: &mut Sim) {
        self.note_upset(sim);
        self.heal(sim);
        for machine in self.world.machines.iter().filter(|_| self.world.features.timed) {
            machine.hardware.clock_error_ms.store(0, Ordering::Relaxed);
        }
    }

    fn note_upset(&self, sim: &Sim) {
        self.world.history.borrow_mut().upsets.push(sim.elapsed().as_millis() as u64);
    }

    fn heal(&mut self, sim: &mut Sim) {
        for (place, machine) in self.world.machines.iter().enumerate() {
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
        host_name(self.world.machines[place].id)
    }

    fn others(&self, place: usize) -> impl Iterator<Item = String> {
        (0..self.world.machines.len()).filter(move |&other| other != place).map(|other| self.name(other))
    }
}
