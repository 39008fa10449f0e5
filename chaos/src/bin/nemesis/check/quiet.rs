//! What clients may notice when one node of a healthy cluster is killed or restarted.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bailee_rig::NodeId;

use super::index::{Op, Span};
use super::{Breach, Index};
use crate::faults::Kind;
use crate::history::{Call, Fact, Micros, Outcome, SECOND, Verdict};

/// A client that gives up sooner has only itself to blame.
const SHORT_PAUSE: Micros = 5 * SECOND;
/// For how long an abandoned request is taken to linger.
pub const LATELY: Micros = 15 * SECOND;

/// The loss of one node, with no other fault since the cluster was last well.
struct LoneLoss {
    node: NodeId,
    settled: Micros,
    during: Range<Micros>,
    next_fault: Micros,
}

pub fn quiet_failover(index: &Index) -> Vec<Breach> {
    let losses = (0..index.faults.len()).filter_map(|place| lone_loss(index, place));
    losses.flat_map(|loss| errors_at_survivors(index, &loss)).chain(repeats_in_restarts(index)).collect()
}

fn lone_loss(index: &Index, place: usize) -> Option<LoneLoss> {
    let &Span { fault, began, ended } = &index.faults[place];
    let (Kind::Kill | Kind::Restart, &[node]) = (fault.kind, &fault.nodes[..]) else { return None };
    let settled = index.events.iter().rfind(|it| it.at <= began && matches!(it.fact, Fact::Settled))?.at;
    let next_fault = index.faults.get(place + 1).map_or(Micros::MAX, |next| next.began);
    let is_alone = index.faults[..place].iter().all(|earlier| earlier.ended <= settled);
    // Another node may only now come upon damage that was done to it earlier.
    let mut meanwhile = index.events.iter().filter(|it| (settled..next_fault).contains(&it.at));
    let has_company =
        meanwhile.any(|it| matches!(it.fact, Fact::Exited { node: other, .. } if other != node));
    (is_alone && !has_company).then_some(LoneLoss { node, settled, during: began..ended, next_fault })
}

/// Only of clients that were doing well at that node. One that ever gave up may yet be upset by its
/// own late request.
fn errors_at_survivors(index: &Index, loss: &LoneLoss) -> Vec<Breach> {
    let (mut breaches, mut doing_well_at, mut gave_up) = (Vec::new(), HashMap::new(), HashSet::new());
    for op in &index.ops {
        let Some(node) = op.node else { continue };
        let is_survivor = node != loss.node && doing_well_at.get(op.actor) == Some(&node);
        let is_meanwhile =
            op.began < loss.during.end && (loss.during.start..loss.next_fault).contains(&op.ended);
        if is_survivor && is_meanwhile && !gave_up.contains(op.actor) && is_error(op) {
            let (actor, lost) = (op.actor, loss.node);
            let detail = format!("{actor} at node {node} noticed the loss of node {lost}: {:?}", op.outcome);
            breaches.push((op.ended, detail));
        }
        if op.is_confirmed() && op.began >= loss.settled {
            doing_well_at.insert(op.actor, node);
        } else {
            doing_well_at.remove(op.actor);
        }
        gave_up.extend(matches!(op.outcome, Some(Outcome::GaveUp)).then_some(op.actor));
    }
    breaches
}

fn is_error(op: &Op) -> bool {
    match op.outcome {
        Some(Outcome::GaveUp) => op.ended - op.began > SHORT_PAUSE,
        // Its lock may have run out. If that was too soon, exclusiveness is what broke.
        Some(Outcome::Failed(_)) => !matches!(op.call, Call::Acknowledge { .. }),
        _ => !op.is_confirmed(),
    }
}

/// While restarts are the only faults so far, a second delivery needs a reason: a release, an expired
/// lock, or a worker that lately died or stopped waiting. This holds for stock clients too.
fn repeats_in_restarts(index: &Index) -> Vec<Breach> {
    let Some(first) = index.faults.first() else { return Vec::new() };
    let other = index.faults.iter().find(|span| span.fault.kind != Kind::Restart);
    let restarts = first.began..other.map_or(index.end(), |span| span.began);
    let deaths = index.events.iter().filter(|it| matches!(it.fact, Fact::Ended { .. })).map(|it| it.at);
    let desertions = index
        .ops
        .iter()
        .filter(|op| matches!(op.outcome, Some(Outcome::GaveUp)) && !matches!(op.call, Call::Produce { .. }));
    let upsets: Vec<_> = deaths.chain(desertions.map(|op| op.began)).collect();
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        for repeat in story.handouts.iter().filter(|it| it.delivery.count > 1 && restarts.contains(&it.got)) {
            let was_released = story.acks(Verdict::Release).any(|op| op.began < repeat.got);
            let was_upset = upsets.iter().any(|&at| (at..at + LATELY).contains(&repeat.got));
            if !was_released && !was_upset && repeat.got < index.produced(repeat) + index.setup.lock {
                breaches.push((repeat.got, format!("{repeat}, for no reason but a planned restart")));
            }
        }
    }
    breaches
}
