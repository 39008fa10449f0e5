//! The promises that hold records back by time: backoff, delays, pause and the rate limit.

use super::deliveries::{ROUNDING, held_until};
use super::index::{Handout, Time};
use super::quiet::LATELY;
use super::{Breach, Index, UPSET};
use crate::faults::Kind;
use crate::history::{Call, Micros, SECOND};

const MILLISECOND: Micros = 1000;
const RATE_WINDOWS: [Micros; 3] = [SECOND / 2, 2 * SECOND, 8 * SECOND];
/// The limit's burst and a slice.
const RATE_BURST: Micros = 70 * MILLISECOND;
/// A slice for each of the workers, who may all give back turns that they took before.
const RATE_RETURNS: Micros = 9 * 20 * MILLISECOND;

pub fn backs_off(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        for (first, second) in story.pairs().filter(|(a, b)| a.delivery.count < b.delivery.count) {
            let Some(asked) = first.asked else { continue };
            // A restarted session is offered what it holds at once.
            if first.actor == second.actor
                && index.has_stumbled(first.actor, asked.saturating_sub(LATELY)..second.got)
            {
                continue;
            }
            let doublings = (first.delivery.count - 1).clamp(0, 32);
            let wait_ms = index
                .changes
                .least(asked, second.got, |it| (it.backoff_ms << doublings).min(it.backoff_max_ms));
            let due = held_until(index, story, first.actor, asked).max(asked) + wait_ms * MILLISECOND;
            if wait_ms > 0 && second.got + ROUNDING < due {
                breaches
                    .push((second.got, format!("{second}, though its backoff lasted until {}", Time(due))));
            }
        }
    }
    breaches
}

pub fn never_early(index: &Index) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for story in index.stories.values() {
        for handout in &story.handouts {
            let produced = index.produced(handout);
            // A change of the delay applies only to records that have yet to be delivered.
            let is_first = handout.delivery.count == 1 && story.redrive.is_none();
            let from = if is_first { index.granted_after(handout) } else { produced };
            let delay = index.changes.least(from, handout.got, |rules| rules.delay_ms) * MILLISECOND;
            let asked_for = index.marks.get(&*handout.delivery.value).and_then(|mark| mark.due);
            let due = asked_for.unwrap_or(0).max(produced + delay);
            if handout.got + clock_error(index, produced, handout.got) + ROUNDING < due {
                breaches.push((handout.got, format!("{handout}, but it was due at {}", Time(due))));
            }
        }
    }
    breaches
}

/// A clock that is behind may time the append, and one that is ahead the end of the wait.
fn clock_error(index: &Index, from: Micros, to: Micros) -> Micros {
    let jumps = index.faults.iter().filter(|span| span.fault.kind == Kind::Clock);
    let meanwhile = jumps.filter(|span| span.began <= to && from <= span.ended);
    meanwhile.map(|span| span.fault.amount.unsigned_abs() * SECOND).sum()
}

/// A stock client does not tell when it fetched, but its grant came after the record was produced.
fn asked(index: &Index, handout: &Handout) -> Micros {
    index.produced(handout).max(handout.asked.unwrap_or(0))
}

pub fn paused(index: &Index) -> Vec<Breach> {
    let is_paused =
        |it: &&Handout| index.changes.possible(asked(index, it), it.got).all(|rules| rules.paused);
    index.handouts().filter(is_paused).map(|it| (it.got, format!("{it}, in a pause"))).collect()
}

pub fn rate_capped(index: &Index) -> Vec<Breach> {
    // A fetch may take its turn before its record is produced.
    let mut fetches: Vec<_> = index.handouts().filter_map(|it| Some((it.asked?, it.got))).collect();
    fetches.sort_unstable();
    let starts = index.ops.iter().filter(|op| matches!(op.call, Call::Fetch)).map(|op| op.began);
    let mut breaches = Vec::new();
    for (from, length) in starts.flat_map(|from| RATE_WINDOWS.map(|length| (from, length))) {
        let to = from + length;
        let limits =
            index.changes.possible(from, to).map(|rules| Some(rules.rate_limit).filter(|&it| it > 0));
        let Some(limits) = limits.collect::<Option<Vec<_>>>() else { continue };
        let rate = limits.iter().max().expect("some rules are possible");
        // Each change and each new leader may bring a burst of its own.
        let faults =
            index.faults.iter().filter(|it| it.began <= to && from <= it.ended.saturating_add(UPSET));
        let bursts = (limits.len() + 2 * faults.count()) as u64;
        let allowed = rate * (length + RATE_RETURNS) / SECOND + bursts * (rate * RATE_BURST / SECOND + 1);
        let since = &fetches[fetches.partition_point(|it| it.0 < from)..];
        let within = since.iter().take_while(|it| it.0 <= to).filter(|it| it.1 <= to).count() as u64;
        if within > allowed {
            let window = format!("from {} to {}", Time(from), Time(to));
            breaches.push((to, format!("{within} records were delivered {window}, at {rate} a second")));
        }
    }
    breaches
}
