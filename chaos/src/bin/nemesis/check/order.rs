//! No record is granted while an earlier one of its key is unfinished.

use std::collections::HashMap;

use super::index::{Life, Story};
use super::{Breach, Index};
use crate::history::{Micros, Verdict};

/// What the earlier records of a key demand of the next.
#[derive(Default)]
struct Line {
    /// The last first life to end: when at the earliest, and its offset.
    first_lives: (Micros, i64),
    /// When each redrive was confirmed, and the same for that second life.
    second_lives: Vec<(Micros, (Micros, i64))>,
}

pub fn ordered(index: &Index) -> Vec<Breach> {
    let (mut breaches, mut lines, unseen) = (Vec::new(), HashMap::<_, Line>::new(), Story::default());
    for (place @ (partition, offset), value) in index.stored() {
        let Some(key) = index.marks.get(value).and_then(|mark| mark.key.as_ref()) else { continue };
        let (line, story) =
            (lines.entry((partition, key)).or_default(), index.stories.get(&place).unwrap_or(&unseen));
        for handout in &story.handouts {
            let granted_after = index.granted_after(handout);
            let redriven = line.second_lives.iter().filter(|it| it.0 < granted_after).map(|it| it.1);
            let (finished, earlier) = redriven.fold(line.first_lives, Ord::max);
            if handout.got < finished
                && index.changes.possible(granted_after, handout.got).all(|it| it.ordered)
            {
                breaches.push((handout.got, format!("{handout}, ahead of {partition}@{earlier} of its key")));
            }
        }
        line.first_lives = line.first_lives.max((ended_after(index, story, Life::First), offset));
        if let Some(redrive) = story.redrive.filter(|op| op.is_confirmed()) {
            line.second_lives.push((redrive.ended, (ended_after(index, story, Life::Second), offset)));
        }
    }
    breaches
}

/// When a life ended at the earliest: not before its last fetch, nor before a verdict, unless it had
/// all its deliveries, of which some may have gone unseen.
fn ended_after(index: &Index, story: &Story, life: Life) -> Micros {
    let handouts = story.handouts.iter().filter(|handout| story.life_of(handout) == Some(life));
    let last_asked = handouts.filter_map(|handout| handout.asked).max().unwrap_or(0);
    if story.letters.get(life as usize).is_some_and(|it| it.last.count >= index.setup.delivery_limit) {
        return last_asked;
    }
    let began = story.redrive.filter(|_| life == Life::Second).map_or(0, |op| op.began);
    let verdicts = story.acks(Verdict::Accept).chain(story.acks(Verdict::Reject));
    let first_verdict = verdicts.filter(|op| op.may_act_after(began)).map(|op| op.began).min();
    // A dead letter may still be on its way, if the record was finished only after they were read.
    first_verdict.unwrap_or(Micros::MAX).min(index.end()).max(last_asked)
}
