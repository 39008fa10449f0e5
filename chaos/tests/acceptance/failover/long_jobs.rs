//! A job may take as long as its lock, whatever its worker's client and the nodes do meanwhile.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::{LOCK_DURATION, Queue};
use bailee_chaos::record::{Stored, records};
use bailee_chaos::scenario::{next_node, on_cluster, start_all};
use bailee_chaos::stock::{Client, Event, Program, id_at_home};
use bailee_chaos::wait::{PATIENCE, until};
use bailee_chaos::wire::{Ack, batch};
use bailee_rig::{Cluster, NodeId, wait_for};

use super::PROBATION;

const HOUR_MS: u64 = 3_600_000;

/// A Java worker's settings, and how long it is then blocked for.
struct Pace {
    settings: &'static [&'static str],
    /// It has left the group by then.
    poll_interval: Duration,
    /// It has also closed its idle connections by then.
    job: Duration,
}

const QUICK: Pace = Pace {
    settings: &["max.poll.interval.ms=3000", "connections.max.idle.ms=3000"],
    poll_interval: Duration::from_secs(3),
    job: Duration::from_secs(12),
};
const DEFAULT: Pace =
    Pace { settings: &[], poll_interval: Duration::from_secs(300), job: Duration::from_secs(900) };

#[test]
fn a_blocked_worker_keeps_its_record_when_nodes_die_early_in_the_job() {
    nodes_die_early(&QUICK);
}

#[test]
fn a_blocked_worker_keeps_its_record_when_nodes_die_late_in_the_job() {
    nodes_die_late(&QUICK);
}

#[test]
#[ignore = "takes 16 minutes, to outlast Java's default timeouts"]
fn a_default_worker_keeps_its_record_when_nodes_die_early_in_15_minutes() {
    nodes_die_early(&DEFAULT);
}

#[test]
#[ignore = "takes 16 minutes, to outlast Java's default timeouts"]
fn a_default_worker_keeps_its_record_when_nodes_die_after_15_minutes() {
    nodes_die_late(&DEFAULT);
}

/// Each node dies as the job begins, and again once the worker has left the group.
fn nodes_die_early(pace: &Pace) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let (jobs, began) = (Job::begin_at_each_home(cluster, pace)?, Instant::now());
        kill_each_node(cluster, &jobs)?;
        jobs.iter().try_for_each(|job| job.await_departure(pace))?;
        kill_each_node(cluster, &jobs)?;
        sleep(pace.job.saturating_sub(began.elapsed()));
        assert_no_rival_gets(&jobs, cluster, 1)?;
        jobs.into_iter().try_for_each(Job::finish)
    });
}

/// The worker first closes its connections to a healthy home, as one that crashed would.
fn nodes_die_late(pace: &Pace) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let (jobs, began) = (Job::begin_at_each_home(cluster, pace)?, Instant::now());
        jobs.iter().try_for_each(|job| job.await_departure(pace))?;
        sleep(pace.job.saturating_sub(began.elapsed()));
        assert_no_rival_gets(&jobs, cluster, 1)?;
        kill_each_node(cluster, &jobs)?;
        jobs.into_iter().try_for_each(Job::finish)
    });
}

fn kill_each_node(cluster: &mut Cluster, jobs: &[Job]) -> Result<()> {
    for victim in cluster.ids() {
        cluster.kill(victim)?;
        assert_no_rival_gets(jobs, cluster, next_node(cluster, victim))?;
        start_all(cluster)?;
    }
    Ok(())
}

/// A record that lost its lock would stay available, so a later rival catches what this one misses.
fn assert_no_rival_gets(jobs: &[Job], cluster: &Cluster, node: NodeId) -> Result<()> {
    let join = |job: &Job| job.queue.via(cluster.node(node).address()).join();
    let (mut rivals, began) = (jobs.iter().map(join).collect::<Result<Vec<_>>>()?, Instant::now());
    while began.elapsed() < PROBATION {
        for rival in &mut rivals {
            assert_eq!(rival.poll()?, []);
        }
    }
    rivals.iter_mut().try_for_each(|rival| rival.close(&[]).and_then(|()| rival.leave()))
}

/// A Java worker that is blocked on the only record of its queue.
struct Job {
    queue: Queue,
    record: Stored,
    worker: Program,
}

impl Job {
    fn begin_at_each_home(cluster: &Cluster, pace: &Pace) -> Result<Vec<Self>> {
        // `blocking` is the default, implicit mode.
        let modes = cluster.ids().into_iter().zip(["blocking", "explicit", "blocking"]);
        let jobs = modes.map(|(home, mode)| {
            let queue = Queue::create(cluster.node(home).address(), 1)?;
            queue.set(LOCK_DURATION, &HOUR_MS.to_string())?;
            let record = queue.produce(0, &["job"])?.remove(0);
            let (id, options) =
                (id_at_home(cluster, home, "worker")?, [&[mode, "sync"], pace.settings].concat());
            let mut worker = Client::Java.consumer(&cluster.bootstrap(), &id, &queue, &options)?;
            assert_eq!(worker.next_delivery()?.record, record);
            Ok(Self { queue, record, worker })
        });
        jobs.collect()
    }

    fn await_departure(&self, pace: &Pace) -> Result<()> {
        let mut connection = self.queue.connect()?;
        wait_for("the worker to leave", pace.poll_interval + 2 * PATIENCE, || {
            Ok(connection.describe_group(&self.queue.group)?.members.is_empty().then_some(()))
        })
    }

    /// The worker accepts the record. If its client drops that, it is offered the record again.
    fn finish(mut self) -> Result<()> {
        let mut rival = self.queue.join()?;
        self.worker.answer(Ack::Accept)?;
        until("the job to be accepted", || {
            assert_eq!(rival.poll()?, []);
            while let Some(event) = self.worker.poll(Duration::ZERO)? {
                if let Event::Delivered(again) = event {
                    assert_eq!((again.record, again.count), (self.record.clone(), 2));
                    self.worker.answer(Ack::Accept)?;
                }
            }
            Ok((self.queue.progress(0)?.lag == 0).then_some(()))
        })?;
        println!("the worker saw {:?}", self.worker.events());

        // The rival would have noticed an available record.
        drop(self.worker);
        let next = self.queue.produce(0, &["next"])?;
        assert_eq!(records(&rival.take()?), next);
        Ok(())
    }
}

#[test]
#[ignore = "sends three million records through three nodes, and prints their memory"]
fn a_twelve_hour_lock_holds_back_neither_memory_nor_the_log() {
    let unlocked = pass_a_million_records(None);
    for renews in [false, true] {
        // State for each record that passed would cost more than this.
        assert!(pass_a_million_records(Some(renews)) < unlocked + (24 << 20));
    }
}

/// Returns the most memory that a node had. `renews` is None if no record is to be held meanwhile.
fn pass_a_million_records(renews: Option<bool>) -> u64 {
    const BATCH: usize = 200;
    const BATCHES_PER_TENTH: usize = 100_000 / BATCH;
    let mut resident = Vec::new();
    on_cluster(Cluster::bailee(3).set("bailee.log.keep.ms", 2000), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.set(LOCK_DURATION, &(12 * HOUR_MS).to_string())?;
        let job = queue.produce(0, &["job"])?;
        let mut holder = queue.join()?;
        let held = holder.take()?;
        if renews.is_none() {
            holder.acknowledge(&held, Ack::Accept)?;
        }

        let (mut producer, mut worker) = (queue.connect()?, queue.join()?);
        let records = batch::plain(&vec!["x".repeat(100); BATCH]);
        for tenth in 1..=10 {
            if tenth == 10 {
                cluster.kill(3)?;
                until("the elections", || Ok(cluster.node(1).is_ready().then_some(())))?;
            }
            for _ in 0..BATCHES_PER_TENTH {
                producer.produce(&queue.topic, 0, records.clone())?;
                assert!(worker.accept(BATCH)?.iter().all(|it| it.count == 1 && it.record != job[0]));
                if renews == Some(true) {
                    holder.acknowledge(&held, Ack::Renew)?;
                }
            }
            let usages = cluster.nodes().filter_map(|node| node.usage().ok());
            resident.extend(usages.map(|usage| usage.rss_bytes).max());
        }

        // The log has been purged far past the lock's entry, or node 3 would catch up from it.
        sleep(PROBATION);
        start_all(cluster)?;
        until("a snapshot", || Ok(cluster.node(3).log().contains("installed snapshot").then_some(())))?;
        assert_eq!(worker.poll()?, []);
        assert_eq!(queue.progress(0)?.lag, i64::from(renews.is_some()));
        holder.acknowledge(&held, Ack::Accept)?;
        assert_eq!(queue.progress(0)?.lag, 0);
        Ok(())
    });
    let megabytes: Vec<_> = resident.iter().map(|bytes| bytes / 1_000_000).collect();
    println!("renews: {renews:?}; the largest node's MB after each 100,000 records: {megabytes:?}");
    resident.into_iter().max().unwrap_or_default()
}
