//! What an operator may do with dead letters: redrive, discard and list them.

use std::collections::HashMap;

use super::deliveries::ROUNDING;
use super::index::{Life, Op, Story};
use super::{Breach, Index, UPSET};
use crate::history::{Fact, Micros, Verdict};

/// A redriven record returns with a fresh count, and is finished again.
pub fn redriven(index: &Index) -> Vec<Breach> {
    let (mut breaches, upsets) = (Vec::new(), upsets(index));
    for ((partition, offset), story) in &index.stories {
        let Some(redrive) = &story.redrive else { continue };
        let mut breach = |what: &str| breaches.push((redrive.began, format!("{partition}@{offset} {what}")));
        if redrive.has_failed() {
            breach("was listed as dead, but a redrive did not find it");
        }
        let is_dead = |asked| story.seen_dead.is_some() && asked > story.seen_dead;
        if story.handouts.iter().any(|handout| is_dead(handout.asked) && handout.got < redrive.began) {
            breach("was delivered while it was listed as dead");
        }
        if !has_fresh_count(index, story, redrive, &upsets) {
            breach("was redriven without a fresh count");
        }
        let is_accepted = story.acks(Verdict::Accept).any(|op| op.may_act_after(redrive.began));
        let is_observed =
            index.observation.is_some_and(|seen| seen.errors.is_empty() && redrive.ended < seen.began);
        if is_observed
            && redrive.is_confirmed()
            && !is_accepted
            && story.letters.len() <= Life::Second as usize
        {
            breach("was redriven, but was never accepted and has no second dead letter");
        }
    }
    breaches
}

/// A count skips only if a grant went to nobody, and that takes an upset or a lock's time to mend.
fn has_fresh_count(index: &Index, story: &Story, redrive: &Op, upsets: &[(Micros, Micros)]) -> bool {
    let since = story.handouts.iter().filter(|handout| handout.got >= redrive.began);
    let Some(first) = since.min_by_key(|handout| handout.delivery.count) else { return true };
    first.delivery.count == 1
        || story.life_of(first).is_none()
        || first.got + ROUNDING >= redrive.began + index.setup.lock
        || upsets
            .iter()
            .any(|&(began, ended)| began <= first.got && redrive.began < ended.saturating_add(UPSET))
}

/// When each fault, death, complaint and unanswered raw call began and ended.
fn upsets(index: &Index) -> Vec<(Micros, Micros)> {
    let faults = index.faults.iter().map(|span| (span.began, span.ended));
    let calls = index.ops.iter().filter(|op| op.has_stumbled()).map(|op| (op.began, op.ended));
    let events = index
        .events
        .iter()
        .filter(|it| matches!(it.fact, Fact::Ended { .. } | Fact::Complained { .. } | Fact::Exited { .. }));
    faults.chain(calls).chain(events.map(|event| (event.at, event.at))).collect()
}

pub fn discarded(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for ((partition, offset), story) in &index.stories {
        let Some(discard) = &story.discard else { continue };
        let mut breach = |what: &str| breaches.push((discard.began, format!("{partition}@{offset} {what}")));
        if discard.has_failed() {
            breach("was listed as dead, but a discard did not find it");
        }
        if story.handouts.iter().any(|handout| handout.asked > story.seen_dead) {
            breach("was delivered again, though it was dead or discarded");
        }
    }
    breaches
}

/// In the end the group lists the records that are dead, each with the count of its last copy.
pub fn listed(index: &Index) -> Vec<Breach> {
    let seen = index.observation.filter(|seen| seen.errors.is_empty());
    let Some(listed) = seen.and_then(|seen| seen.listed.as_ref()) else { return Vec::new() };
    let listed: HashMap<_, _> = listed.iter().map(|it| ((it.0, it.1), it.2)).collect();
    let dead = index.stories.iter().filter(|(_, story)| !story.letters.is_empty()).map(|(place, _)| place);
    let (mut breaches, unseen) = (Vec::new(), Story::default());
    for place @ (partition, offset) in dead.chain(listed.keys()) {
        let story = index.stories.get(place).unwrap_or(&unseen);
        let attempt = story.redrive.or(story.discard).filter(|_| story.letters.len() == 1);
        let what = match listed.get(place) {
            Some(&count) if story.letters.last().is_none_or(|it| it.last.count != count) => {
                "is listed with a count that no last copy has"
            }
            Some(_) if attempt.is_some_and(|op| op.is_confirmed()) => {
                "is listed after its redrive or discard"
            }
            None if attempt.is_none() => "is dead, but is not listed",
            _ => continue,
        };
        breaches.push((index.end(), format!("{partition}@{offset} {what}")));
    }
    breaches
}
