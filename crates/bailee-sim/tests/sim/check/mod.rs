//! The design's promises, held against a history alone.

mod features;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::clients::{DELIVERY_LIMIT, LOCK_MS};
use crate::history::{Delivery, Fate, History, Place, Stored};

pub use features::UPSET_MS;

/// Hosts take turns within a tick, so their clocks differ by that much.
const CLOCK_SLACK_MS: u64 = 5;

/// The counts at which each record died, in order.
type Deaths = BTreeMap<Place, Vec<u32>>;

/// What must hold at any time.
pub fn safety(history: &History, stored: &Stored) -> Result<()> {
    let delivered = history
        .records
        .iter()
        .flat_map(|(&place, fate)| fate.deliveries.iter().map(move |it| (place, it.value)));
    let sightings = (history.confirmed.iter().map(|(&value, &place)| (place, value)))
        .chain(stored.log.iter().map(|(&place, &value)| (place, value)))
        .chain(stored.dead.iter().filter_map(|&(place, value, _)| Some((place, value?))))
        .chain(delivered);
    let (mut values, mut places) = (BTreeMap::new(), BTreeMap::new());
    for (place @ (partition, offset), value) in sightings {
        ensure!(*values.entry(place).or_insert(value) == value, "{place:?} has two values");
        ensure!(*places.entry(value).or_insert(place) == place, "value {value} is stored twice");
        let is_trimmed = offset < stored.starts[partition as usize];
        ensure!(is_trimmed || stored.log.contains_key(&place), "not durable: {place:?} is not in the log");
    }

    let deaths = deaths(stored);
    for (place, counts) in &deaths {
        let is_redriven = history.records.get(place).is_some_and(|fate| fate.redrive.is_some());
        // Once it has been redriven and accepted, retention may take it before its copy is made.
        let is_blank = stored.dead.iter().any(|(at, value, _)| at == place && value.is_none());
        ensure!(!is_blank || (is_redriven && counts.len() == 1), "the copy of {place:?} has no value");
        ensure!(counts.len() <= 1 + usize::from(is_redriven), "{place:?} was copied twice");
    }
    for (place, fate) in &history.records {
        let deaths = deaths.get(place).map_or(&[][..], Vec::as_slice);
        record(fate, deaths).with_context(|| format!("{place:?}: {fate:?}"))?;
    }
    features::check(history, &values, &deaths)
}

fn deaths(stored: &Stored) -> Deaths {
    let mut deaths = Deaths::new();
    stored.dead.iter().for_each(|&(place, _, count)| deaths.entry(place).or_default().push(count));
    deaths
}

fn record(fate: &Fate, died_at_counts: &[u32]) -> Result<()> {
    let is_dead = died_at_counts.len() > usize::from(fate.redrive.is_some());
    ensure!(!is_dead || fate.accept_confirmed_at.is_none(), "both accepted and dead");
    for delivery in &fate.deliveries {
        ensure!(delivery.count <= DELIVERY_LIMIT + 1, "beyond the limit");
        ensure!(fate.accept_confirmed_at.is_none_or(|at| delivery.asked_at <= at), "not final");
    }
    let lives = fate.lives();
    for (life, &last) in lives.iter().zip(died_at_counts) {
        ensure!(life.iter().all(|delivery| delivery.count <= last), "beyond its last delivery");
    }
    for pair in lives.iter().flat_map(|life| life.windows(2)) {
        let (earlier, later) = (pair[0], pair[1]);
        ensure!(earlier.count < later.count && earlier.asked_at <= later.received_at, "not counted");
        ensure!(
            earlier.worker == later.worker || free_at(fate, &earlier) <= later.received_at,
            "not exclusive"
        );
    }
    Ok(())
}

/// When the delivery's lock ended at the earliest.
fn free_at(fate: &Fate, delivery: &Delivery) -> u64 {
    let given_up = fate.given_up.get(&delivery.worker).copied().unwrap_or(u64::MAX);
    given_up.min(delivery.asked_at + LOCK_MS - CLOCK_SLACK_MS)
}

/// The group lists the records that are dead now, each with the count of its last copy.
pub fn listed(history: &History, stored: &Stored) -> Result<()> {
    let (deaths, unseen) = (deaths(stored), Fate::default());
    for place in deaths.keys().chain(stored.listed.keys()) {
        let fate = history.records.get(place).unwrap_or(&unseen);
        let counts = deaths.get(place).map_or(&[][..], Vec::as_slice);
        let attempt = fate.redrive.or(fate.discard).filter(|_| counts.len() == 1);
        let is_right = match stored.listed.get(place) {
            Some(count) => counts.last() == Some(count) && attempt.is_none_or(|it| it.answer.is_none()),
            None => attempt.is_some() && (fate.discard.is_some() || fate.accept_sent),
        };
        ensure!(is_right, "{place:?} listed wrongly, after deaths at {counts:?}: {fate:?}");
    }
    Ok(())
}

/// A record that no worker tried to accept, and that lacks the dead letter of one of its lives.
pub fn vanished(history: &History, stored: &Stored) -> Option<Place> {
    let (deaths, unseen) = (deaths(stored), Fate::default());
    let mut all =
        (0..).zip(&stored.ends).flat_map(|(partition, &end)| (0..end).map(move |offset| (partition, offset)));
    all.find(|place| {
        let fate = history.records.get(place).unwrap_or(&unseen);
        let redriven = usize::from(fate.redrive.is_some_and(|it| it.answer.is_some()));
        let copies = deaths.get(place).map_or(0, Vec::len);
        copies + usize::from(fate.accept_sent) <= redriven
    })
}
