//! The stock clients as actors, on their default settings.
//!
//! They do not say when they fetch, nor which acknowledgements were confirmed, so all their verdicts
//! have unknown outcomes.

use std::collections::HashMap;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::stock::{Client, Event, Program};
use rand::prelude::*;

use super::{BACKOFF, PARTITIONS, Phase, Stage, ack, judge, new_value};
use crate::history::{Call, Fact, Outcome};

const PRODUCE_INTERVAL: Duration = Duration::from_millis(100);

pub fn produce(stage: &Stage, name: &str, client: Client, mut rng: StdRng) {
    let start = || client.producer(&bootstrap(stage), &stage.queue.topic.name, "all", "none");
    let mut sent = 0;
    keep_running(stage, name, Phase::Draining, start, |actor, program| {
        let (mut calls, mut due) = (HashMap::new(), Instant::now());
        while stage.phase() == Phase::Producing {
            if Instant::now() >= due {
                (sent, due) = (sent + 1, Instant::now() + PRODUCE_INTERVAL);
                let (partition, value) = (rng.random_range(0..PARTITIONS), new_value(name, sent, &mut rng));
                let call = Call::Produce { partition, values: vec![value.clone()] };
                calls.insert(value.clone(), stage.history.invoke(actor, None, call));
                program.send(partition, &value)?;
            }
            if let Some(Event::Produced(record)) = poll(stage, actor, program)? {
                stage.history.complete(calls[&record.value], Outcome::Stored { first_offset: record.offset });
                stage.note_success(name);
            }
        }
        Ok(())
    });
}

pub fn work(stage: &Stage, name: &str, client: Client, mut rng: StdRng) {
    let start = || client.consumer(&bootstrap(stage), name, &stage.queue, &["explicit", "sync"]);
    keep_running(stage, name, Phase::Over, start, |actor, program| {
        while stage.spares(name) {
            match poll(stage, actor, program)? {
                Some(Event::Delivered(delivery)) => {
                    stage
                        .history
                        .record(Fact::Received { actor: actor.into(), delivery: (&delivery).into() });
                    let record = delivery.record;
                    let (verdict, offsets) = (judge(&record.value, &mut rng), vec![record.offset]);
                    let call = Call::Acknowledge { verdict, partition: record.partition, offsets };
                    stage.history.invoke(actor, None, call);
                    program.answer(ack(verdict))?;
                }
                Some(Event::Committed(_)) => stage.note_success(name),
                _ => {}
            }
        }
        Ok(())
    });
}

/// Gives the program one life after another. Each ends with a kill, or by the program's own error.
fn keep_running(
    stage: &Stage,
    name: &str,
    until: Phase,
    start: impl Fn() -> Result<Program>,
    mut live: impl FnMut(&str, &mut Program) -> Result<()>,
) {
    for life in (1..).take_while(|_| stage.phase() < until) {
        let actor = format!("{name}.{life}");
        let lived = start().and_then(|mut program| {
            let lived = live(&actor, &mut program);
            stage.history.record(Fact::Ended { actor: actor.clone() });
            fs::write(stage.folder.join(format!("{actor}.log")), program.take_log()?)?;
            lived
        });
        if let Err(error) = lived {
            stage.history.record(Fact::Complained { actor, reason: format!("{error:#}") });
            sleep(Duration::from_secs(1));
        }
    }
}

fn poll(stage: &Stage, actor: &str, program: &mut Program) -> Result<Option<Event>> {
    let event = program.poll(BACKOFF)?;
    if let Some(Event::Failed(reason)) = &event {
        stage.history.record(Fact::Complained { actor: actor.into(), reason: reason.clone() });
    }
    Ok(event)
}

fn bootstrap(stage: &Stage) -> String {
    stage.addresses.values().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
