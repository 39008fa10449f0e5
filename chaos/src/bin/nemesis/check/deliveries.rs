//! The promises about one record's deliveries.

use super::index::{Handout, Op, Story, Time};
use super::{Breach, Index};
use crate::history::{Micros, Verdict};

/// Lock time is kept in whole milliseconds.
pub const ROUNDING: Micros = 5_000;

/// A lock cannot have begun before the call that took or renewed it, so it lasts at least a full
/// duration from then, unless its holder dies or may have let go.
pub fn held_until(index: &Index, story: &Story, holder: &str, asked: Micros) -> Micros {
    let rejections = story.acks(Verdict::Reject).filter(|_| story.redrive.is_some());
    let releases = story.acks(Verdict::Release).chain(rejections);
    releases
        .filter(|op| op.actor == holder && op.may_act_after(asked))
        .map(|op| op.began)
        .fold(index.death_of(holder).min(asked + index.setup.lock - ROUNDING), Micros::min)
}

pub fn exclusive(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        let is_held = |holder, asked, second: &Handout| {
            holder != second.actor && second.got < held_until(index, story, holder, asked)
        };
        for (first, second) in story.pairs() {
            let came_first = (first.delivery.count, first.got) < (second.delivery.count, second.got);
            if came_first && first.asked.is_some_and(|asked| is_held(first.actor, asked, second)) {
                breaches.push((second.got, format!("{second}, while it was locked since {first}")));
            }
        }
        for second in &story.handouts {
            for renewal in story.acks(Verdict::Renew).filter(|op| op.is_confirmed()) {
                if second.asked > Some(renewal.ended) && is_held(renewal.actor, renewal.began, second) {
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
        for handout in &story.handouts {
            if !possible.contains(&handout.delivery.count) {
                breaches.push((handout.got, format!("{handout}, which the limit does not allow")));
            }
            let letter = story.life_of(handout).and_then(|life| story.letters.get(life as usize));
            if let Some(last) = letter.map(|it| it.last.count).filter(|&last| last < handout.delivery.count) {
                breaches.push((handout.got, format!("{handout}, but it died with count {last}")));
            }
        }
        for (first, second) in story.pairs() {
            let repeats = first.delivery.count == second.delivery.count && first.got <= second.got;
            let goes_back = first.delivery.count > second.delivery.count && Some(first.got) < second.asked;
            if repeats || goes_back {
                breaches.push((second.got, format!("{second}, after {first}")));
            }
        }
    }
    breaches
}

pub fn accepted_is_final(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for ((partition, offset), story) in &index.stories {
        let confirmed = story.acks(Verdict::Accept).filter(|op| op.is_confirmed());
        let Some(&Op { actor, ended: at, .. }) = confirmed.min_by_key(|op| op.ended) else { continue };
        let accepted = format!("{actor}'s acceptance was confirmed at {}", Time(at));
        let late = story.handouts.iter().filter(|handout| handout.asked > Some(at));
        breaches.extend(late.map(|handout| (handout.got, format!("{handout}, though {accepted}"))));
        if story.letters.len() >= story.lives() || story.redrive.is_some_and(|op| at < op.began) {
            breaches.push((at, format!("{partition}@{offset} is dead, though {accepted}")));
        }
    }
    breaches
}
