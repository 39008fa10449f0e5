//! Random scripts. Each step is drawn from the seed and aimed with the ledger.

use std::collections::BTreeSet;

use bailee_chaos::wire::AcquireMode;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use super::generate_acks::{faulty_acks, sound_acks};
use super::ledger::{Ledger, Record};
use super::step::{ACCEPT, AMPLE, Epoch, Fetch, GAP, MemberIndex, Plan, REJECT, RELEASE, RENEW, Share, Step};

pub struct Generator {
    rng: StdRng,
    pub plan: Plan,
    habits: Habits,
}

/// Each script leaves some features out, so that those it has meet more often.
struct Habits {
    batch_sizes: &'static [i64],
    verdicts: &'static [i8],
    record_limit_share: f64,
    limits_bytes: bool,
    deletes_records: bool,
    makes_faults: bool,
}

pub fn pick<T: Copy>(rng: &mut StdRng, options: &[T]) -> T {
    *options.choose(rng).expect("there is a choice")
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let plan = Plan {
            partitions: pick(&mut rng, &[1, 1, 2, 3]),
            members: pick(&mut rng, &[1, 2, 3]),
            delivery_limit: pick(&mut rng, &[2, 3, 4, 5, 5, 7, 10]),
            lock_cap: if rng.random_bool(0.1) { 100 } else { 4000 },
            may_renew: rng.random_bool(0.85),
        };
        let habits = Habits {
            batch_sizes: pick(&mut rng, &[&[1, 2, 3][..], &[1, 2, 5, 8, 13], &[1, 4, 20, 64]]),
            verdicts: pick(
                &mut rng,
                &[
                    &[ACCEPT, ACCEPT, ACCEPT, RELEASE, RELEASE, REJECT, GAP, RENEW][..],
                    &[RELEASE, RELEASE, RELEASE, RELEASE, RELEASE, ACCEPT],
                ],
            ),
            record_limit_share: pick(&mut rng, &[0.0, 0.5, 1.0]),
            limits_bytes: rng.random_bool(0.3),
            deletes_records: rng.random_bool(0.3),
            makes_faults: rng.random_bool(0.5),
        };
        Self { rng, plan, habits }
    }

    pub fn step(&mut self, ledger: &Ledger) -> Step {
        let member = self.rng.random_range(0..self.plan.members);
        let partition = self.rng.random_range(0..self.plan.partitions);
        let log_end = ledger.partition(partition).log_end();
        let share = match self.rng.random_range(0..100) {
            0..14 => return self.produce(partition),
            85.. if ledger.partition(partition).offsets(Record::is_available).len() < 10 => {
                return self.produce(partition);
            }
            14..19 => return Step::DescribeOffsets,
            19..22 if self.habits.deletes_records => {
                return Step::DeleteRecords { partition, before: self.rng.random_range(-2..=log_end + 1) };
            }
            22..26 if self.habits.makes_faults => self.session_fault(ledger, member),
            _ if ledger.sessions[member].is_none() => self.open(ledger, member),
            26..38 if self.habits.makes_faults => {
                let mut share = self.acknowledge(ledger, member);
                share.acks.insert(partition, faulty_acks(&mut self.rng, ledger.partition(partition), member));
                self.send_somehow(ledger, share)
            }
            38..41 => self.close(ledger, member),
            41..43 if held_partitions(ledger, member).is_empty() => self.open(ledger, member),
            43..72 if !held_partitions(ledger, member).is_empty() => {
                let share = self.acknowledge(ledger, member);
                self.send_somehow(ledger, share)
            }
            _ => self.fetch(ledger, Share::by(member)),
        };
        Step::Share(share)
    }

    fn produce(&mut self, partition: i32) -> Step {
        Step::Produce { partition, records: pick(&mut self.rng, self.habits.batch_sizes) }
    }

    fn open(&mut self, ledger: &Ledger, member: MemberIndex) -> Share {
        self.fetch(ledger, Share { epoch: Epoch::Open, ..Share::by(member) })
    }

    fn close(&mut self, ledger: &Ledger, member: MemberIndex) -> Share {
        let session = ledger.session_after(&Share::by(member));
        let forgotten: Vec<_> = held_partitions(ledger, member).difference(&session).copied().collect();
        // The brokers part ways unseen over forgotten partitions, so that case is left to a story.
        if !forgotten.is_empty() {
            return Share { fetch: Some(Fetch { add: forgotten, ..Fetch::up_to(0) }), ..Share::by(member) };
        }
        let share = if self.rng.random() { self.acknowledge(ledger, member) } else { Share::by(member) };
        let max_records = if share.is_renew { 0 } else { AMPLE };
        Share {
            epoch: Epoch::Close,
            fetch: self.rng.random_bool(0.3).then(|| Fetch::up_to(max_records)),
            ..share
        }
    }

    /// A request that breaks a rule of the session, and so changes nothing.
    fn session_fault(&mut self, ledger: &Ledger, member: MemberIndex) -> Share {
        let share = self.acknowledge(ledger, member);
        let fetch = self.rng.random_bool(0.5).then(|| Fetch::up_to(0));
        let epochs = match ledger.sessions[member] {
            Some(_) => &[Epoch::Skipped, Epoch::BelowClose][..],
            None => &[Epoch::Next, Epoch::Close, Epoch::BelowClose],
        };
        match self.rng.random_range(0..4) {
            0 if fetch.is_none() || !share.acks.is_empty() => Share { epoch: Epoch::Open, fetch, ..share },
            _ => Share { epoch: pick(&mut self.rng, epochs), fetch, ..share },
        }
    }

    fn acknowledge(&mut self, ledger: &Ledger, member: MemberIndex) -> Share {
        let mut share = Share::by(member);
        for index in held_partitions(ledger, member) {
            let batches =
                sound_acks(&mut self.rng, &ledger.partition(index).held_by(member), self.habits.verdicts);
            share.acks.extend((!batches.is_empty()).then_some((index, batches)));
        }
        share.is_renew = carries(&share, RENEW);
        share
    }

    /// Sends acknowledgements alone, on a fetch that asks for nothing, or on a real fetch.
    fn send_somehow(&mut self, ledger: &Ledger, mut share: Share) -> Share {
        share.is_renew = carries(&share, RENEW) && !(self.habits.makes_faults && self.rng.random_bool(0.1));
        // In Kafka a fetch races the storing of its own acknowledgements, so these must not matter to it.
        let may_ride = !share.is_renew && !carries(&share, RELEASE) && self.plan.lock_cap > 100;
        match self.rng.random_range(0..4) {
            0 if may_ride => return self.fetch(ledger, share),
            1 => share.fetch = Some(Fetch::up_to(0)),
            _ => {}
        }
        Share { version: if share.is_renew { 2 } else { pick(&mut self.rng, &[1, 2, 2]) }, ..share }
    }

    fn fetch(&mut self, ledger: &Ledger, mut share: Share) -> Share {
        let rng = &mut self.rng;
        let all = 0..self.plan.partitions;
        let mut fetch = Fetch::up_to(AMPLE);
        fetch.add = all
            .clone()
            .filter(|_| rng.random_bool(if share.epoch == Epoch::Open { 0.9 } else { 0.4 }))
            .collect();
        fetch.forget = all.clone().filter(|_| share.epoch != Epoch::Open && rng.random_bool(0.05)).collect();
        fetch.batch_size = pick(rng, &[1, 2, 5, 10, 500]);
        if rng.random_bool(self.habits.record_limit_share) {
            fetch.mode = AcquireMode::RecordLimit;
        } else {
            share.version = pick(rng, &[1, 2]);
        }
        // Brokers may take partitions in any order, so a budget that can run out gets only one.
        if rng.random_bool(0.7) {
            let stocked =
                all.clone().filter(|&it| !ledger.partition(it).offsets(Record::is_available).is_empty());
            let only = stocked.choose(rng).unwrap_or(0);
            fetch.add = vec![only];
            fetch.forget = all.filter(|&index| index != only && share.epoch != Epoch::Open).collect();
            fetch.max_records = pick(rng, &[1, 2, 3, 5, 10, 30, 500]);
            if self.habits.limits_bytes && rng.random() {
                fetch.max_bytes = pick(rng, &[1, 100, 250, 600, 1500]);
            }
        }
        Share { fetch: Some(fetch), ..share }
    }
}

fn held_partitions(ledger: &Ledger, member: MemberIndex) -> BTreeSet<i32> {
    (0..ledger.plan.partitions).filter(|&index| !ledger.partition(index).held_by(member).is_empty()).collect()
}

fn carries(share: &Share, ack: i8) -> bool {
    share.acks.values().flatten().any(|batch| batch.types.contains(&ack))
}
