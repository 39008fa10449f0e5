//! Running `bailee serve` by hand, where a test is about how it is started.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use bailee_chaos::wait::until;
use bailee_chaos::wire::Connection;
use bailee_rig::{Port, Process, bailee_command};
use tempfile::TempDir;

/// A folder and three free ports.
pub struct Site {
    folder: TempDir,
    pub client: Port,
    pub peer: Port,
    pub api: Port,
}

impl Site {
    pub fn new() -> Result<Self> {
        Ok(Self {
            folder: TempDir::new()?,
            client: Port::reserve()?,
            peer: Port::reserve()?,
            api: Port::reserve()?,
        })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names and values of the flags that make node `id` a cluster of its own here.
    pub fn options(&self, id: u32) -> Vec<(&'static str, String)> {
        vec![
            ("node-id", id.to_string()),
            ("data-dir", self.path("data").display().to_string()),
            ("listen", self.client.to_string()),
            ("peer-listen", self.peer.to_string()),
            ("api-listen", self.api.to_string()),
            ("peers", format!("{id}={}", self.peer)),
        ]
    }

    /// `bailee serve` in this folder, with `options` as flags; the last of each name wins.
    pub fn command(&self, options: &[(&str, String)]) -> Result<Command> {
        let mut command = bailee_command()?;
        command.current_dir(self.folder.path()).arg("serve");
        for (name, value) in options.iter().cloned().collect::<BTreeMap<_, _>>() {
            command.arg(format!("--{name}")).arg(value);
        }
        Ok(command)
    }

    /// Starts `command` and waits until it answers on this site's client port.
    pub fn start(&self, command: &mut Command) -> Result<(Process, Connection)> {
        let log = self.path("log");
        let mut process = Process::spawn_logged(command, File::create(&log)?)?;
        let connection = until("the node to serve", || {
            if let Some(status) = process.exit_status()? {
                bail!("the node ended with {status}:\n{}", fs::read_to_string(&log)?);
            }
            let connection = Connection::open(self.client.address()).ok();
            Ok(connection.and_then(|mut connection| connection.metadata().is_ok().then_some(connection)))
        })?;
        Ok((process, connection))
    }
}
