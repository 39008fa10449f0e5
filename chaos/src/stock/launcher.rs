use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use bailee_rig::Cluster;

use super::{Client, Program};
use crate::queue::Queue;

/// Starts programs of one client against one cluster, with their logs beside the nodes' logs.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub bootstrap: String,
    /// A command that is to run each program, such as `docker run ... IMAGE`.
    pub wrapper: Vec<String>,
    client: Client,
    logs: PathBuf,
}

impl Launcher {
    pub fn new(client: Client, cluster: &Cluster) -> Self {
        Self::at(client, &cluster.bootstrap(), cluster.root())
    }

    pub fn at(client: Client, bootstrap: &str, logs: &Path) -> Self {
        Self { bootstrap: bootstrap.to_owned(), wrapper: Vec::new(), client, logs: logs.to_owned() }
    }

    pub(super) fn producer(&self, id: &str, queue: &Queue) -> Result<Program> {
        let program = self.spawn("produce", id, &[&queue.topic.name, "all", "none"])?;
        program.logging_in(&self.logs, &format!("{id}.producer"))
    }

    pub(super) fn worker(&self, id: &str, queue: &Queue, options: &[&str]) -> Result<Program> {
        let program = self.spawn("consume", id, &[&[&*queue.topic.name, &queue.group], options].concat())?;
        program.logging_in(&self.logs, &format!("{id}.worker"))
    }

    fn spawn(&self, verb: &str, id: &str, args: &[&str]) -> Result<Program> {
        let mut command = self.client.command()?;
        if let [wrapper, options @ ..] = &self.wrapper[..] {
            let wrapped = std::mem::replace(&mut command, Command::new(wrapper));
            command.args(options).arg(wrapped.get_program()).args(wrapped.get_args());
        }
        Program::spawn(command.args([verb, &self.bootstrap, id]).args(args))
    }
}
