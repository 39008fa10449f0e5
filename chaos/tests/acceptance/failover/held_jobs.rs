//! Twelve Java workers each hold a long job while a node is killed.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::{Client, Crew, Launcher, Traffic, id_at_home};
use bailee_chaos::wait::PATIENCE;
use bailee_rig::{Cluster, NodeId};

use super::SPREAD;

const HOLDERS: usize = 12;
/// Three stay idle, ready to snatch any job that loses its lock.
const WORKERS: NodeId = 15;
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
        // Five at each node, so that any twelve include clients of the victim and of others.
        let ids = (0..WORKERS).map(|index| id_at_home(cluster, index % 3 + 1, &format!("worker-{index}")));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        assert_eq!(hold_jobs_through_kill(cluster, &ids, victim)?, Faults::default());
        Ok(())
    });
}

/// The values of the jobs that broke each promise. A client of the dead node may lose an
/// acknowledgement and get its job again, which breaks none.
#[derive(Debug, Default, PartialEq)]
struct Faults {
    changed_hands: Vec<String>,
    uncounted: Vec<String>,
    unfinished: Vec<String>,
}

fn hold_jobs_through_kill(cluster: &mut Cluster, ids: &[String], victim: NodeId) -> Result<Faults> {
    let queue = Queue::create(cluster.node(1).address(), SPREAD)?;
    let mut producer = Client::Java.producer(&cluster.bootstrap(), &queue.topic.name, "all", "none")?;
    let mut crew = Crew::new(&Launcher::new(Client::Java, cluster), queue, &["explicit", "sync", "1"]);
    // So many JVMs that start at once would starve the nodes.
    for ids in ids.chunks(3) {
        ids.iter().try_for_each(|id| crew.hire(id))?;
        crew.await_members(cluster)?;
    }
    crew.hold_jobs();
    let mut traffic = Traffic { flows: Vec::new(), crews: vec![crew] };
    let holders = |traffic: &Traffic| traffic.crews[0].holders();

    let mut jobs = Vec::new();
    while holders(&traffic) < HOLDERS {
        let before = holders(&traffic);
        ensure!(jobs.len() < 3 * HOLDERS, "only {before} workers took a job");
        producer.send(jobs.len() as i32 % SPREAD, &format!("job-{}", jobs.len()))?;
        jobs.push(producer.next_produced()?);
        traffic.watch(OFFER, |traffic| holders(traffic) > before)?;
    }

    cluster.kill(victim)?;
    traffic.run_for(JOB)?;
    traffic.wind_down()?;
    traffic.watch(PATIENCE, |traffic| jobs.iter().all(|job| traffic.crews[0].has_done(job)))?;

    let crew = &traffic.crews[0];
    let mut faults = Faults { uncounted: crew.tally().uncounted, ..Faults::default() };
    for job in jobs {
        let holds = crew.holds().iter().filter(|hold| hold.delivery.record == job);
        if holds.map(|hold| hold.worker).collect::<BTreeSet<_>>().len() > 1 {
            faults.changed_hands.push(job.value.clone());
        }
        if !crew.has_done(&job) {
            faults.unfinished.push(job.value);
        }
    }
    Ok(faults)
}
