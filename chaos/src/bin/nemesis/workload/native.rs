//! `bailee-client` as actors. It chooses its own nodes, and repeats what is in doubt by itself.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use bailee_client::{Client, Error, Lease, Record};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use rand::prelude::*;
use tokio::runtime::Builder;
use tokio::time::{interval, sleep, timeout};

use super::{BACKOFF, PARTITIONS, PATIENT, Phase, Stage, judge, new_value, padding};
use crate::history::{Call, Delivery, Fact, Outcome, Verdict};

/// Longer than a lock, so that only its extension keeps the record.
const LONG_JOB: Duration = Duration::from_secs(7);

pub fn produce(stage: &Stage, name: &str, mut rng: StdRng) {
    let mut sent = 0;
    keep_running(stage, name, Phase::Draining, async |actor, client| {
        let topic = &stage.queue.topic.name;
        let producers =
            try_join_all((0..PARTITIONS).map(|it| client.partition_producer(topic, it as u32))).await?;
        while stage.phase() == Phase::Producing {
            sleep(Duration::from_millis(rng.random_range(0..150))).await;
            sent += 1;
            let (partition, value) = (rng.random_range(0..PARTITIONS), new_value(name, sent, &mut rng));
            let id =
                stage.history.invoke(actor, None, Call::Produce { partition, values: vec![value.clone()] });
            let record = Record::new(value).header("padding", padding(&mut rng).unwrap_or_default());
            let outcome = match producers[partition as usize].send(record).await {
                Ok(position) => Outcome::Stored { first_offset: position.offset as i64 },
                Err(error) => Outcome::Unknown(error.to_string()),
            };
            if matches!(outcome, Outcome::Stored { .. }) {
                stage.note_success(name);
            }
            stage.history.complete(id, outcome);
        }
        Ok(())
    });
}

/// A record is granted only against credit, and each verdict gives one. So the history has a fetch
/// for each credit, which the next record completes.
pub fn work(stage: &Stage, name: &str, mut rng: StdRng) {
    keep_running(stage, name, Phase::Over, async |actor, client| {
        let (max_held, ask) = (rng.random_range(1..12), || stage.history.invoke(actor, None, Call::Fetch));
        let mut fetches: VecDeque<_> = (0..max_held).map(|_| ask()).collect();
        let consumer = client.consumer(&stage.queue.group, [&stage.queue.topic.name]).max_held(max_held);
        let (mut consumer, mut looks) = (consumer.join().await?, interval(BACKOFF));
        let (mut jobs, mut settling) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                _ = looks.tick() => if !stage.spares(name) { return Ok(()) },
                lease = consumer.recv() => {
                    let (lease, fetch) = (lease?, fetches.pop_front());
                    let fetch = fetch.ok_or_else(|| anyhow::anyhow!("{:?} came without credit", *lease))?;
                    stage.history.complete(fetch, Outcome::Delivered(vec![delivery(&lease)?]));
                    let is_long = stage.phase() == Phase::Producing && rng.random_ratio(1, 60);
                    let length = if is_long { LONG_JOB } else { Duration::from_millis(rng.random_range(0..30)) };
                    jobs.push(async move { (sleep(length).await, lease).1 });
                }
                Some(lease) = jobs.next() => {
                    fetches.push_back(ask());
                    let verdict = judge(lease.text()?, &mut rng);
                    settling.push(settle(stage, (name, actor), lease, verdict));
                }
                Some(()) = settling.next() => {}
            }
        }
    });
}

fn delivery(lease: &Lease) -> Result<Delivery> {
    let (partition, offset, count) =
        (lease.partition() as i32, lease.offset() as i64, lease.attempt() as i16);
    Ok(Delivery { partition, offset, count, value: lease.text()?.to_owned() })
}

fn settle(
    stage: &Stage,
    (name, actor): (&str, &str),
    lease: Lease,
    verdict: Verdict,
) -> impl Future<Output = ()> {
    let (partition, offsets) = (lease.partition() as i32, vec![lease.offset() as i64]);
    let id = stage.history.invoke(actor, None, Call::Acknowledge { verdict, partition, offsets });
    let settling = match verdict {
        Verdict::Accept => lease.accept(),
        Verdict::Reject => lease.reject("by chance"),
        Verdict::Release | Verdict::Renew => lease.release(Duration::ZERO, ""),
    };
    async move {
        let outcome = match settling.await {
            Ok(()) => Outcome::Acknowledged,
            // A rejection is also refused if it took effect, and the record was redriven before its repeat.
            Err(Error::LockLost(cause)) if verdict == Verdict::Accept => Outcome::Failed(cause),
            Err(error) => Outcome::Unknown(error.to_string()),
        };
        if matches!(outcome, Outcome::Acknowledged) {
            stage.note_success(name);
        }
        stage.history.complete(id, outcome);
    }
}

/// Gives an actor one life after another. Each ends as a crash does: its runtime goes before the
/// client can say a word.
fn keep_running(
    stage: &Stage,
    name: &str,
    until: Phase,
    mut live: impl AsyncFnMut(&str, Client) -> Result<()>,
) {
    let servers = stage.apis.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    for life in (1..).take_while(|_| stage.phase() < until) {
        let (actor, runtime) = (format!("{name}.{life}"), Builder::new_current_thread().enable_all().build());
        let lived = runtime.as_ref().expect("a runtime starts").block_on(async {
            let client = timeout(PATIENT, Client::connect(&servers)).await??;
            live(&actor, client.with_timeout(PATIENT)).await
        });
        stage.history.record(Fact::Ended { actor: actor.clone() });
        drop(runtime);
        if let Err(error) = lived {
            stage.history.record(Fact::Complained { actor, reason: format!("{error:#}") });
            std::thread::sleep(BACKOFF);
        }
    }
}
