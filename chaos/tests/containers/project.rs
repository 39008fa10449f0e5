//! A compose file of `cluster/`, running on the engine of `scripts/with-docker`.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use bailee_chaos::stock::{Client, Launcher};
use bailee_chaos::wait::eventually;
use bailee_rig::{NodeId, go, run};
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Every compose file publishes port 9092.
static PORTS: Mutex<()> = Mutex::new(());

pub fn published(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub fn docker(args: &[&str]) -> Result<String> {
    Ok(run(Command::new("docker").args(args))?.trim().to_owned())
}

/// Runs `scenario` on a new cluster, and prints the containers' logs if it fails.
pub fn on_project(file: &'static str, name: &'static str, scenario: impl FnOnce(&Project) -> Result<()>) {
    // On anyone's own engine, the clean-up would delete the volumes of their cluster.
    assert!(env::var_os("RIG_THROWAWAY_ENGINE").is_some(), "run this test through scripts/test-compose");
    let logs = tempfile::tempdir().unwrap();
    let project = Project { file, name, logs, _ports: PORTS.lock().unwrap_or_else(PoisonError::into_inner) };
    project.up().and_then(|()| scenario(&project)).unwrap();
}

pub struct Project {
    file: &'static str,
    name: &'static str,
    /// The clients' logs.
    pub logs: TempDir,
    _ports: MutexGuard<'static, ()>,
}

impl Project {
    pub fn compose(&self, args: &[&str]) -> Result<String> {
        docker(&[&["compose", "--file", &format!("{ROOT}/cluster/{}", self.file)], args].concat())
    }

    pub fn up(&self) -> Result<()> {
        self.compose(&["up", "--wait"]).map(drop)
    }

    fn container(&self, node: NodeId) -> String {
        format!("{}-node{node}-1", self.name)
    }

    /// `kill`, `pause`, `unpause` or `stop`.
    pub fn tell(&self, verb: &str, node: NodeId) -> Result<()> {
        self.compose(&[verb, &format!("node{node}")]).map(drop)
    }

    pub fn inspect(&self, node: NodeId, field: &str) -> Result<String> {
        docker(&["inspect", "--format", &format!("{{{{{field}}}}}"), &self.container(node)])
    }

    pub fn await_healthy(&self, node: NodeId) -> Result<()> {
        eventually(|| docker(&["exec", &self.container(node), "bailee", "ready"])).map(drop)
    }

    pub fn start(&self, node: NodeId) -> Result<()> {
        self.tell("start", node)?;
        self.await_healthy(node)
    }

    /// Stops a node, which must drain and exit by itself, and starts it again.
    pub fn restart(&self, node: NodeId) -> Result<()> {
        self.tell("stop", node)?;
        let code = self.inspect(node, ".State.ExitCode")?;
        ensure!(code == "0", "node {node} exited with {code}");
        self.start(node)
    }

    /// Runs `nft` in the node's own network namespace.
    pub fn firewall(&self, node: NodeId, commands: &str) -> Result<()> {
        let pid = self.inspect(node, ".State.Pid")?;
        run(Command::new("nsenter").args(["--net", "--target", &pid, "nft", commands])).map(drop)
    }

    /// franz-go in containers on the cluster's network, which borrow the nodes' image for its libc.
    pub fn contained_client(&self, bootstrap: &str) -> Result<Launcher> {
        let program = go::build(format!("{ROOT}/chaos/clients/go"))?;
        let mut launcher = Launcher::at(Client::Go, bootstrap, self.logs.path());
        launcher.wrapper = Vec::from(
            [
                "docker",
                "run",
                "--rm",
                "--interactive",
                "--no-healthcheck",
                "--entrypoint=",
                "--label=client",
                &format!("--volume={0}:{0}:ro", program.display()),
                &format!("--network={}_default", self.name),
                "bailee:local",
            ]
            .map(str::to_owned),
        );
        Ok(launcher)
    }

    /// Removes the clients' containers too, which would keep the network in use.
    pub fn down(&self, options: &[&str]) -> Result<()> {
        for client in docker(&["ps", "--quiet", "--filter", "label=client"])?.lines() {
            // It may have ended by itself since.
            drop(docker(&["rm", "--force", client]));
        }
        self.compose(&[&["down"], options].concat()).map(drop)
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.compose(&["logs"]).unwrap_or_else(|error| error.to_string()));
            self.logs.disable_cleanup(true);
            eprintln!("the clients' logs are kept in {}", self.logs.path().display());
        }
        if let Err(error) = self.down(&["--volumes", "--timeout", "0"]) {
            eprintln!("{error}");
        }
    }
}
