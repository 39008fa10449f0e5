//! A cluster of plain processes on loopback. Nothing here needs root.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bailee_rig::{NodeId, Process, bailee_command};
use rand::prelude::*;

use super::machine::Machine;
use super::proxy::{Gate, Network};
use super::{CLIENTS, Cluster, Links, SETTINGS};

const SIGTERM: i32 = 15;

pub struct Processes {
    nodes: bailee_rig::Cluster,
    machines: BTreeMap<NodeId, Machine>,
    paused: BTreeSet<NodeId>,
    network: Arc<Network>,
    gates: Vec<Gate>,
    rng: StdRng,
}

impl Processes {
    /// With every node stopped.
    pub fn new(size: NodeId, rng: StdRng) -> Result<Self> {
        let nodes = bailee_rig::Cluster::bailee(size).build()?;
        let mut gates = Vec::new();
        for node in nodes.nodes() {
            gates.push(Gate::new((CLIENTS, node.id()), node.address())?);
            for caller in (1..=size).filter(|&caller| caller != node.id()) {
                gates.push(Gate::new((caller, node.id()), node.peer_address())?);
            }
        }
        let preload = bailee_chaos::preload::build(nodes.root())?;
        let (machines, paused, network) = Default::default();
        let mut cluster = Self { nodes, machines, paused, network, gates, rng };
        (1..=size).try_for_each(|node| cluster.configure(node, &preload))?;
        Ok(cluster)
    }

    /// Gives the node addresses that send all its traffic through the gates.
    fn configure(&mut self, id: NodeId, preload: &Path) -> Result<()> {
        let node = self.nodes.node(id);
        let outbound = self.gates.iter().filter(|gate| gate.ends.0 == id);
        let peers = outbound.map(|gate| (gate.ends.1, gate.address())).chain([(id, node.peer_address())]);
        let peers: Vec<_> = peers.map(|(peer, address)| format!("{peer}={address}")).collect();
        let mut command = bailee_command()?;
        command
            .args(["serve", &format!("--node-id={id}"), "--peers", &peers.join(",")])
            .arg(format!("--listen={}", node.address()))
            .arg(format!("--advertise={}", self.address(id)))
            .arg(format!("--peer-listen={}", node.peer_address()))
            .arg(format!("--api-listen={}", node.api_address()))
            .args(SETTINGS.map(|setting| format!("--set={setting}")))
            .arg("--data-dir")
            .arg(node.data_dir());
        let machine = Machine::new(node.data_dir(), preload)?;
        command.envs(machine.environment());
        self.machines.insert(id, machine);
        *self.nodes.node_mut(id).command_mut() = command;
        Ok(())
    }

    /// The node may end by itself at any moment, which [`Cluster::take_exit`] then reports.
    fn signal(&mut self, node: NodeId, send: fn(&mut Process) -> Result<()>) -> Result<()> {
        let Some(process) = self.nodes.node_mut(node).process_mut() else { return Ok(()) };
        send(process).or_else(|error| process.exit_status()?.map(drop).ok_or(error))
    }

    fn close_gates(&mut self, node: NodeId) {
        self.gates.iter_mut().filter(|gate| gate.ends.1 == node).for_each(Gate::close);
    }
}

impl Cluster for Processes {
    fn address(&self, node: NodeId) -> SocketAddr {
        self.gates.iter().find(|gate| gate.ends == (CLIENTS, node)).expect("a node has a gate").address()
    }

    fn api_address(&self, node: NodeId) -> SocketAddr {
        self.nodes.node(node).api_address()
    }

    fn machine(&self, node: NodeId) -> &Machine {
        &self.machines[&node]
    }

    fn log(&self, node: NodeId) -> String {
        self.nodes.node(node).log()
    }

    fn is_running(&self, node: NodeId) -> bool {
        self.nodes.node(node).pid().is_some()
    }

    fn is_ready(&self, node: NodeId) -> bool {
        !self.paused.contains(&node) && self.nodes.node(node).is_ready()
    }

    fn start(&mut self, node: NodeId) -> Result<()> {
        self.paused.remove(&node);
        self.nodes.start(node)?;
        let mut inbound = self.gates.iter_mut().filter(|gate| gate.ends.1 == node);
        inbound.try_for_each(|gate| gate.open(self.network.clone(), self.rng.random()))
    }

    fn kill(&mut self, node: NodeId) -> Result<()> {
        self.close_gates(node);
        self.signal(node, Process::kill)?;
        self.take_exit(node).map(drop)
    }

    fn terminate(&mut self, node: NodeId) -> Result<()> {
        self.signal(node, Process::ask_to_stop)
    }

    fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()> {
        match paused {
            true if self.paused.insert(node) => self.signal(node, Process::freeze),
            false if self.paused.remove(&node) => self.signal(node, Process::thaw),
            _ => Ok(()),
        }
    }

    fn take_exit(&mut self, id: NodeId) -> Result<Option<(bool, String)>> {
        let node = self.nodes.node_mut(id);
        let Some(status) = node.process_mut().map(Process::exit_status).transpose()?.flatten() else {
            return Ok(None);
        };
        let last_words = node.check_alive().expect_err("it has ended").to_string();
        self.close_gates(id);
        // A node that has only just started has no handler for the signal yet.
        Ok(Some((status.success() || status.signal() == Some(SIGTERM), last_words)))
    }

    fn set_links(&mut self, links: Links) -> Result<()> {
        self.network.set(links);
        Ok(())
    }
}
