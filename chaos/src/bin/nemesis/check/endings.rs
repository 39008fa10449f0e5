//! How each record ends, once the cluster has healed.

use super::{Breach, Index};
use crate::history::{Fact, Letter, Verdict};

const REJECTED: &str = "Offset rejected by client.";
const EXHAUSTED: &str = "Offset delivery count exceeded the threshold.";

/// A finished record was accepted, or has a dead letter with a true cause: one for each life.
pub fn nothing_vanishes(index: &Index) -> Vec<Breach> {
    let Some(seen) = index.observation.filter(|seen| seen.errors.is_empty()) else { return Vec::new() };
    let got = |place, verdict| index.stories.get(&place).is_some_and(|it| it.acks(verdict).next().is_some());
    let mut breaches = Vec::new();
    let mut breach =
        |(partition, offset), what: &str| breaches.push((seen.began, format!("{partition}@{offset} {what}")));
    for Letter { last, cause } in &seen.letters {
        let place = (last.partition, last.offset);
        let is_true = match cause.as_str() {
            REJECTED => got(place, Verdict::Reject),
            EXHAUSTED => last.count >= index.setup.delivery_limit,
            _ => false,
        };
        if !is_true {
            breach(place, &format!("died with count {} of a false cause: {cause}", last.count));
        }
        if index.stories[&place].letters.len() > index.stories[&place].lives() {
            breach(place, "has two dead letters for one death");
        }
        if index.stored_at(last.partition, last.offset) != Some(&last.value) {
            breach(place, &format!("has a dead letter with another value, {}", last.value));
        }
    }
    for (place @ (partition, offset), _) in index.stored() {
        let is_finished = seen.starts.get(partition as usize).is_some_and(|&start| offset < start);
        let is_dead = index.stories.get(&place).is_some_and(|story| !story.letters.is_empty());
        if is_finished && !is_dead && !got(place, Verdict::Accept) {
            breach(place, "is finished, but was never accepted and has no dead letter");
        }
    }
    breaches
}

/// The cluster gets well, and the group finishes every record.
pub fn drains(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for event in index.events {
        if let Fact::Stuck { nodes } = &event.fact {
            breaches.push((event.at, format!("nodes {nodes:?} did not get ready after the faults ended")));
        }
    }
    let Some(seen) = index.observation else {
        return [breaches, vec![(index.end(), "the history ends without an observation".into())]].concat();
    };
    breaches.extend(seen.errors.iter().map(|error| (seen.began, format!("cannot read {error}"))));
    for (partition, (log, &start)) in index.logs().into_iter().flatten().zip(&seen.starts).enumerate() {
        let end = log.last_key_value().map_or(0, |(last, _)| last + 1);
        // A group has no start offset before its first delivery.
        if start.max(0) != end {
            breaches.push((seen.began, format!("the group is at {start} of {end} in partition {partition}")));
        }
    }
    breaches
}
