//! The containers of `cluster/`'s compose files, with nftables for real partitions and packet loss.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use bailee_chaos::wait::{PATIENCE, until};
use bailee_rig::{NodeId, Process, http_status, run};
use serde_json::json;
use tempfile::TempDir;

use super::machine::Machine;
use super::{Cluster, Link, Links, SETTINGS};

const COMPOSE_FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cluster");
const PROJECT: &str = "chaos";
// Node 1's published ports. Each further node's are 100 higher.
const CLIENT_PORT: u32 = 9092;
const API_PORT: u32 = 9094;

pub struct Containers {
    compose_file: &'static str,
    machines: BTreeMap<NodeId, Machine>,
    /// A `docker start --attach`, which logs for its container and ends as that does.
    attached: BTreeMap<NodeId, Process>,
    paused: BTreeSet<NodeId>,
    root: TempDir,
}

/// Clients come through the network's gateway.
fn ip(end: NodeId) -> String {
    format!("10.77.0.{}", end + 1)
}

fn published(first_port: u32, node: NodeId) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, (first_port + 100 * (node - 1)) as u16).into()
}

fn docker(arguments: &[&str], node: NodeId) -> Command {
    let mut command = Command::new("docker");
    command.args(arguments).arg(format!("{PROJECT}-node{node}-1"));
    command
}

impl Containers {
    /// With every node stopped.
    pub fn new(size: NodeId) -> Result<Self> {
        // It would change the machine's own firewall.
        ensure!(std::env::var_os("RIG_THROWAWAY_ENGINE").is_some(), "containers need scripts/with-docker");
        let compose_file = match size {
            3 => "compose.yaml",
            5 => "compose.five.yaml",
            _ => bail!("there are compose files for three nodes and for five"),
        };
        let root = tempfile::tempdir()?;
        let preload = bailee_chaos::preload::build(root.path())?;
        let (mut machines, mut services) = (BTreeMap::new(), BTreeMap::new());
        for node in 1..=size {
            let machine = Machine::new(&root.path().join(format!("node-{node}")), &preload)?;
            let mounts = machine
                .environment()
                .map(|(_, path)| json!({"type": "bind", "source": path, "target": path}));
            let mut environment = BTreeMap::from(machine.environment());
            environment.insert("BAILEE_DATA_DIR", machine.data_dir());
            let command =
                ["serve".into()].into_iter().chain(SETTINGS.map(|setting| format!("--set={setting}")));
            let service = json!({
                "command": command.collect::<Vec<_>>(),
                "environment": environment,
                "volumes": mounts,
                // The owner of the mounted folders.
                "user": "0",
                // The nemesis does both.
                "restart": "no",
                "healthcheck": {"disable": true},
                "networks": {"default": {"ipv4_address": ip(node)}},
            });
            services.insert(format!("node{node}"), service);
            machines.insert(node, machine);
        }
        let network = json!({"ipam": {"config": [{"subnet": "10.77.0.0/24"}]}});
        let overrides = json!({"services": services, "networks": {"default": network}});
        fs::write(root.path().join("overrides.json"), overrides.to_string())?;
        let cluster =
            Self { compose_file, machines, attached: BTreeMap::new(), paused: BTreeSet::new(), root };
        cluster.compose(&["create"])?;
        Ok(cluster)
    }

    fn compose(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new("docker");
        command.args(["compose", "--project-name", PROJECT]);
        command.arg("--file").arg(Path::new(COMPOSE_FILES).join(self.compose_file));
        command.arg("--file").arg(self.root.path().join("overrides.json"));
        run(command.args(arguments)).map(drop)
    }

    /// The node may end by itself at any moment, which [`Cluster::take_exit`] then reports.
    fn tell(&mut self, node: NodeId, arguments: &[&str]) -> Result<()> {
        let Some(attached) = self.attached.get_mut(&node) else { return Ok(()) };
        run(&mut docker(arguments, node))
            .map(drop)
            .or_else(|error| attached.wait(PATIENCE).map(drop).or(Err(error)))
    }

    fn log_path(&self, node: NodeId) -> PathBuf {
        self.root.path().join(format!("node-{node}.log"))
    }
}

impl Cluster for Containers {
    fn address(&self, node: NodeId) -> SocketAddr {
        published(CLIENT_PORT, node)
    }

    fn api_address(&self, node: NodeId) -> SocketAddr {
        published(API_PORT, node)
    }

    fn machine(&self, node: NodeId) -> &Machine {
        &self.machines[&node]
    }

    fn log(&self, node: NodeId) -> String {
        fs::read_to_string(self.log_path(node)).unwrap_or_default()
    }

    fn is_running(&self, node: NodeId) -> bool {
        self.attached.contains_key(&node)
    }

    fn is_ready(&self, node: NodeId) -> bool {
        !self.paused.contains(&node) && matches!(http_status(self.api_address(node), "/readyz"), Ok(200))
    }

    fn start(&mut self, node: NodeId) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_path(node))?;
        let mut attached = Process::spawn_logged(&mut docker(&["start", "--attach"], node), log)?;
        until("the container to start", || {
            let is_running =
                run(&mut docker(&["inspect", "--format={{.State.Running}}"], node))?.trim() == "true";
            Ok((is_running || attached.exit_status()?.is_some()).then_some(()))
        })?;
        self.paused.remove(&node);
        self.attached.insert(node, attached);
        Ok(())
    }

    fn kill(&mut self, node: NodeId) -> Result<()> {
        self.tell(node, &["kill"])?;
        self.attached.remove(&node).map_or(Ok(()), |mut attached| attached.wait(PATIENCE).map(drop))
    }

    fn terminate(&mut self, node: NodeId) -> Result<()> {
        self.tell(node, &["kill", "--signal=TERM"])
    }

    fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()> {
        match paused {
            true if self.paused.insert(node) => self.tell(node, &["pause"]),
            false if self.paused.remove(&node) => self.tell(node, &["unpause"]),
            _ => Ok(()),
        }
    }

    fn take_exit(&mut self, node: NodeId) -> Result<Option<(bool, String)>> {
        let Some(status) = self.attached.get_mut(&node).map(Process::exit_status).transpose()?.flatten()
        else {
            return Ok(None);
        };
        self.attached.remove(&node);
        Ok(Some((status.success(), self.log(node).lines().last().unwrap_or_default().to_owned())))
    }

    fn set_links(&mut self, links: Links) -> Result<()> {
        let mut rules = String::new();
        for ((from, to), Link { cut, loss_percent, .. }) in links {
            let path = format!("ip saddr {} ip daddr {}", ip(from), ip(to));
            if cut {
                writeln!(rules, "{path} drop")?;
            } else if loss_percent > 0 {
                writeln!(rules, "{path} numgen random mod 100 < {loss_percent} drop")?;
            }
        }
        // What the containers send passes the first hook, and what the clients send the second.
        let chains = ["prerouting", "output"]
            .map(|hook| format!("chain at_{hook} {{\ntype filter hook {hook} priority 0\n{rules}}}\n"));
        let table = format!("table bridge {PROJECT}");
        // Adding it first makes the deletion safe. All three steps are one transaction.
        let script = format!("add {table}\ndelete {table}\n{table} {{\n{}}}", chains.concat());
        run(Command::new("nft").arg(script)).map(drop)
    }
}

impl Drop for Containers {
    fn drop(&mut self) {
        if let Err(error) = self.compose(&["down", "--volumes", "--timeout=0"]) {
            eprintln!("{error}");
        }
    }
}
