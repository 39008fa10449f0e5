use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::command::cannot_start;
use crate::{Usage, wait_for};

/// A child process that is killed when dropped.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    /// Unbounded, so that a child never stalls on a pipe while the test looks elsewhere.
    lines: Receiver<String>,
}

impl Process {
    /// Starts `command` with its standard input and output piped to this handle. Its standard
    /// error goes wherever `command` sends it, by default to ours.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))
    }

    /// Starts a server, with all its output in `log`.
    pub fn spawn_logged(command: &mut Command, log: File) -> Result<Self> {
        let stdout = log.try_clone()?;
        Self::start(command.stdin(Stdio::null()).stdout(stdout).stderr(log))
    }

    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.spawn().with_context(|| cannot_start(command))?;
        let (sender, lines) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            thread::spawn(move || {
                let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
                lines.try_for_each(|line| sender.send(line))
            });
        }
        let name = format!("{} (pid {})", command.get_program().display(), child.id());
        Ok(Self { name, child, lines })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.pid())
    }

    /// The next line of standard output. Silence for `timeout` is an error, as is its end.
    pub fn read_line(&mut self, timeout: Duration) -> Result<String> {
        self.poll_line(timeout)?.with_context(|| format!("{} printed nothing for {timeout:?}", self.name))
    }

    /// Like [`Self::read_line`], but silence is `None`.
    pub fn poll_line(&mut self, timeout: Duration) -> Result<Option<String>> {
        match self.lines.recv_timeout(timeout) {
            Ok(line) => Ok(Some(line)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.wait(Duration::from_secs(1))?;
                bail!("{} ended with {status}", self.name)
            }
        }
    }

    pub fn write_line(&mut self, line: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("its input is closed")?;
        writeln!(stdin, "{line}").with_context(|| format!("writing to {}", self.name))
    }

    /// Closes standard input, and waits for the exit status and the lines not yet read.
    pub fn finish(&mut self, timeout: Duration) -> Result<(ExitStatus, Vec<String>)> {
        self.child.stdin = None;
        let status = self.wait(timeout)?;
        let lines = std::iter::from_fn(|| self.lines.recv_timeout(timeout).ok());
        Ok((status, lines.collect()))
    }

    /// `None` while the process runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name);
        wait_for(&what, timeout, || self.exit_status())
    }

    /// Sends SIGKILL and waits until the process is gone.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    /// Sends SIGTERM and waits for the exit status.
    pub fn terminate(&mut self, timeout: Duration) -> Result<ExitStatus> {
        self.ask_to_stop()?;
        self.wait(timeout)
    }

    /// Sends SIGTERM, and does not wait.
    pub fn ask_to_stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGSTOP: the process falls silent with its connections open.
    pub fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    /// Sends SIGCONT.
    pub fn thaw(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child is reaped, its pid may be someone else's.
        if let Some(status) = self.exit_status()? {
            bail!("{} had already ended with {status}", self.name);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("could not kill {}: {error}", self.name);
        }
    }
}
