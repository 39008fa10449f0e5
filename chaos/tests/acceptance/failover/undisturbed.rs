//! Stock clients at chosen homes, and the check that they noticed nothing.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::queue::{LOCK_DURATION, Queue};
use bailee_chaos::record::{Delivery, Stored};
use bailee_chaos::stock::{Client, Crew, Flow, Hold, Launcher, Mode, Tally, Traffic, id_at_home};
use bailee_rig::{Cluster, NodeId};

use super::ENDLESS_LOCK;

/// Not explicit, where a verdict for each record would slow the worker below the producer.
const FLOW_MODES: [Mode; 2] = [&["implicit", "async"], &["implicit", "sync"]];
const JOB_MODES: [Mode; 2] = [&["explicit", "sync"], &["explicit", "async"]];

/// A flow at each of `homes`, committing in both ways.
pub fn flows_at(cluster: &Cluster, client: Client, homes: &[NodeId]) -> Result<Vec<Flow>> {
    let launcher = Launcher::new(client, cluster);
    let flow = |(&home, &mode): (&NodeId, &Mode)| {
        Flow::start(&launcher, cluster.node(home).address(), &id_at_home(cluster, home, "flow")?, mode)
    };
    homes.iter().zip(FLOW_MODES.iter().cycle()).map(flow).collect()
}

/// A queue with one worker at each of `homes`.
pub fn crews_at(cluster: &Cluster, client: Client, homes: &[NodeId]) -> Result<Vec<Crew>> {
    let launcher = Launcher::new(client, cluster);
    let crew = |(&home, &mode): (&NodeId, &Mode)| {
        let mut crew = Crew::new(&launcher, Queue::create(cluster.node(home).address(), 1)?, mode);
        crew.queue.set(LOCK_DURATION, ENDLESS_LOCK)?;
        crew.hire(&id_at_home(cluster, home, "holder")?)?;
        Ok(crew)
    };
    homes.iter().zip(JOB_MODES.iter().cycle()).map(crew).collect()
}

/// Has each crew take a job and hold it.
pub fn hand_out(traffic: &mut Traffic, job: &str) -> Result<()> {
    for crew in &traffic.crews {
        crew.queue.produce_insistently(0, job)?;
    }
    traffic.await_holders()
}

/// Ends the traffic. Each record must have come once, with no error, and be accepted for good.
pub fn assert_undisturbed(mut traffic: Traffic, witness: SocketAddr) -> Result<()> {
    traffic.wind_down()?;
    traffic.run_until("the last records", Traffic::is_done)?;
    assert_eq!(traffic.tally(), Tally::default());
    traffic.flows.iter_mut().try_for_each(Flow::dismiss)?;
    traffic.crews.iter_mut().try_for_each(Crew::dismiss)?;
    for crew in traffic.flows.iter().map(|flow| &flow.crew).chain(&traffic.crews) {
        assert_eq!(crew.queue.via(witness).remaining()?, []);
    }
    Ok(())
}

#[test]
fn the_tally_tells_repeats_double_holds_and_uncounted_deliveries_apart() {
    let began = Instant::now();
    let at = |second| began + Duration::from_secs(second);
    let hold = |value: &str, worker, count, from, until: Option<u64>| {
        let record = Stored { partition: 0, offset: 0, value: value.to_owned() };
        Hold { worker, delivery: Delivery { record, count }, from: at(from), until: until.map(at) }
    };
    let tally = Tally::of(&[
        hold("once", 0, 1, 0, Some(1)),
        hold("passed-on", 0, 1, 1, Some(2)),
        hold("passed-on", 1, 2, 3, Some(4)),
        hold("snatched", 0, 1, 4, Some(6)),
        hold("snatched", 1, 2, 5, None),
        hold("forgotten", 0, 1, 7, None),
        hold("forgotten", 0, 1, 8, None),
    ]);
    assert_eq!(tally.repeats, ["passed-on", "snatched", "forgotten"]);
    assert_eq!(tally.doubly_held, ["snatched"]);
    assert_eq!(tally.uncounted, ["forgotten"]);
}
