//! The clients of a trial, at work on a healthy cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_chaos::balancer::Balancer;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::{next_node, start_all};
use bailee_chaos::stock::{Crew, Flow, Launcher, Traffic, id_at_home, leaders};
use bailee_chaos::wait::until;
use bailee_rig::{Cluster, NodeId};

use super::{Case, Fault};
use crate::client::StockClient;

/// franz-go's producer asks for Metadata as it starts and again 5 s later, and each time will not
/// ask again for 5 s. So a younger one would recover more slowly than most do.
const FRANZ_GO_AGE: Duration = Duration::from_secs(11);
/// The least time for which the flows are steady before the fault.
pub const BASELINE: Duration = Duration::from_secs(2);

/// Each side has a steady flow, and a job that one worker holds while a rival waits for work.
pub struct Scene {
    /// The first flow and crew are clients of the victim. The second, if any, are the others.
    pub traffic: Traffic,
    pub victim: NodeId,
    _balancer: Option<Balancer>,
}

impl Scene {
    /// Starts the cluster. A balancer makes its own choice of victim.
    pub fn set(cluster: &mut Cluster, case: Case, victim: NodeId) -> Result<Self> {
        let mut launcher = Launcher::new(case.client.into(), cluster);
        let balancer =
            (case.fault == Fault::BalancedFreeze).then(|| Balancer::launch(cluster)).transpose()?;
        start_all(cluster)?;
        let ids = match &balancer {
            Some(balancer) => {
                launcher.bootstrap = balancer.address().to_string();
                vec!["hurt".to_owned()]
            }
            None if case.system.has_homes() => {
                let survivor = next_node(cluster, victim);
                vec![id_at_home(cluster, victim, "hurt")?, id_at_home(cluster, survivor, "other")?]
            }
            None => vec!["hurt".to_owned(), "other".to_owned()],
        };

        let node = cluster.node(victim).address();
        let jobs = until("a queue that the victim leads", || {
            let queue = Queue::create(node, 1)?;
            Ok((leaders(&queue)? == [victim]).then_some(queue))
        })?;
        jobs.produce_insistently(0, "job")?;
        let mut traffic = Traffic::default();
        for id in &ids {
            let mut crew = Crew::new(&launcher, Queue::open(node, &jobs.topic.name)?, &["explicit", "async"]);
            crew.hire(id)?;
            traffic.crews.push(crew);
            traffic.flows.push(Flow::start(&launcher, node, id, &["implicit", "async"])?);
        }
        if !case.system.has_homes() {
            // Every client talks to every broker, so the nearest to "the others" is their partitions.
            traffic.flows[1].partitions.remove(&victim);
        }

        let started = Instant::now();
        traffic.await_holders()?;
        for crew in &mut traffic.crews {
            crew.hire(&ids[ids.len() - 1])?;
        }
        traffic.crews.iter().try_for_each(|crew| crew.await_members(cluster))?;
        traffic.await_steady_flows()?;
        let age = if case.client == StockClient::FranzGo { FRANZ_GO_AGE } else { Duration::ZERO };
        traffic.run_for(age.saturating_sub(started.elapsed()).max(BASELINE))?;

        let victim = balancer.as_ref().map_or(Ok(victim), |balancer| balancer.status().busiest())?;
        Ok(Self { traffic, victim, _balancer: balancer })
    }
}
