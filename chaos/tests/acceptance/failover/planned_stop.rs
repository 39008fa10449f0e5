//! SIGTERM moves a node's clients away before it ends.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_chaos::for_each_client;
use bailee_chaos::scenario::{next_node, on_cluster, start_all};
use bailee_chaos::stock::{Client, Crew, Traffic};
use bailee_rig::{Cluster, NodeId};

use super::undisturbed::{assert_undisturbed, crews_at, flows_at, hand_out};
use super::{PROBATION, await_listing};

/// What a node logs when its drain times out.
const GAVE_UP: &str = "still busy";
/// Longer than a draining node waits for a worker that holds nothing.
const JOB: Duration = Duration::from_secs(2);

/// Stops a node that has no reason to wait for its drain timeout.
fn stop(cluster: &mut Cluster, id: NodeId) -> Result<()> {
    let status = cluster.terminate(id)?;
    ensure!(status.success(), "node {id} ended with {status}");
    ensure!(!cluster.node(id).log().contains(GAVE_UP), "node {id} could not move its clients");
    Ok(())
}

for_each_client!(a_rolling_restart_under_a_steady_flow_gives_no_error_and_no_repeat);
fn a_rolling_restart_under_a_steady_flow_gives_no_error_and_no_repeat(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let mut traffic = Traffic { flows: flows_at(cluster, client, &cluster.ids())?, crews: Vec::new() };
        for id in cluster.ids() {
            traffic.await_steady_flows()?;
            traffic.during(|| stop(cluster, id))?;
            traffic.during(|| start_all(cluster))?;
        }
        assert_undisturbed(traffic, cluster.node(1).address())
    });
}

for_each_client!(a_rolling_restart_waits_for_held_jobs_and_gives_no_error_and_no_repeat);
fn a_rolling_restart_waits_for_held_jobs_and_gives_no_error_and_no_repeat(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let mut traffic = Traffic { flows: Vec::new(), crews: crews_at(cluster, client, &cluster.ids())? };
        for id in cluster.ids() {
            hand_out(&mut traffic, &format!("job-{id}"))?;
            let witness = cluster.node(next_node(cluster, id)).address();
            let finish_in_the_drain = |traffic: &mut Traffic| {
                traffic.during(|| await_listing(witness, id, false))?;
                traffic.run_for(JOB)?;
                traffic.wind_down()
            };
            traffic.alongside(|| stop(cluster, id), finish_in_the_drain)?;
            traffic.run_until("the jobs to be confirmed", Traffic::is_done)?;
            traffic.during(|| start_all(cluster))?;
        }
        assert_undisturbed(traffic, cluster.node(1).address())
    });
}

for_each_client!(a_job_that_outlasts_the_drain_timeout_keeps_its_lock);
fn a_job_that_outlasts_the_drain_timeout_keeps_its_lock(client: Client) {
    on_cluster(Cluster::bailee(3).set("bailee.drain.timeout.ms", 1500), |cluster| {
        let mut traffic = Traffic { flows: Vec::new(), crews: crews_at(cluster, client, &[1])? };
        hand_out(&mut traffic, "long-job")?;
        let queue = traffic.crews[0].queue.via(cluster.node(2).address());
        let mut rival = queue.join()?;

        assert_eq!(cluster.terminate(1)?.code(), Some(0));
        // franz-go fetches while it works, so its session moves at once, with the job.
        let has_waited = cluster.node(1).log().contains(GAVE_UP);
        assert!(has_waited || matches!(client, Client::Go), "the node did not wait for the job");
        let stopped = Instant::now();
        while stopped.elapsed() < PROBATION {
            rival.heartbeat()?;
            assert_eq!(rival.poll()?, []);
        }

        // The closed connection may cost the acknowledgement, and then the holder gets the job again.
        traffic.wind_down()?;
        traffic.run_until("the job to be confirmed", |traffic| traffic.crews.iter().all(Crew::is_done))?;
        assert_eq!(traffic.tally().uncounted, [""; 0]);
        drop(traffic);
        assert_eq!(queue.drain(&mut rival)?, []);
        Ok(())
    });
}
