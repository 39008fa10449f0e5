//! Stock clients that keep records flowing while a test hurts the cluster.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bailee_chaos::stock::{Client, Flow, Launcher, Tally, Traffic};

/// Slow enough that the delays come from the faults, and not from a small machine.
const INTERVAL: Duration = Duration::from_millis(200);

/// Java, Python and Go, in the order that [`through`] prints their delays.
pub fn stock_clients(bootstrap: &str, logs: &Path) -> [Launcher; 3] {
    [Client::Java, Client::Python, Client::Go].map(|client| Launcher::at(client, bootstrap, logs))
}

/// A steady flow of each launcher. Their queues are made through `node`.
pub fn start(launchers: &[Launcher], node: SocketAddr) -> Result<Traffic> {
    let flows = (launchers.iter().zip(1..)).map(|(launcher, number)| {
        Flow::start(launcher, node, &format!("flow-{number}"), &["implicit", "async"])
    });
    let mut traffic = Traffic { flows: flows.collect::<Result<_>>()?, crews: Vec::new() };
    traffic.flows.iter_mut().for_each(|flow| flow.interval = INTERVAL);
    traffic.await_steady_flows()?;
    Ok(traffic)
}

/// Fails unless every flow is steady again after `fault`. Prints each one's longest delay.
pub fn through(traffic: &mut Traffic, name: &str, fault: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let began = Instant::now();
    traffic.during(fault).and_then(|()| traffic.await_steady_flows()).with_context(|| name.to_owned())?;
    let longest = |flow: &Flow| flow.trips(began..).map(|trip| trip.delay().as_millis()).max();
    println!("{name}: longest delays {:?} ms", traffic.flows.iter().flat_map(longest).collect::<Vec<_>>());
    Ok(())
}

/// Ends the traffic. Every record must arrive; one may come again only with a higher count.
pub fn finish(mut traffic: Traffic) -> Result<Tally> {
    traffic.wind_down()?;
    traffic.run_until("the last records", Traffic::is_done)?;
    let tally = traffic.tally();
    assert_eq!([&tally.produce_errors, &tally.uncounted], [&[""; 0]; 2]);
    Ok(tally)
}
