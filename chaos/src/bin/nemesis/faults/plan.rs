//! The faults of a run, which follow from its seed and its options alone.

use std::time::Duration;

use bailee_rig::NodeId;
use rand::prelude::*;

use super::{Fault, Kind};
use crate::workload::PARTITIONS;

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub fault: Fault,
    /// From the start of its round.
    pub begin: Duration,
    /// A rolling restart takes as long as it takes.
    pub end: Duration,
}

/// Faults that overlap. The cluster must get well between rounds.
pub type Round = Vec<Planned>;

/// Rounds that last for `length`, not counting the recoveries between them.
pub fn rounds(rng: &mut StdRng, kinds: &[Kind], nodes: NodeId, length: Duration) -> Vec<Round> {
    // Quiet failover is promised only for a fault that comes alone.
    let mut openers = [Kind::Restart, Kind::Kill].into_iter().filter(|kind| kinds.contains(kind));
    // Dealt like cards, so that even a short run has every kind.
    let mut deck = Vec::new();
    let (mut rounds, mut planned) = (Vec::new(), Duration::ZERO);
    while planned < length {
        let round = if let Some(kind) = openers.next() {
            let mut alone = draw(rng, kind, nodes);
            alone.fault.nodes.truncate(if kind == Kind::Kill { 1 } else { usize::MAX });
            vec![alone]
        } else {
            if deck.is_empty() {
                deck = kinds.to_vec();
                deck.shuffle(rng);
            }
            let hand = deck.split_off(deck.len().saturating_sub(rng.random_range(2..=4)));
            hand.into_iter().map(|kind| draw(rng, kind, nodes)).collect()
        };
        planned += round.iter().map(|planned| planned.end).max().unwrap_or(length);
        rounds.push(round);
    }
    rounds
}

fn draw(rng: &mut StdRng, kind: Kind, size: NodeId) -> Planned {
    let mut nodes: Vec<_> = (1..=size).collect();
    nodes.shuffle(rng);
    let amount = match kind {
        Kind::Clock => (1 << rng.random_range(0..=18)) * if rng.random() { 1 } else { -1 },
        Kind::Delay => rng.random_range(10..300),
        Kind::Loss => rng.random_range(2..30),
        Kind::Bridge => nodes[nodes.len() - 1].into(),
        Kind::IsolateLeader => rng.random_range(0..PARTITIONS).into(),
        Kind::OneWay => rng.random_range(0..=1),
        _ => 0,
    };
    nodes.truncate(match kind {
        Kind::WorkerCrash => 0,
        Kind::Restart | Kind::PowerAll => size,
        Kind::Halves | Kind::Bridge => size / 2,
        Kind::Kill | Kind::Pause | Kind::ClientSide | Kind::Loss | Kind::Delay if rng.random_bool(0.3) => {
            rng.random_range(2..=size)
        }
        _ => 1,
    } as usize);
    let begin = Duration::from_millis(rng.random_range(500..2500));
    let length = match kind {
        Kind::WorkerCrash => 100,
        // Some are shorter than an election, and some outlast a lock and the hold on a request.
        _ if kind.keeps_down() => rng.random_range(100..4000),
        _ => rng.random_range(1000..7000),
    };
    Planned { fault: Fault { kind, nodes, amount }, begin, end: begin + Duration::from_millis(length) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::ValueEnum;

    use super::*;

    fn plan(seed: u64, kinds: &[Kind]) -> Vec<Round> {
        rounds(&mut StdRng::seed_from_u64(seed), kinds, 3, Duration::from_secs(120))
    }

    #[test]
    fn a_seed_fixes_the_plan() {
        assert_eq!(plan(1, Kind::value_variants()), plan(1, Kind::value_variants()));
        assert_ne!(plan(1, Kind::value_variants()), plan(2, Kind::value_variants()));
    }

    #[test]
    fn a_plan_has_just_the_kinds_asked_for() {
        for kinds in [Kind::value_variants(), &[Kind::Pause, Kind::Wipe]] {
            let planned: BTreeSet<_> = plan(3, kinds).concat().iter().map(|it| it.fault.kind).collect();
            assert_eq!(planned, kinds.iter().copied().collect());
        }
    }
}
