//! What the logs hold in the end, against what producers and workers were told.

use std::collections::{HashMap, HashSet};

use super::{Breach, Index};
use crate::history::{Call, Delivery, Micros, Outcome};

/// Each confirmed value, with the time of its confirmation and its reported place.
fn confirmed<'a>(index: &Index<'a>) -> Vec<(Micros, i32, i64, &'a str)> {
    let mut confirmed = Vec::new();
    for op in index.ops.iter().filter(|op| op.ended < index.end() && index.logs().is_some()) {
        if let (Call::Produce { partition, values }, Some(&Outcome::Stored { first_offset })) =
            (op.call, op.outcome)
        {
            let places = (first_offset..).zip(values);
            confirmed.extend(places.map(|(offset, value)| (op.ended, *partition, offset, &**value)));
        }
    }
    confirmed
}

/// A lost acquisition, renewal or acknowledgement shows as a breach of the other promises.
pub fn durable(index: &Index) -> Vec<Breach> {
    let stored: HashSet<_> = index.stored().map(|(_, value)| value).collect();
    let lost = confirmed(index).into_iter().filter(|(.., value)| !stored.contains(value));
    lost.map(|(at, partition, offset, value)| {
        (at, format!("{value} was confirmed at {partition}@{offset}, and is gone"))
    })
    .collect()
}

pub fn stored_once(index: &Index) -> Vec<Breach> {
    let (mut breaches, mut places) = (Vec::new(), HashMap::new());
    for ((partition, offset), value) in index.stored() {
        let mut breach =
            |what| breaches.push((index.end(), format!("{value} at {partition}@{offset} {what}")));
        if places.insert(value, (partition, offset)).is_some() {
            breach("is a second copy");
        }
        if !index.produces.get(value).is_some_and(|attempts| attempts.iter().any(|op| !op.has_failed())) {
            breach("was never produced, or was refused");
        }
    }
    for (at, partition, offset, value) in confirmed(index) {
        if places.contains_key(value) && index.stored_at(partition, offset) != Some(value) {
            breaches.push((at, format!("{value} was confirmed at {partition}@{offset}, and is elsewhere")));
        }
    }
    for handout in index.handouts().filter(|it| it.got < index.end() && index.logs().is_some()) {
        let Delivery { partition, offset, value, .. } = handout.delivery;
        let stored = index.stored_at(*partition, *offset);
        if stored != Some(value) {
            breaches.push((handout.got, format!("{handout} as {value}, but the log has {stored:?}")));
        }
    }
    for op in &index.ops {
        if let Some(Outcome::Garbled(reason)) = op.outcome {
            breaches.push((op.ended, format!("{} could not read its records: {reason}", op.actor)));
        }
    }
    breaches
}

pub fn replicas_agree(index: &Index) -> Vec<Breach> {
    let mut replicas = index.observation.iter().flat_map(|seen| &seen.replicas);
    let Some((first, expected)) = replicas.next() else { return Vec::new() };
    let differences = replicas.flat_map(|(node, logs)| {
        let partitions = (0..expected.len().max(logs.len())).filter(|&it| expected.get(it) != logs.get(it));
        partitions.map(move |partition| format!("nodes {first} and {node} differ in partition {partition}"))
    });
    differences.map(|detail| (index.end(), detail)).collect()
}
