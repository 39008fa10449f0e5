//! A checkpoint and the rest of the log give the same outcomes and rows as the whole log.

mod group_log;
mod share_log;

use bailee_core::{GroupMachine, Machine, ShareMachine};
use bailee_proto::{Command, Envelope, Outcome, Round, Ticket};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::replica::{Replica, round};
use crate::seeds::for_each_seed;

const COMMANDS: usize = 200;

#[test]
fn the_share_machine_replays_exactly() {
    for_each_seed(60, |random| {
        let commands = share_log::commands(random, COMMANDS);
        check_replay::<ShareMachine>(&into_rounds(random, commands), random);
    });
}

#[test]
fn the_group_machine_replays_exactly() {
    for_each_seed(60, |random| {
        let commands = group_log::commands(random, COMMANDS);
        check_replay::<GroupMachine>(&into_rounds(random, commands), random);
    });
}

fn check_replay<M: Machine + Default>(log: &[Round], random: &mut StdRng) {
    let mut steady = Replica::<M>::default();
    let outcomes: Vec<Vec<Outcome>> = log.iter().map(|round| steady.apply(round.clone())).collect();
    steady.save();
    let step = |replica: &mut Replica<M>| {
        let place = replica.index as usize;
        assert_eq!(replica.apply(log[place].clone()), outcomes[place], "{:?}", log[place]);
    };

    // One replica checkpoints and crashes. Another lags, and catches up from the first's checkpoints.
    let (mut crashing, mut lagging) = (Replica::<M>::default(), Replica::<M>::default());
    let mut checkpoint = crashing.checkpoint();
    while crashing.index < steady.index {
        match random.random_range(0..20) {
            0..3 => checkpoint = crashing.checkpoint(),
            3 => {
                crashing = Replica { rows: checkpoint.rows.clone(), ..Replica::default() };
                crashing.install(&checkpoint);
            }
            4 if lagging.index < checkpoint.index => lagging.install(&checkpoint),
            4..9 if lagging.index < crashing.index => step(&mut lagging),
            _ => step(&mut crashing),
        }
    }
    assert_eq!(crashing.rows.garbage, steady.rows.garbage);
    for mut replica in [crashing, lagging] {
        while replica.index < steady.index {
            step(&mut replica);
        }
        replica.save();
        assert_eq!(replica.rows.rows, steady.rows.rows);
    }
}

/// Deals timed commands into rounds, as forwarded by nodes that restart and repeat themselves.
fn into_rounds(random: &mut StdRng, commands: Vec<(u64, Command)>) -> Vec<Round> {
    let mut senders = [1, 2].map(|id| Ticket { sender: id.into(), run: 1, number: 0, floor: 0 });
    let (mut rounds, mut forwarded) = (Vec::<Round>::new(), Vec::new());
    for (now_ms, command) in commands {
        let ticket = senders.get_mut(random.random_range(0..3)).map(|next| {
            if random.random_ratio(1, 30) {
                *next = Ticket { run: next.run + 1, number: 0, floor: 0, ..*next };
            }
            next.floor = next.floor.max(next.number.saturating_sub(random.random_range(0..10)));
            std::mem::replace(next, Ticket { number: next.number + 1, ..*next })
        });
        let mut envelopes = vec![Envelope { ticket, command }];
        forwarded.extend(ticket.map(|_| envelopes[0].clone()));
        if random.random_ratio(1, 6) {
            envelopes.extend(forwarded[forwarded.len().saturating_sub(10)..].choose(random).cloned());
        }
        match rounds.last_mut() {
            Some(last) if last.stamp.lock_ms == now_ms && random.random() => last.envelopes.extend(envelopes),
            _ => rounds.push(round(now_ms, envelopes)),
        }
    }
    rounds
}
