//! Programs that print for people rather than for tests.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use bailee_chaos::wait::PATIENCE;
use bailee_rig::Process;
use tempfile::NamedTempFile;

/// A running program. Dropping it kills it.
pub struct Program {
    process: Process,
    stderr: NamedTempFile,
}

/// How a program ended.
#[derive(Debug)]
pub struct Ended {
    succeeded: bool,
    lines: Vec<String>,
    stderr: String,
}

impl Program {
    pub fn start(command: &mut Command) -> Result<Self> {
        let stderr = NamedTempFile::new()?;
        Ok(Self { process: Process::spawn(command.stderr(stderr.reopen()?))?, stderr })
    }

    pub fn read_line(&mut self) -> Result<String> {
        let line = self.process.read_line(PATIENCE)?;
        eprintln!("{line}");
        Ok(line)
    }

    /// Types `input`, ends it, and waits for the program to exit.
    pub fn finish(mut self, input: &[&str]) -> Result<Ended> {
        input.iter().try_for_each(|line| self.process.write_line(line))?;
        let (status, lines) = self.process.finish(PATIENCE)?;
        let lines = lines.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(Ended {
            succeeded: status.success(),
            lines: lines.filter(|line| !line.is_empty()).collect(),
            stderr: fs::read_to_string(self.stderr.path())?,
        })
    }

    /// Sends SIGTERM, and returns the lines not yet read.
    pub fn stop(mut self) -> Result<Vec<String>> {
        self.process.terminate(PATIENCE)?;
        Ok(self.process.finish(PATIENCE)?.1)
    }
}

impl Drop for Program {
    /// The test harness shows this only if the test fails.
    fn drop(&mut self) {
        eprint!("{}", fs::read_to_string(self.stderr.path()).unwrap_or_default());
    }
}

impl Ended {
    /// What a successful program printed, without blank lines and with one space between columns.
    pub fn lines(self) -> Result<Vec<String>> {
        ensure!(self.succeeded, "the program failed after printing {:#?}", self.lines);
        Ok(self.lines)
    }

    /// Kafka's tools differ in which stream they complain on, and in whether they then exit with 0.
    #[track_caller]
    pub fn assert_complains(&self, complaint: &str) {
        let printed = self.lines.join("\n") + &self.stderr;
        assert!(printed.contains(complaint), "`{complaint}` is not in:\n{printed}");
    }
}
