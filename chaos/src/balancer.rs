//! HAProxy with the configuration that ships, and what its status page says.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::scenario::start_all;
use crate::wait::eventually;
use anyhow::{Context, Result, bail, ensure};
use bailee_rig::{Cluster, NodeId, Port, Process};

const CONFIG: &str = include_str!("../../cluster/haproxy.cfg");

pub struct Balancer {
    _process: Process,
    clients: Port,
    status: Port,
}

impl Balancer {
    /// Starts a stopped cluster of three, and HAProxy before it.
    pub fn launch(cluster: &mut Cluster) -> Result<Self> {
        let (clients, status) = (Port::reserve()?, Port::reserve()?);
        for id in cluster.ids() {
            cluster.node_mut(id).command_mut().args(["--advertise", &clients.to_string()]);
        }
        start_all(cluster)?;
        let config = cluster.root().join("haproxy.cfg");
        fs::write(&config, on_loopback(cluster, &clients, &status)?)?;
        let log = File::create(cluster.root().join("haproxy.log"))?;
        let process = Process::spawn_logged(Command::new("haproxy").args(["-db", "-f"]).arg(config), log)?;
        let balancer = Self { _process: process, clients, status };
        cluster.ids().into_iter().try_for_each(|id| balancer.status().await_state(id, "UP"))?;
        Ok(balancer)
    }

    pub fn address(&self) -> SocketAddr {
        self.clients.address()
    }

    pub fn status(&self) -> StatusPage {
        StatusPage(self.status.address())
    }
}

/// Changes the addresses, and nothing else.
fn on_loopback(cluster: &Cluster, clients: &Port, status: &Port) -> Result<String> {
    let lines = CONFIG.lines().map(|line| {
        Ok(match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["bind", ":9091"] => "\n".to_owned(),
            ["bind", ":9092"] => format!("bind {clients}\n"),
            ["bind", ":8404"] => format!("bind {status}\n"),
            ["server", name, _, "port", _] => {
                let node = cluster.node(name.trim_start_matches("node").parse()?);
                format!("server {name} {} port {}\n", node.address(), node.api_address().port())
            }
            ["bind" | "server", ..] => bail!("no loopback address is known for `{line}`"),
            _ => format!("{line}\n"),
        })
    });
    lines.collect()
}

#[derive(Clone, Copy)]
pub struct StatusPage(pub SocketAddr);

impl StatusPage {
    /// Waits for `UP`, `DOWN`, or `NOLB`, which is HAProxy's word for draining.
    pub fn await_state(self, node: NodeId, wanted: &str) -> Result<()> {
        eventually(|| {
            let state = self.read(node, "status")?;
            ensure!(state == wanted, "node {node} is {state}, not {wanted}");
            Ok(())
        })
    }

    pub fn connections(self, node: NodeId) -> Result<u32> {
        Ok(self.read(node, "scur")?.parse()?)
    }

    /// The node that has the most connections.
    pub fn busiest(self) -> Result<NodeId> {
        let loads = (1..=3).map(|node| Ok((self.connections(node)?, node))).collect::<Result<Vec<_>>>()?;
        Ok(loads.into_iter().max().context("there are no nodes")?.1)
    }

    fn read(self, node: NodeId, column: &str) -> Result<String> {
        let mut stream = TcpStream::connect(self.0)?;
        stream.write_all(b"GET /;csv HTTP/1.0\r\n\r\n")?;
        let mut page = String::new();
        stream.read_to_string(&mut page)?;
        let row = |start: &str| page.lines().find(|line| line.starts_with(start)).unwrap_or("").split(',');
        let cell = row("# ").zip(row(&format!("nodes,node{node},"))).find(|(name, _)| *name == column);
        Ok(cell.with_context(|| format!("no {column} of node {node} in:\n{page}"))?.1.to_owned())
    }
}
