//! The promises about one record's deliveries.

use super::index::{Story, Time};
use super::{Breach, Index};
use crate::history::{Micros, Verdict};

/// Lock time is kept in whole milliseconds.
const ROUNDING: Micros = 5_000;

/// A lock cannot have begun before the call that took or renewed it, so it lasts at least a full
/// duration from then, unless its holder dies or may have released it.
fn held_until(index: &Index, story: &Story, holder: &str, asked: Micros) -> Micros {
    let releases = story.acks(Verdict::Release).filter(|op| op.actor == holder && op.may_act_after(asked));
    releases
        .map(|op| op.began)
        .fold(index.death_of(holder).min(asked + index.setup.lock - ROUNDING), Micros::min)
}

pub fn exclusive(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        for second in &story.handouts {
            let is_held = |holder, asked| {
                holder != second.actor && second.got < held_until(index, story, holder, asked)
            };
            for first in &story.handouts {
                let came_first = (first.delivery.count, first.got) < (second.delivery.count, second.got);
                if came_first && first.asked.is_some_and(|asked| is_held(first.actor, asked)) {
                    breaches.push((second.got, format!("{second}, while it was locked since {first}")));
                }
            }
            for renewal in story.acks(Verdict::Renew).filter(|op| op.is_confirmed()) {
                if second.asked > Some(renewal.ended) && is_held(renewal.actor, renewal.began) {
                    let renewed = format!("{} had renewed it at {}", renewal.actor, Time(renewal.ended));
                    breaches.push((second.got, format!("{second}, though {renewed}")));
                }
            }
        }
    }
    breaches
}

/// A count may skip, since an answer can be lost.
pub fn counted(index: &Index) -> Vec<Breach> {
    // A member whose session restarts has one attempt more.
    let possible = 1..=index.setup.delivery_limit + 1;
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        for (place, second) in story.handouts.iter().enumerate() {
            let count = second.delivery.count;
            if !possible.contains(&count) {
                breaches.push((second.got, format!("{second}, which the limit does not allow")));
            }
            for (other_place, first) in story.handouts.iter().enumerate() {
                let repeats = first.delivery.count == count && (first.got, other_place) < (second.got, place);
                let goes_back = first.delivery.count > count && Some(first.got) < second.asked;
                if repeats || goes_back {
                    breaches.push((second.got, format!("{second}, after {first}")));
                }
            }
        }
    }
    for last in index.observation.iter().flat_map(|seen| &seen.letters).map(|letter| &letter.last) {
        let handouts =
            index.stories.get(&(last.partition, last.offset)).into_iter().flat_map(|it| &it.handouts);
        for handout in handouts.filter(|handout| handout.delivery.count > last.count) {
            breaches.push((handout.got, format!("{handout}, but it died with count {}", last.count)));
        }
    }
    breaches
}

pub fn accepted_is_final(index: &Index) -> Vec<Breach> {
    let acceptance = |story: &Story| {
        let first = story.acks(Verdict::Accept).filter(|op| op.is_confirmed()).min_by_key(|op| op.ended)?;
        Some((first.ended, format!("{}'s acceptance was confirmed at {}", first.actor, Time(first.ended))))
    };
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        let Some((at, accepted)) = acceptance(story) else { continue };
        let late = story.handouts.iter().filter(|handout| handout.asked > Some(at));
        breaches.extend(late.map(|handout| (handout.got, format!("{handout}, though {accepted}"))));
    }
    for last in index.observation.iter().flat_map(|seen| &seen.letters).map(|letter| &letter.last) {
        if let Some((at, accepted)) = index.stories.get(&(last.partition, last.offset)).and_then(acceptance) {
            breaches.push((at, format!("{}@{} is dead, though {accepted}", last.partition, last.offset)));
        }
    }
    breaches
}
