//! KIP-932's `simple` assignor.

use std::collections::BTreeSet;

use bailee_proto::{PartitionId, PartitionSet};

/// Gives each of the ascending `partitions` to as few members as leaves no member without one, in
/// loads that differ by at most one. Within that, members keep what they have `held`.
pub(super) fn deal(partitions: &[PartitionId], held: &[&PartitionSet]) -> Vec<Vec<PartitionId>> {
    let mut dealt = vec![Vec::new(); held.len()];
    if partitions.is_empty() || held.is_empty() {
        return dealt;
    }
    let mut free_seats = vec![held.len().div_ceil(partitions.len()); partitions.len()];
    let seats = free_seats[0] * partitions.len();
    let (load, mut heavier_loads) = (seats / held.len(), seats % held.len());

    for (held, dealt) in held.iter().zip(&mut dealt) {
        let most = load + usize::from(heavier_loads > 0);
        for place in held.iter().filter_map(|partition| partitions.binary_search(&partition).ok()) {
            if dealt.len() < most && free_seats[place] > 0 {
                free_seats[place] -= 1;
                dealt.push(partitions[place]);
            }
        }
        heavier_loads -= usize::from(dealt.len() > load);
    }

    let mut by_load: BTreeSet<_> = dealt.iter().map(Vec::len).zip(0..).collect();
    for (&partition, seats) in partitions.iter().zip(free_seats) {
        // A partition has several seats only when no member has more than two partitions.
        let lacks = |&&(load, member): &&(usize, usize)| load > 2 || !dealt[member].contains(&partition);
        for (load, member) in by_load.iter().filter(lacks).take(seats).copied().collect::<Vec<_>>() {
            by_load.remove(&(load, member));
            by_load.insert((load + 1, member));
            dealt[member].push(partition);
        }
    }
    dealt
}
