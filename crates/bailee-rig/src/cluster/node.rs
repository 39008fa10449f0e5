use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::{Port, Process, Usage, wait_for};

pub type NodeId = u32;

/// Generous, because several JVMs may be starting on a busy two-core machine.
const PATIENCE: Duration = Duration::from_secs(120);
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
const LOG_LINES_QUOTED: usize = 20;

/// The status with which a server answers a GET of `path`.
pub fn http_status(server: SocketAddr, path: &str) -> Result<u16> {
    let request = ureq::get(format!("http://{server}{path}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(HTTP_TIMEOUT))
        .build();
    Ok(request.call()?.status().as_u16())
}

/// Where a node lives. It keeps its ports while it is down.
#[derive(Debug)]
pub(super) struct Site {
    pub id: NodeId,
    pub data_dir: PathBuf,
    pub log: PathBuf,
    pub client: Port,
    pub peer: Port,
    pub api: Port,
}

impl Site {
    pub fn reserve(root: &Path, id: NodeId) -> Result<Self> {
        Ok(Self {
            id,
            data_dir: root.join(format!("node-{id}")),
            log: root.join(format!("node-{id}.log")),
            client: Port::reserve()?,
            peer: Port::reserve()?,
            api: Port::reserve()?,
        })
    }
}

/// How a server shows that it takes clients.
#[derive(Debug)]
pub(super) enum Readiness {
    /// Its API port answers this path with 200.
    Http(&'static str),
    /// It has logged this text since it was last started.
    Logged(&'static str),
    /// Its client port takes a connection.
    Listening,
}

/// One server of a [`Cluster`](crate::Cluster), running or not.
#[derive(Debug)]
pub struct Node {
    // Declared first, so that the process dies before its ports are released.
    process: Option<Process>,
    site: Site,
    command: Command,
    readiness: Readiness,
    /// Where the latest run begins in the log.
    log_start: usize,
}

impl Node {
    pub(super) fn new(site: Site, command: Command, readiness: Readiness) -> Self {
        Self { process: None, site, command, readiness, log_start: 0 }
    }

    pub fn id(&self) -> NodeId {
        self.site.id
    }

    /// Where it serves clients.
    pub fn address(&self) -> SocketAddr {
        self.site.client.address()
    }

    /// Where it speaks Raft.
    pub fn peer_address(&self) -> SocketAddr {
        self.site.peer.address()
    }

    /// Where it speaks HTTP. Kafka and RabbitMQ do not listen here.
    pub fn api_address(&self) -> SocketAddr {
        self.site.api.address()
    }

    pub fn data_dir(&self) -> &Path {
        &self.site.data_dir
    }

    /// `None` before it is started, and after it is killed or terminated.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::pid)
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.pid().with_context(|| self.stopped_message())?)
    }

    /// The command that starts it; arguments added here apply from its next start.
    pub fn command_mut(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Its process, which may have ended. [`Self::check_alive`] then marks the node as stopped.
    pub fn process_mut(&mut self) -> Option<&mut Process> {
        self.process.as_mut()
    }

    /// All that it has printed, over all its runs.
    pub fn log(&self) -> String {
        self.log_from(0)
    }

    /// The status with which its API port answers a GET of `path`.
    pub fn http_status(&self, path: &str) -> Result<u16> {
        http_status(self.api_address(), path)
    }

    pub fn is_ready(&self) -> bool {
        match self.readiness {
            Readiness::Http(path) => matches!(self.http_status(path), Ok(200)),
            Readiness::Logged(text) => self.process.is_some() && self.log_from(self.log_start).contains(text),
            Readiness::Listening => TcpStream::connect(self.address()).is_ok(),
        }
    }

    /// Fails, quoting its log, unless its process is running.
    pub fn check_alive(&mut self) -> Result<()> {
        self.living().map(drop)
    }

    pub(super) fn start(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "node {} is running", self.id());
        let log = File::options().create(true).append(true).open(&self.site.log)?;
        self.log_start = log.metadata()?.len().try_into()?;
        self.process = Some(Process::spawn_logged(&mut self.command, log)?);
        Ok(())
    }

    pub(super) fn wait_ready(&mut self) -> Result<()> {
        wait_for(&format!("node {} to be ready", self.id()), PATIENCE, || {
            self.check_alive()?;
            Ok(self.is_ready().then_some(()))
        })
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.living()?.kill()?;
        self.process = None;
        Ok(())
    }

    pub(super) fn terminate(&mut self) -> Result<ExitStatus> {
        let status = self.living()?.terminate(PATIENCE)?;
        self.process = None;
        Ok(status)
    }

    pub(super) fn living(&mut self) -> Result<&mut Process> {
        if let Some(process) = &mut self.process
            && let Some(status) = process.exit_status()?
        {
            self.process = None;
            let log = self.log_from(self.log_start);
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_QUOTED)..].join("\n");
            bail!("node {} ended with {status}:\n{tail}", self.id());
        }
        let stopped = self.stopped_message();
        self.process.as_mut().context(stopped)
    }

    fn stopped_message(&self) -> String {
        format!("node {} is stopped", self.id())
    }

    fn log_from(&self, start: usize) -> String {
        // A node that has never run has no log.
        let log = fs::read(&self.site.log).unwrap_or_default();
        String::from_utf8_lossy(log.get(start..).unwrap_or_default()).into_owned()
    }
}
