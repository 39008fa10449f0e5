//! The design's promises, held against a history alone.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::clients::{DELIVERY_LIMIT, LOCK_MS};
use crate::history::{Fate, History, Place, Stored};

/// Hosts take turns within a tick, so their clocks differ by that much.
const CLOCK_SLACK_MS: u64 = 5;

/// What must hold at any time.
pub fn safety(history: &History, stored: &Stored) -> Result<()> {
    let delivered = history
        .records
        .iter()
        .flat_map(|(&place, fate)| fate.deliveries.iter().map(move |it| (place, it.value)));
    let sightings = (history.confirmed.iter().map(|(&value, &place)| (place, value)))
        .chain(stored.log.iter().map(|(&place, &value)| (place, value)))
        .chain(stored.dead.iter().map(|&(place, value, _)| (place, value)))
        .chain(delivered);
    let (mut values, mut places) = (BTreeMap::new(), BTreeMap::new());
    for (place @ (partition, offset), value) in sightings {
        ensure!(*values.entry(place).or_insert(value) == value, "{place:?} has two values");
        ensure!(*places.entry(value).or_insert(place) == place, "value {value} is stored twice");
        let is_trimmed = offset < stored.starts[partition as usize];
        ensure!(is_trimmed || stored.log.contains_key(&place), "not durable: {place:?} is not in the log");
    }

    let mut deaths = BTreeMap::new();
    for &(place, _, count) in &stored.dead {
        ensure!(deaths.insert(place, count).is_none(), "{place:?} was copied twice");
    }
    history.records.iter().try_for_each(|(place, fate)| {
        record(fate, deaths.get(place).copied()).with_context(|| format!("{place:?}: {fate:?}"))
    })
}

fn record(fate: &Fate, died_at_count: Option<u32>) -> Result<()> {
    ensure!(died_at_count.and(fate.accept_confirmed_at).is_none(), "both accepted and dead");
    for delivery in &fate.deliveries {
        ensure!(delivery.count <= died_at_count.unwrap_or(DELIVERY_LIMIT + 1), "beyond its last delivery");
        ensure!(fate.accept_confirmed_at.is_none_or(|at| delivery.asked_at <= at), "not final");
    }
    let mut by_count = fate.deliveries.clone();
    by_count.sort_by_key(|delivery| delivery.count);
    for pair in by_count.windows(2) {
        let (earlier, later) = (pair[0], pair[1]);
        ensure!(earlier.count < later.count && earlier.asked_at <= later.received_at, "not counted");
        let given_up = fate.given_up.get(&earlier.worker).copied().unwrap_or(u64::MAX);
        let free_at = given_up.min(earlier.asked_at + LOCK_MS - CLOCK_SLACK_MS);
        ensure!(earlier.worker == later.worker || free_at <= later.received_at, "not exclusive");
    }
    Ok(())
}

/// A record that no worker tried to accept, and that has no dead letter.
pub fn vanished(history: &History, stored: &Stored) -> Option<Place> {
    let mut all =
        (0..).zip(&stored.ends).flat_map(|(partition, &end)| (0..end).map(move |offset| (partition, offset)));
    all.find(|place| {
        !history.records.get(place).is_some_and(|fate| fate.accept_sent)
            && !stored.dead.iter().any(|(dead, ..)| dead == place)
    })
}
