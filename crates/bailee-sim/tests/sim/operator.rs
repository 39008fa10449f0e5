//! An operator who changes the group's settings and settles its dead letters, faults or not.

use std::collections::BTreeMap;
use std::rc::Rc;

use bailee_broker::{Client, Cursor, RecordRange, RecordSelection, Resource};
use bailee_proto::{DeadRange, Refusal};
use rand::seq::IteratorRandom;

use crate::clients::{GROUP, JOBS, World, pause};
use crate::features::{self, BACKOFF_MAX};
use crate::history::{Change, Place, Rules, Settling, now_ms};

/// Each attempt is a change of its own, which may take effect long after it has failed.
pub async fn set_rules(world: &World, mut rules: Rules) {
    loop {
        let line = world.connect().await;
        {
            let changes = &mut world.history.borrow_mut().changes;
            rules.backoff_max_ms =
                changes.last().map_or(rules.backoff_max_ms, |it| it.rules.backoff_max_ms + 1);
            changes.push(Change { rules, sent_at: now_ms(), confirmed_at: None, intact_until: 0 });
        }
        let settings = features::settings(rules);
        let alter = async |client: &Client| {
            client.broker().alter_settings(Resource::Group(GROUP), settings, false).await
        };
        if let Some(Ok(())) = line.call(alter).await {
            world.history.borrow_mut().changes.last_mut().unwrap().confirmed_at = Some(now_ms());
            return;
        }
    }
}

/// In the calm it changes only what would keep the queue from draining.
pub async fn change_rules(world: Rc<World>) {
    loop {
        pause(300..2500).await;
        let last = world.history.borrow().changes.last().unwrap().rules;
        let is_intact = is_intact(&world, last).await;
        let next = if world.calm.get() {
            // What was appended under a clock that ran ahead may have an hour to wait.
            let delay_ms = if world.history.borrow().clock_errors.is_empty() { last.delay_ms } else { 0 };
            Rules { paused: false, delay_ms, ..last }
        } else {
            Rules { backoff_max_ms: last.backoff_max_ms, ..world.features.draw() }
        };
        if next != last || !is_intact {
            set_rules(&world, next).await;
        }
    }
}

/// Whether no unconfirmed change has come after the last one.
async fn is_intact(world: &World, last: Rules) -> bool {
    if world.history.borrow().changes.iter().all(|change| change.confirmed_at.is_some()) {
        return true;
    }
    loop {
        let (line, asked_at) = (world.connect().await, now_ms());
        if let Some(Ok(backoff_max)) = line.call(read_backoff_max).await {
            let is_intact = backoff_max == last.backoff_max_ms.to_string();
            if is_intact {
                world.history.borrow_mut().changes.last_mut().unwrap().intact_until = asked_at;
            }
            return is_intact;
        }
    }
}

async fn read_backoff_max(client: &Client) -> Result<String, Refusal> {
    client.broker().catch_up().await?;
    let settings = client.broker().describe_settings(Resource::Group(GROUP))?;
    Ok(settings.into_iter().find(|it| it.name == BACKOFF_MAX).unwrap().values.remove(0).text)
}

pub async fn settle_in_the_storm(world: Rc<World>) {
    while world.features.redrives && !world.calm.get() {
        // The wait lets fetches end that could be taken for either life of a record.
        settle_some(&world, 2, 600..1200).await;
    }
}

/// Redrives dead letters, and discards a few. None is tried twice, so each has at most two lives.
pub async fn settle_some(world: &World, most: usize, wait_ms: std::ops::Range<u64>) {
    let dead = world.connect().await.call(list_dead).await.and_then(Result::ok).unwrap_or_default();
    let is_tried = |place: &Place| {
        world.history.borrow().records.get(place).is_some_and(|fate| fate.redrive.or(fate.discard).is_some())
    };
    let chosen = dead.into_keys().filter(|place| !is_tried(place)).choose_multiple(&mut rand::rng(), most);
    let seen_dead_at = now_ms();
    pause(wait_ms).await;
    for place in chosen {
        let (line, discards) = (world.connect().await, rand::random_ratio(1, 4));
        let note = |attempt| {
            let mut history = world.history.borrow_mut();
            let fate = history.records.entry(place).or_default();
            *if discards { &mut fate.discard } else { &mut fate.redrive } = Some(attempt);
        };
        let attempt = Settling { seen_dead_at, sent_at: now_ms(), answer: None };
        note(attempt);
        if let Some(Ok(records)) = line.call(async move |client| settle(client, place, discards).await).await
        {
            note(Settling { answer: Some((now_ms(), records)), ..attempt });
        }
    }
}

/// With their delivery counts.
pub async fn list_dead(client: &Client) -> Result<BTreeMap<Place, u32>, Refusal> {
    let page =
        client.broker().list_dead(GROUP, &RecordSelection::All, &Cursor::default(), usize::MAX).await?;
    let each = |(records, DeadRange { delivery_count, .. }): (RecordRange, _)| {
        records.offsets.map(move |offset| ((records.partition, offset), delivery_count))
    };
    Ok(page.items.into_iter().flat_map(each).collect())
}

async fn settle(client: &Client, (partition, offset): Place, discards: bool) -> Result<u64, Refusal> {
    let range = RecordRange { topic: JOBS.into(), partition, offsets: offset..offset + 1 };
    let (broker, selection) = (client.broker(), RecordSelection::Ranges(vec![range]));
    match discards {
        _ if features::is_withheld(if discards { "discard" } else { "redrive" }) => Ok(1),
        true => broker.discard_dead(GROUP, &selection).await,
        false => broker.redrive_dead(GROUP, &selection).await,
    }
}
