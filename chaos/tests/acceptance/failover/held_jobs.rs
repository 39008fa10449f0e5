//! Twelve Java workers each hold a long job while a node is killed.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::record::Stored;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::{Client, Event, Program};
use bailee_chaos::wait::{PATIENCE, eventually, until};
use bailee_chaos::wire::{Ack, Connection};
use bailee_rig::{Cluster, NodeId};

use super::SPREAD;

const HOLDERS: usize = 12;
/// Three stay idle, ready to snatch any job that loses its lock.
const WORKERS: usize = 15;
const JOB: Duration = Duration::from_secs(20);
/// How long a new job may find no taker before another is added.
const OFFER: Duration = Duration::from_secs(2);

#[test]
fn no_job_changes_hands_when_node_1_is_killed() {
    no_job_changes_hands(1);
}

#[test]
fn no_job_changes_hands_when_node_2_is_killed() {
    no_job_changes_hands(2);
}

#[test]
fn no_job_changes_hands_when_node_3_is_killed() {
    no_job_changes_hands(3);
}

#[test]
#[ignore = "starts four Kafka servers, to show that the checks can fail"]
fn apache_kafka_delivers_held_jobs_again_uncounted() {
    on_cluster(Cluster::kafka(3), |cluster| {
        let ids: Vec<_> = (0..WORKERS).map(|index| format!("worker-{index}")).collect();
        let faults = hold_jobs_through_kill(cluster, &ids, 1)?;
        println!("{faults:#?}");
        // Most also change hands, but by chance a job may return to its first worker.
        assert!(!faults.uncounted.is_empty());
        Ok(())
    });
}

fn no_job_changes_hands(victim: NodeId) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let ids = ids_with_even_homes(cluster)?;
        assert_eq!(hold_jobs_through_kill(cluster, &ids, victim)?, Faults::default());
        Ok(())
    });
}

/// Five client ids for each node, so that any twelve include clients of the victim and of others.
fn ids_with_even_homes(cluster: &Cluster) -> Result<Vec<String>> {
    let mut homes = BTreeMap::<_, Vec<_>>::new();
    let mut candidates = (0..).map(|index| format!("worker-{index}"));
    until("client ids at home on every node", || {
        let id = candidates.next().expect("the range is endless");
        let ids = homes.entry(Connection::open_as(cluster.node(1).address(), &id)?.home()?).or_default();
        if ids.len() < WORKERS / 3 {
            ids.push(id);
        }
        let ids: Vec<_> = homes.values().flatten().cloned().collect();
        Ok((ids.len() == WORKERS).then_some(ids))
    })
}

fn hold_jobs_through_kill(cluster: &mut Cluster, ids: &[String], victim: NodeId) -> Result<Faults> {
    let queue = Queue::create(cluster.node(1).address(), SPREAD)?;
    let mut producer = Client::Java.producer(&cluster.bootstrap(), &queue.topic.name, "all", "none")?;
    let mut crew = Crew::hire(cluster, &queue, ids)?;

    let mut jobs = Vec::new();
    while crew.holders() < HOLDERS {
        ensure!(jobs.len() < 3 * HOLDERS, "only {} workers took a job", crew.holders());
        producer.send(jobs.len() as i32 % SPREAD, &format!("job-{}", jobs.len()))?;
        jobs.push(producer.next_produced()?);
        let before = crew.holders();
        crew.watch(OFFER, |crew| crew.holders() > before)?;
    }

    cluster.kill(victim)?;
    crew.watch(JOB, |_| false)?;
    crew.finish_jobs()?;
    crew.watch(PATIENCE, |crew| jobs.iter().all(|job| crew.done.contains(job)))?;
    Ok(crew.faults(&jobs))
}

/// The values of the jobs that broke each promise.
#[derive(Debug, Default, PartialEq)]
struct Faults {
    changed_hands: Vec<String>,
    uncounted: Vec<String>,
    unfinished: Vec<String>,
}

/// Workers that take one job at a time, and hold it until [`Crew::finish_jobs`].
struct Crew {
    workers: Vec<Program>,
    holding: bool,
    /// The jobs whose acceptance was confirmed.
    done: BTreeSet<Stored>,
}

impl Crew {
    fn hire(cluster: &Cluster, queue: &Queue, ids: &[String]) -> Result<Self> {
        let hire =
            |id: &String| Client::Java.consumer(&cluster.bootstrap(), id, queue, &["explicit", "sync", "1"]);
        let workers = ids.iter().map(hire).collect::<Result<_>>()?;
        eventually(|| {
            // Kafka describes a group only on its coordinator.
            let mut groups = cluster
                .nodes()
                .flat_map(|node| Connection::open(node.address())?.describe_group(&queue.group));
            ensure!(groups.any(|group| group.members.len() == ids.len()), "not every worker has joined");
            Ok(())
        })?;
        Ok(Self { workers, holding: true, done: BTreeSet::new() })
    }

    fn holders(&self) -> usize {
        self.workers.iter().filter(|worker| worker.deliveries().next().is_some()).count()
    }

    /// Accepts the held jobs, and from now on every delivery at once.
    fn finish_jobs(&mut self) -> Result<()> {
        self.holding = false;
        let mut holders = self.workers.iter_mut().filter(|worker| worker.deliveries().next().is_some());
        holders.try_for_each(|worker| worker.answer(Ack::Accept))
    }

    /// Follows the workers for `period`, or until `enough` says so.
    fn watch(&mut self, period: Duration, enough: impl Fn(&Self) -> bool) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < period && !enough(self) {
            for worker in &mut self.workers {
                while let Some(event) = worker.poll(Duration::ZERO)? {
                    match event {
                        Event::Delivered(_) if !self.holding => worker.answer(Ack::Accept)?,
                        Event::Committed(partition) => {
                            let job =
                                worker.deliveries().filter(|job| job.record.partition == partition).last();
                            self.done.extend(job.map(|job| job.record.clone()));
                        }
                        // A client of the dead node may lose an acknowledgement, and get its job again.
                        _ => {}
                    }
                }
            }
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn faults(&self, jobs: &[Stored]) -> Faults {
        let mut faults = Faults::default();
        for job in jobs {
            let counts_of = |worker: &Program| -> Vec<_> {
                worker.deliveries().filter(|seen| seen.record == *job).map(|seen| seen.count).collect()
            };
            let counts: Vec<_> =
                self.workers.iter().map(counts_of).filter(|counts| !counts.is_empty()).collect();
            if counts.len() > 1 {
                faults.changed_hands.push(job.value.clone());
            }
            let distinct: BTreeSet<_> = counts.iter().flatten().collect();
            if distinct.len() < counts.concat().len() || !counts.iter().all(|counts| counts.is_sorted()) {
                faults.uncounted.push(job.value.clone());
            }
            if !self.done.contains(job) {
                faults.unfinished.push(job.value.clone());
            }
        }
        faults
    }
}
