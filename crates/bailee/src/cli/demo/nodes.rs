//! Three nodes of this very program, which end and leave nothing behind when they are dropped.

use std::env;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);
const LOOK: Duration = Duration::from_millis(20);

pub struct Nodes {
    pub all: Vec<Node>,
    // Declared last, so that the nodes are gone before their data.
    _folder: TempDir,
}

pub struct Node {
    pub id: u32,
    pub api: String,
    log: PathBuf,
    process: Child,
}

impl Nodes {
    pub fn start() -> Result<Self> {
        let folder = TempDir::with_prefix("bailee-demo-").context("cannot make a temporary folder")?;
        // All are held at once, so that they differ.
        let sockets: Vec<_> = (0..9).map(|_| TcpListener::bind("127.0.0.1:0")).try_collect()?;
        let addresses: Vec<_> =
            sockets.into_iter().map(|it| it.local_addr().map(|it| it.to_string())).try_collect()?;
        let sites = (1..).zip(addresses.into_iter().tuples::<(_, _, _)>()).collect_vec();
        let peers = sites.iter().map(|(id, (_, peer, _))| format!("{id}={peer}")).join(",");
        let start = |(id, (kafka, _, api)): (u32, (String, String, String))| {
            let log = folder.path().join(format!("{id}.log"));
            let mut command = Command::new(env::current_exe()?);
            command.args(["serve", "--node-id", &id.to_string(), "--peers", &peers]);
            command.args(["--listen", &kafka, "--api-listen", &api]);
            command.arg("--data-dir").arg(folder.path().join(id.to_string()));
            for (name, _) in
                env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"BAILEE_"))
            {
                command.env_remove(name);
            }
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
            anyhow::Ok(Node { id, api, log, process: command.spawn()? })
        };
        Ok(Self { all: sites.into_iter().map(start).try_collect()?, _folder: folder })
    }

    pub async fn until_ready(&mut self) -> Result<()> {
        let began = tokio::time::Instant::now();
        for node in &mut self.all {
            while crate::ready::ask(&node.api).is_err() {
                if node.process.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                    let log = fs::read_to_string(&node.log)?;
                    bail!(
                        "node {} did not start: {}",
                        node.id,
                        log.lines().last().unwrap_or("it said nothing")
                    );
                }
                tokio::time::sleep(LOOK).await;
            }
        }
        Ok(())
    }
}

impl Node {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) -> std::io::Result<()> {
        self.process.kill().and_then(|()| self.process.wait()).map(drop)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        drop(self.kill());
    }
}
