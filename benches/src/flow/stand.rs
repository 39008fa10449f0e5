//! A system that stays up from workload to workload, so that what has warmed up stays warm.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use bailee_rig::{Cluster, Node};

use super::catalog::Flow;
use super::cloud::Cloud;
use super::leftovers::Leftovers;
use super::round::Subject;
use crate::client::StockClient;
use crate::driver::Driver;
use crate::options::Options;
use crate::system::System;

/// Which servers a system needs for a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    system: System,
    in_cloud: bool,
}

impl Place {
    pub fn of(system: System, flow: &Flow) -> Self {
        let system = if system == System::KafkaFsync { System::Kafka } else { system };
        Self { system, in_cloud: flow.is_in_cloud() }
    }
}

pub struct Stand {
    // Declared first, so that they do not complain of the servers' end.
    drivers: BTreeMap<StockClient, Driver>,
    /// Unless someone else runs them.
    servers: Option<Cluster>,
    cloud: Option<Cloud>,
    leftovers: Option<Leftovers>,
    bootstrap: String,
    fsyncs: bool,
    /// How long it has been under load.
    pub load: Duration,
    /// The workloads for which it is warm, as each system.
    pub warmed: Vec<(&'static str, System)>,
}

impl Stand {
    pub fn start(Place { system, in_cloud }: Place, options: &Options) -> Result<Self> {
        let (mut servers, mut cloud) = (None, None);
        let bootstrap = match &options.cluster {
            Some(address) => address.clone(),
            None => {
                let cluster = servers.insert(system.cluster().build()?);
                if let (System::Baseline, Some(binary)) = (system, &options.baseline) {
                    cluster.ids().into_iter().for_each(|id| substitute(cluster.node_mut(id), binary));
                }
                cloud = in_cloud.then(|| Cloud::surround(cluster)).transpose()?;
                system.start(cluster).inspect_err(|_| cluster.keep_files())?;
                system.addresses(cluster)
            }
        };
        let is_tidied = servers.is_none() && system.speaks_kafka();
        let leftovers = is_tidied.then(|| Leftovers::watch(&bootstrap)).transpose()?;
        let (drivers, fsyncs, load, warmed) = Default::default();
        Ok(Self { drivers, servers, cloud, leftovers, bootstrap, fsyncs, load, warmed })
    }

    /// Makes it `system`, and has `client` ready.
    pub fn subject<'a>(
        &'a mut self,
        system: System,
        client: StockClient,
        bystanders: &'a dyn Fn() -> Duration,
    ) -> Result<Subject<'a>> {
        let fsyncs = system == System::KafkaFsync;
        if fsyncs != self.fsyncs {
            driver(&mut self.drivers, system, StockClient::Java, &self.bootstrap)?.set_fsync(fsyncs)?;
            self.fsyncs = fsyncs;
        }
        let driver = driver(&mut self.drivers, system, client, &self.bootstrap)?;
        Ok(Subject { servers: self.servers.as_ref(), driver, bystanders, written_before: None })
    }

    /// Fails if the round was not what it claims to be: two nodes can serve it, and be cheaper.
    pub fn end_round(&mut self) -> Result<()> {
        self.check_alive()?;
        self.cloud.iter().try_for_each(Cloud::check)?;
        self.leftovers.iter().try_for_each(Leftovers::remove)
    }

    pub fn check_alive(&mut self) -> Result<()> {
        let Some(cluster) = &mut self.servers else { return Ok(()) };
        cluster.ids().into_iter().try_for_each(|id| cluster.node_mut(id).check_alive())
    }

    /// Of servers and clients. One that has died fails its own next round, and not another's.
    pub fn cpu(&self) -> Duration {
        let usages = self.servers.iter().map(Cluster::usage).chain(self.drivers.values().map(Driver::usage));
        usages.flatten().map(|usage| usage.cpu).sum()
    }

    /// Keeps the logs but not the data, which could fill the disk for the rest of the run.
    pub fn abandon(mut self) {
        let folders = self.servers.as_ref().map(Cluster::data_folders).unwrap_or_default();
        self.servers.iter_mut().for_each(Cluster::keep_files);
        drop(self);
        folders.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

fn driver<'a>(
    drivers: &'a mut BTreeMap<StockClient, Driver>,
    system: System,
    client: StockClient,
    bootstrap: &str,
) -> Result<&'a mut Driver> {
    Ok(match drivers.entry(client) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(system.driver(client, bootstrap)?),
    })
}

/// Has another program take the node's arguments and environment.
fn substitute(node: &mut Node, program: &Path) {
    let (old, mut new) = (node.command_mut(), Command::new(program));
    new.args(old.get_args());
    for (name, value) in old.get_envs() {
        match value {
            Some(value) => new.env(name, value),
            None => new.env_remove(name),
        };
    }
    *old = new;
}
