//! `cluster/haproxy.cfg` before three plain processes. All clients here have one IP address, and so
//! share a node.

use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_chaos::balancer::Balancer;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_stopped;
use bailee_chaos::stock::{Crew, Launcher, Tally, Traffic};
use bailee_chaos::wire::Connection;
use bailee_rig::Cluster;

use crate::flows;

/// Longer than HAProxy takes to give up on a node that fails its checks.
const LONG_JOB: Duration = Duration::from_secs(3);

#[test]
fn the_clients_of_a_frozen_node_are_cut_loose_and_carry_on_elsewhere() {
    on_stopped(Cluster::bailee(3), |cluster| {
        let balancer = Balancer::launch(cluster)?;
        let (address, status) = (balancer.address(), balancer.status());
        let mut traffic = flows::start(&flows::stock_clients(&address.to_string(), cluster.root()), address)?;
        let mut idle = Connection::open(address)?;
        assert_eq!(idle.home()?, address.to_string());
        let victim = status.busiest()?;

        flows::through(&mut traffic, "freeze", || {
            cluster.freeze(victim)?;
            ensure!(idle.read_frame()?.is_none(), "a frozen node answered");
            Ok(())
        })?;
        assert_eq!(status.connections(victim)?, 0);

        flows::through(&mut traffic, "thaw", || {
            cluster.thaw(victim)?;
            status.await_state(victim, "UP")
        })?;
        flows::finish(traffic).map(drop)
    });
}

#[test]
fn the_workers_of_a_draining_node_finish_their_jobs_there_and_notice_nothing() {
    on_stopped(Cluster::bailee(3), |cluster| {
        let balancer = Balancer::launch(cluster)?;
        let (address, status) = (balancer.address(), balancer.status());
        let crew = |launcher: &Launcher| {
            let mut crew = Crew::new(launcher, Queue::create(address, 1)?, &["explicit", "sync"]);
            crew.queue.produce(0, &["long-job"])?;
            crew.hire("holder").map(|()| crew)
        };
        let launchers = flows::stock_clients(&address.to_string(), cluster.root());
        let mut traffic =
            Traffic { flows: Vec::new(), crews: launchers.iter().map(crew).collect::<Result<_>>()? };
        traffic.await_holders()?;
        let victim = status.busiest()?;

        let finish_in_the_drain = |traffic: &mut Traffic| {
            status.await_state(victim, "NOLB")?;
            // A draining node grants nothing, so this shows that new connections go elsewhere.
            let newcomers = Queue::create(address, 1)?;
            newcomers.produce(0, &["job"])?;
            newcomers.join()?.accept(1)?;
            traffic.run_for(LONG_JOB)?;
            assert!(status.connections(victim)? as usize >= traffic.crews.len());
            traffic.wind_down()
        };
        let exit = traffic.alongside(|| cluster.terminate(victim), finish_in_the_drain)?;
        assert!(exit.success(), "the node ended with {exit}");

        traffic.crews.iter().try_for_each(|crew| crew.queue.produce_insistently(0, "next-job").map(drop))?;
        traffic.await_holders()?;
        assert_eq!(flows::finish(traffic)?, Tally::default());
        Ok(())
    });
}
