//! One fault on one new cluster.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use bailee_chaos::stock::{Crew, Flow, Traffic, Trip};
use bailee_rig::Cluster;

use super::scene::{BASELINE, Scene};
use super::{Case, Delay, Fault, Outcome, Plan};

/// Longer than a lock lasts, since a job may have to wait for that.
const PATIENCE: Duration = Duration::from_secs(120);
/// For repeats that come after every record has arrived once.
const AFTERMATH: Duration = Duration::from_secs(1);

pub fn run(cluster: &mut Cluster, case: Case, plan: &Plan, trial: u32) -> Result<Outcome> {
    let ids = cluster.ids();
    let mut scene = Scene::set(cluster, case, ids[trial as usize % ids.len()])?;
    let (traffic, victim) = (&mut scene.traffic, scene.victim);

    let (began, clock) = (Instant::now(), UNIX_EPOCH.elapsed()?);
    let work = |traffic: &mut Traffic| traffic.run_for(plan.job).and_then(|()| traffic.wind_down());
    let mut thawed = None;
    match case.fault {
        Fault::Kill => traffic.alongside(|| cluster.kill(victim), work)?,
        Fault::Stop => traffic.alongside(|| cluster.terminate(victim).map(drop), work)?,
        Fault::Freeze | Fault::BalancedFreeze => {
            traffic.alongside(|| cluster.freeze(victim), work)?;
            traffic.watch(plan.freeze.saturating_sub(began.elapsed()), Traffic::is_done)?;
            thawed = Some(Instant::now());
            cluster.thaw(victim)?;
        }
        Fault::WorkerDeath => {
            traffic.crews.iter_mut().for_each(Crew::kill_holders);
            work(traffic)?;
        }
    }
    ensure!(
        traffic.watch(PATIENCE, Traffic::is_done)?,
        "some records never arrived, or some jobs never ended"
    );
    traffic.run_for(AFTERMATH)?;

    let delay = |flow: &Flow| {
        longest(flow.trips(began - BASELINE..).filter(|trip| trip.arrived > Some(began)), thawed)
    };
    let before = traffic.flows.iter().flat_map(|flow| flow.trips(began - BASELINE..began));
    let (hurt, others) = match case.fault {
        Fault::WorkerDeath => {
            let moves = traffic.crews.iter().map(|crew| crew.holds().get(1).map(|hold| hold.from));
            let moves: Vec<_> = moves.map(|arrived| Trip { sent: began, arrived }).collect();
            (longest(&moves, None), traffic.flows.iter().map(delay).max())
        }
        _ => (delay(&traffic.flows[0]), traffic.flows.get(1).map(delay)),
    };
    // On Kafka both jobs are the hurt broker's, and when workers die both jobs lose theirs.
    let others_job =
        traffic.crews.get(1).filter(|_| case.system.has_homes() && case.fault != Fault::WorkerDeath);
    let outcome = Outcome {
        before: longest(before.filter(|trip| trip.arrived <= Some(began)), None),
        hurt,
        others,
        jobs: traffic.crews.len(),
        tally: traffic.tally(),
        others_tally: traffic
            .flows
            .get(1)
            .map(Flow::tally)
            .into_iter()
            .chain(others_job.map(Crew::tally))
            .sum(),
    };

    let others = others.map(|delay| format!(", others {delay}")).unwrap_or_default();
    eprintln!(
        "  node {victim} at {} UTC: {hurt}{others}, repeated {:?}",
        time_of_day(clock),
        outcome.tally.repeats.len()
    );
    let errors: BTreeSet<_> = outcome.tally.ack_errors.iter().chain(&outcome.tally.produce_errors).collect();
    errors.iter().for_each(|error| eprintln!("    {error}"));
    Ok(outcome)
}

/// A record that waited for the thaw would have waited longer without it.
fn longest<'a>(trips: impl IntoIterator<Item = &'a Trip>, thawed: Option<Instant>) -> Delay {
    let delay = |trip: &Trip| match thawed.filter(|&thawed| trip.arrived > Some(thawed)) {
        Some(thawed) => Delay { longest: thawed - trip.sent, cut_short: true },
        None => Delay { longest: trip.delay(), cut_short: false },
    };
    trips.into_iter().map(delay).max().unwrap_or_default()
}

/// As the nodes' and the clients' logs have it.
fn time_of_day(since_epoch: Duration) -> String {
    let seconds = since_epoch.as_secs();
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{hour:02}:{minute:02}:{second:02}.{:03}", since_epoch.subsec_millis())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_that_a_thaw_ended_is_a_lower_bound() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let trip =
            |sent, arrived| Trip { sent: start + seconds(sent), arrived: Some(start + seconds(arrived)) };
        let trips = [trip(0, 2), trip(1, 9)];
        assert_eq!(longest(&trips, Some(start + seconds(10))).to_string(), "8.0 s");
        assert_eq!(longest(&trips, Some(start + seconds(5))).to_string(), "over 4.0 s");
    }
}
