//! The promises of backoff, delays, order, pause, the rate limit, redrive and discard.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{CLOCK_SLACK_MS, Deaths, free_at};
use crate::clients::{DELIVERY_LIMIT, LOCK_MS, WORKERS};
use crate::history::{Delivery, Fate, History, Place, Rules, Sent, Value};

/// For how long after a fault, a death or a lost session a grant may yet go to nobody.
pub const UPSET_MS: u64 = 3000;
const RATE_WINDOWS_MS: [u64; 3] = [500, 2000, 8000];
/// The limit's burst and a slice.
const RATE_BURST_MS: u64 = 70;
const RATE_SLICE_MS: u64 = 20;

pub fn check(history: &History, values: &BTreeMap<Place, Value>, deaths: &Deaths) -> Result<()> {
    for (place, fate) in &history.records {
        let record = || {
            fate.lives().iter().try_for_each(|life| backs_off(history, fate, life))?;
            for delivery in &fate.deliveries {
                is_not_held_back(history, fate, delivery)?;
            }
            discarded(fate)?;
            redriven(history, fate)
        };
        record().with_context(|| format!("{place:?}: {fate:?}"))?;
    }
    ordered(history, values, deaths)?;
    rate_capped(history)
}

/// The rules that may have been in force at some time from `from` to `to`.
fn possible(history: &History, from: u64, to: u64) -> impl Iterator<Item = Rules> {
    let is_settled = |at: Option<u64>| at.is_some_and(|at| at < from);
    let latest = history.changes.iter().rposition(|it| is_settled(it.confirmed_at)).unwrap_or(0);
    let (earlier, later) = history.changes.split_at(latest);
    let stragglers =
        earlier.iter().filter(move |it| it.confirmed_at.is_none() && later[0].intact_until <= to);
    stragglers.chain(later.iter().filter(move |it| it.sent_at <= to)).map(|change| change.rules)
}

/// When the worker's lock began at the earliest. A fetch may bring what an earlier one was granted.
fn granted_after(history: &History, delivery: &Delivery) -> u64 {
    delivery.granted_after.max(history.sent[&delivery.value].at)
}

fn backs_off(history: &History, fate: &Fate, life: &[Delivery]) -> Result<()> {
    for (earlier, later) in life.iter().zip(life.iter().skip(1)) {
        // A restarted session is offered what it holds at once.
        if earlier.worker == later.worker && later.after_restart {
            continue;
        }
        let wait = |rules: Rules| (rules.backoff_ms << (earlier.count - 1)).min(rules.backoff_max_ms);
        let wait_ms = possible(history, earlier.asked_at, later.received_at).map(wait).min().unwrap_or(0);
        let due = free_at(fate, earlier).max(earlier.asked_at) + wait_ms;
        ensure!(due <= later.received_at + CLOCK_SLACK_MS, "retried before its backoff ended at {due}");
    }
    Ok(())
}

fn is_not_held_back(history: &History, fate: &Fate, delivery: &Delivery) -> Result<()> {
    let (Sent { at: sent_at, due, .. }, received_at) = (history.sent[&delivery.value], delivery.received_at);
    let mut rules = possible(history, delivery.asked_at.max(sent_at), received_at);
    ensure!(rules.any(|rules| !rules.paused), "delivered at {received_at}, in a pause");

    // Any clock that has been wrong may have timed the append, or the end of the wait.
    let errors = || history.clock_errors.iter().filter(|it| it.0 <= received_at).map(|it| it.1).chain([0]);
    let (ahead, behind) = (errors().max().unwrap().unsigned_abs(), errors().min().unwrap().unsigned_abs());
    let latest = received_at + ahead + CLOCK_SLACK_MS;
    ensure!(due.is_none_or(|due| due <= latest), "delivered before its time, {due:?}");

    let is_first = delivery.count == 1 && fate.redrive.is_none();
    let from = if is_first { granted_after(history, delivery) } else { sent_at };
    let due = sent_at + possible(history, from, received_at).map(|rules| rules.delay_ms).min().unwrap_or(0);
    ensure!(due <= latest + behind, "delivered before its delay ended at {due}");
    Ok(())
}

fn discarded(fate: &Fate) -> Result<()> {
    let Some(discard) = fate.discard else { return Ok(()) };
    ensure!(discard.answer.is_none_or(|(_, records)| records == 1), "listed as dead, but not discarded");
    ensure!(fate.deliveries.iter().all(|it| it.asked_at <= discard.seen_dead_at), "delivered while dead");
    Ok(())
}

fn redriven(history: &History, fate: &Fate) -> Result<()> {
    let Some(redrive) = fate.redrive else { return Ok(()) };
    ensure!(redrive.answer.is_none_or(|(_, records)| records == 1), "listed as dead, but not redriven");
    ensure!(fate.accept_confirmed_at.is_none_or(|at| at >= redrive.sent_at), "accepted, yet listed as dead");
    let is_dead = |it: &Delivery| it.asked_at > redrive.seen_dead_at && it.received_at < redrive.sent_at;
    ensure!(!fate.deliveries.iter().any(is_dead), "delivered while dead");

    // A count skips only if a grant went to nobody, and that takes an upset or a lock's time to mend.
    let since = fate.deliveries.iter().filter(|it| it.received_at >= redrive.sent_at);
    let Some(first) = since.min_by_key(|it| it.count) else { return Ok(()) };
    let is_upset =
        history.upsets.iter().any(|&at| redrive.sent_at < at + UPSET_MS && at <= first.received_at);
    let is_late = first.received_at + CLOCK_SLACK_MS >= redrive.sent_at + LOCK_MS;
    ensure!(first.count == 1 || is_upset || is_late, "redriven without a fresh count");
    Ok(())
}

fn ordered(history: &History, values: &BTreeMap<Place, Value>, deaths: &Deaths) -> Result<()> {
    let (mut lines, unseen) = (BTreeMap::<_, Vec<_>>::new(), Fate::default());
    for (place, value) in values {
        let Some(key) = history.sent[value].key else { continue };
        let (line, fate) =
            (lines.entry((place.0, key)).or_default(), history.records.get(place).unwrap_or(&unseen));
        for delivery in &fate.deliveries {
            let granted_after = granted_after(history, delivery);
            if !possible(history, granted_after, delivery.received_at).all(|rules| rules.ordered) {
                continue;
            }
            for &(earlier, earlier_fate) in &line[..] {
                let died_at_count = deaths.get(earlier).map(|counts| counts[0]);
                ensure!(
                    finished_after(earlier_fate, died_at_count, granted_after) <= delivery.received_at,
                    "{place:?} overtook {earlier:?} of its key: {delivery:?}, {earlier_fate:?}"
                );
            }
        }
        line.push((place, fate));
    }
    Ok(())
}

/// When the life that the record had at `time` ended at the earliest.
fn finished_after(fate: &Fate, died_at_count: Option<u32>, time: u64) -> u64 {
    let is_redriven = fate.redrive.and_then(|it| it.answer).is_some_and(|(at, _)| at < time);
    let last_asked = fate.lives()[usize::from(is_redriven)].iter().map(|it| it.asked_at).max().unwrap_or(0);
    // Its copy may be still to come.
    let is_accepted = fate.accept_confirmed_at.is_some() && fate.redrive.is_none();
    let may_be_exhausted = !is_accepted && died_at_count.is_none_or(|count| count >= DELIVERY_LIMIT);
    last_asked.max(if may_be_exhausted { 0 } else { fate.first_verdict_at.unwrap_or(u64::MAX) })
}

fn rate_capped(history: &History) -> Result<()> {
    let deliveries = history.records.values().flat_map(|fate| &fate.deliveries);
    let mut fetches: Vec<_> = deliveries.map(|it| (it.asked_at, it.received_at)).collect();
    fetches.sort_unstable();
    for (place, &(from, _)) in fetches.iter().enumerate() {
        for length in RATE_WINDOWS_MS {
            let to = from + length;
            let limits = possible(history, from, to).map(|rules| Some(rules.rate_limit).filter(|&it| it > 0));
            let Some(limits) = limits.collect::<Option<Vec<_>>>() else { continue };
            let rate = limits.iter().max().unwrap();
            // Each change and each new leader may bring a burst of its own.
            let upsets = history.upsets.iter().filter(|&&at| from < at + UPSET_MS && at <= to).count();
            let bursts = (limits.len() + upsets) as u64 * (rate * RATE_BURST_MS).div_ceil(1000);
            // Each worker may give back a turn that it took before.
            let allowed = rate * length / 1000 + bursts + WORKERS * (rate * RATE_SLICE_MS).div_ceil(1000);
            let within = fetches[place..].iter().take_while(|it| it.0 <= to).filter(|it| it.1 <= to).count();
            ensure!(within as u64 <= allowed, "{within} deliveries from {from} to {to}, at {rate} a second");
        }
    }
    Ok(())
}
