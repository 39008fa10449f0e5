//! Operators who change the group's settings and settle its dead letters, faults or not.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::dead_letters::DeadLetters;
use bailee_chaos::wire::{Connection, Resource};
use bailee_proto::v1::selection::{Ranges, Scope};
use bailee_proto::v1::{RecordRange, Selection};
use rand::prelude::*;

use super::{BACKOFF, PATIENT, Phase, Stage};
use crate::check::UPSET;
use crate::history::{Call, Fact, Outcome, Rules};

/// Each change raises it by one, so that reading it tells which change came last.
const BACKOFF_MAX: &str = "bailee.retry.backoff.max.ms";
const ACTOR: &str = "operator";
/// For how long a rate limit outlasts the faults. A long run's backlog could not drain under it in time.
const LIMITED_DRAIN: Duration = Duration::from_secs(15);

pub fn set_rules(stage: &Stage, node: &mut Connection, rules: Rules) -> Result<()> {
    let settings = [
        ("bailee.retry.backoff.ms", &*rules.backoff_ms.to_string()),
        (BACKOFF_MAX, &rules.backoff_max_ms.to_string()),
        ("bailee.delivery.delay.ms", &rules.delay_ms.to_string()),
        ("bailee.ordering", if rules.ordered { "key" } else { "none" }),
        ("bailee.paused", &rules.paused.to_string()),
        ("bailee.rate.limit", &rules.rate_limit.to_string()),
        ("bailee.fair.grants", &rules.fair.to_string()),
    ];
    let id = stage.history.invoke(ACTOR, None, Call::Configure(rules));
    let answer = node.set_group(&stage.queue.group, &settings);
    stage.history.complete(id, answer.as_ref().map_or_else(unknown, |()| Outcome::Acknowledged));
    answer
}

/// Once the faults are over, it changes only what would keep the queue from draining.
pub fn change_rules(stage: &Stage, mut last: Rules, mut rng: StdRng) {
    let (mut is_intact, mut has_stragglers, mut drain_began) = (true, false, None);
    while stage.phase() < Phase::Over {
        if is_intact {
            pause(1000..5000, &mut rng);
        }
        if is_intact && has_stragglers {
            is_intact = is_still(stage, last, &mut rng);
        }
        let next = if stage.phase() == Phase::Producing {
            Rules { backoff_max_ms: last.backoff_max_ms, ..stage.mix.draw(&mut rng) }
        } else {
            // What was appended under a clock that ran ahead may have days to wait.
            let has_jumped = stage.clock_has_jumped.load(Ordering::Relaxed);
            let delay_ms = if has_jumped { 0 } else { last.delay_ms };
            let is_slow = drain_began.get_or_insert_with(Instant::now).elapsed() > LIMITED_DRAIN;
            Rules { paused: false, delay_ms, rate_limit: if is_slow { 0 } else { last.rate_limit }, ..last }
        };
        if next != last || !is_intact {
            last = Rules { backoff_max_ms: last.backoff_max_ms + 1, ..next };
            let node = stage.connect_anywhere(PATIENT, &mut rng);
            is_intact = node.and_then(|(_, mut node)| set_rules(stage, &mut node, last)).is_ok();
            has_stragglers |= !is_intact;
            sleep(BACKOFF);
        }
    }
}

/// Whether no unconfirmed change has come after the last one.
fn is_still(stage: &Stage, last: Rules, rng: &mut StdRng) -> bool {
    while stage.phase() < Phase::Over {
        let until = stage.history.now();
        let node = stage.connect_anywhere(PATIENT, rng);
        match node.and_then(|(_, mut node)| node.setting(Resource::Group(&stage.queue.group), BACKOFF_MAX)) {
            Ok(setting) if setting.value.as_deref() == Some(&last.backoff_max_ms.to_string()) => {
                stage.history.record(Fact::RulesIntact { until });
                return true;
            }
            Ok(_) => return false,
            Err(_) => sleep(BACKOFF),
        }
    }
    true
}

/// Redrives dead letters, and discards a few. None is tried twice, so each has at most two lives.
pub fn redrive(stage: &Stage, mut rng: StdRng) {
    let mut tried = BTreeSet::new();
    while stage.phase() == Phase::Producing {
        if redrive_some(stage, 3, &mut tried, &mut rng).is_err() {
            sleep(BACKOFF);
        }
    }
    // Only when no grant gets lost must a redriven record come with a count of exactly 1.
    sleep(Duration::from_micros(UPSET));
    if let Err(error) = redrive_some(stage, 30, &mut tried, &mut rng) {
        stage.history.record(Fact::Complained { actor: ACTOR.into(), reason: format!("{error:#}") });
    }
    stage.is_redriving.store(false, Ordering::Relaxed);
}

fn redrive_some(
    stage: &Stage,
    most: usize,
    tried: &mut BTreeSet<(i32, i64)>,
    rng: &mut StdRng,
) -> Result<()> {
    let api = stage.apis.iter().choose(rng).expect("a cluster has nodes");
    let (client, group) = (DeadLetters::connect(*api)?, &stage.queue.group);
    let dead = client.list(group)?.into_iter();
    let dead = dead.flat_map(|dead| dead.offsets.map(move |offset| (dead.partition, offset)));
    let chosen = dead.filter(|place| !tried.contains(place)).choose_multiple(rng, most);
    stage.history.record(Fact::SeenDead(chosen.clone()));
    // The wait lets fetches end that could be taken for either life of a record.
    pause(600..1500, rng);
    for (partition, offset) in chosen {
        tried.insert((partition, offset));
        let range = RecordRange {
            topic: stage.queue.topic.name.clone(),
            partition: Some(partition as u32),
            first_offset: Some(offset as u64),
            end_offset: Some(offset as u64 + 1),
        };
        let selection = Selection { scope: Some(Scope::Ranges(Ranges { ranges: vec![range] })) };
        let invoke = |call| stage.history.invoke(ACTOR, None, call);
        let (id, answer) = if tried.len().is_multiple_of(4) {
            (invoke(Call::Discard { partition, offset }), client.discard(group, Some(selection)))
        } else {
            (invoke(Call::Redrive { partition, offset }), client.redrive(group, Some(selection)))
        };
        let outcome = answer.as_ref().map_or_else(unknown, |records| match records {
            0 => Outcome::Failed("it is not dead".into()),
            _ => Outcome::Acknowledged,
        });
        stage.history.complete(id, outcome);
        answer?;
    }
    Ok(())
}

fn unknown(error: &anyhow::Error) -> Outcome {
    Outcome::Unknown(format!("{error:#}"))
}

fn pause(ms: Range<u64>, rng: &mut StdRng) {
    sleep(Duration::from_millis(rng.random_range(ms)));
}
