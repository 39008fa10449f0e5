//! Random acknowledgements for one partition, sound and faulty.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::generate::pick;
use super::ledger::{Partition, Record, State};
use super::step::{ACCEPT, AckBatch, GAP, MemberIndex, Offsets, REJECT, RELEASE, RENEW};

/// Acknowledges all or some of the `held` offsets, by range or offset by offset.
pub fn sound_acks(rng: &mut StdRng, held: &[i64], verdicts: &[i8]) -> Vec<AckBatch> {
    let (cut, skip) = pick(rng, &[(0.0, 0.0), (0.0, 0.0), (0.2, 0.0), (0.3, 0.4)]);
    let runs: Vec<_> = held.chunk_by(|a, b| a + 1 == *b && !rng.random_bool(cut)).collect();
    let batch = |run: &[i64]| {
        let types = if rng.random_bool(0.25) { run.len() } else { 1 };
        let types = (0..types).map(|_| pick(rng, verdicts)).collect();
        (!rng.random_bool(skip)).then(|| AckBatch { offsets: run[0]..=run[run.len() - 1], types })
    };
    runs.into_iter().filter_map(batch).collect()
}

pub fn faulty_acks(rng: &mut StdRng, partition: &Partition, member: MemberIndex) -> Vec<AckBatch> {
    let ack = pick(rng, &[ACCEPT, ACCEPT, RELEASE, REJECT, GAP, RENEW]);
    let batch = |offsets| AckBatch { offsets, types: vec![ack] };
    let (own, end) = (run_within(rng, &partition.held_by(member)), partition.end());
    let (first, last) = (*own.start(), *own.end());
    match rng.random_range(0..16) {
        // Repeated, or at odds with what finished the records.
        0..3 => vec![batch(run_within(rng, &partition.offsets(Record::is_finished)))],
        3 => vec![batch(run_within(rng, &partition.offsets(|it| it.is_available() && it.count > 0)))],
        4..6 => {
            let is_anothers = |it: &Record| matches!(it.state, State::Held(holder) if holder != member);
            vec![batch(run_within(rng, &partition.offsets(is_anothers)))]
        }
        6 => vec![batch(run_within(rng, &Vec::from_iter(0..end + 2)))],
        // Beyond what was delivered.
        7 => vec![batch(end..=end + rng.random_range(0..3))],
        8 => vec![batch(first..=pick(rng, &[end, end + 1000, i64::MAX]))],
        9 => vec![batch(own), batch(end + 1..=end + 1)],
        // Overlapping or descending.
        10 => vec![batch(own.clone()), batch(own)],
        11 => vec![batch(own), batch(pick(rng, &[last, first - 1])..=last)],
        // Malformed.
        12 => vec![batch(last + 1..=first)],
        13 => vec![batch(pick(rng, &[-1, -2, i64::MIN])..=last)],
        14 => vec![AckBatch { offsets: own, types: vec![pick(rng, &[-1, 5, i8::MAX])] }],
        _ => vec![AckBatch { types: vec![ack; pick(rng, &[0, own.clone().count() + 1])], offsets: own }],
    }
}

/// A few consecutive ones of `offsets`, or offset 0 if there are none.
fn run_within(rng: &mut StdRng, offsets: &[i64]) -> Offsets {
    let first = offsets.choose(rng).copied().unwrap_or(0);
    let following = (first + 1..).take(rng.random_range(0..6)).take_while(|offset| offsets.contains(offset));
    first..=following.last().unwrap_or(first)
}
