//! RabbitMQ, a peer in the benchmark.

use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::node::{Node, NodeId, Readiness, Site};
use super::{HELPER, Settings};
use crate::conda;

const PACKAGE: &str = "rabbitmq-server=4.2.5";

/// The share of the machine's memory that RabbitMQ takes by default, which the nodes must divide.
const MEMORY_SHARE: f64 = 0.6;

/// What the nodes of a cluster have in common.
struct Erlang<'a> {
    prefix: PathBuf,
    home: &'a Path,
    epmd_port: u16,
}

pub(super) fn provision(root: &Path, size: NodeId, overrides: &Settings) -> Result<Vec<Node>> {
    // An epmd of the cluster's own; the one that Erlang would start listens widely and outlives it.
    let epmd = Site::reserve(root, HELPER)?;
    let erlang = Erlang { prefix: conda::install(PACKAGE)?, home: root, epmd_port: epmd.client.number() };
    erlang.write_cookie()?;

    let mut settings = cluster_settings(size);
    settings.extend(overrides.clone());
    let mut nodes = vec![Node::new(epmd, erlang.command("bin/epmd")?, Readiness::Listening)];
    for id in 1..=size {
        nodes.push(erlang.node(Site::reserve(root, id)?, &settings)?);
    }
    Ok(nodes)
}

fn cluster_settings(size: NodeId) -> Settings {
    let fixed = [
        ("cluster_formation.peer_discovery_backend", "classic_config"),
        ("distribution.listener.interface", "127.0.0.1"),
        ("queue_leader_locator", "balanced"),
        // The quorum queue guide's advice for small messages.
        ("raft.segment_max_entries", "32768"),
    ];
    let members = (1..=size).map(|id| (format!("cluster_formation.classic_config.nodes.{id}"), name(id)));
    let memory = format!("{:.2}", MEMORY_SHARE / f64::from(size));
    let fixed = fixed.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    fixed.chain(members).chain([("vm_memory_high_watermark.relative".to_owned(), memory)]).collect()
}

fn name(id: NodeId) -> String {
    format!("node-{id}@localhost")
}

impl Erlang<'_> {
    /// Whoever knows the cookie can run code on the nodes.
    fn write_cookie(&self) -> Result<()> {
        let path = self.home.join(".erlang.cookie");
        let mut file = File::options().write(true).create_new(true).mode(0o400).open(path)?;
        Ok(write!(file, "{:x}", RandomState::new().hash_one(()))?)
    }

    fn command(&self, program: &str) -> Result<Command> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths([self.prefix.join("bin")].into_iter().chain(env::split_paths(&inherited)))?;
        let mut command = Command::new(self.prefix.join(program));
        command
            .env("PATH", path)
            .env("HOME", self.home)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string());
        Ok(command)
    }

    fn node(&self, site: Site, settings: &Settings) -> Result<Node> {
        let config = site.data_dir.with_extension("conf");
        let lines: String = settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        fs::write(&config, format!("listeners.tcp.1 = {}\n{lines}", site.client))?;

        let mut command = self.command("lib/rabbitmq/sbin/rabbitmq-server")?;
        command
            .current_dir(self.home)
            // The script then becomes the server, so that its pid is the one to measure and kill.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .env("RABBITMQ_NODENAME", name(site.id))
            .env("RABBITMQ_DIST_PORT", site.peer.number().to_string())
            .env("RABBITMQ_CONFIG_FILE", config)
            .env("RABBITMQ_MNESIA_BASE", &site.data_dir)
            .env("RABBITMQ_LOG_BASE", &site.data_dir)
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", site.data_dir.with_extension("plugins"))
            .env("RABBITMQ_LOGS", "-")
            // Erlang reads these flags in its helper processes too, which would listen everywhere.
            .env("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}");
        Ok(Node::new(site, command, Readiness::Logged("Server startup complete")))
    }
}
