//! The commands and the output that `examples/README.md` shows, so that it cannot go stale.

use std::process::Command;

use anyhow::{Context, Result};
use bailee_rig::Cluster;

use crate::program::Program;

const README: &str = include_str!("../../../../examples/README.md");
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The README from a heading on.
pub struct Section(&'static str);

impl Section {
    pub fn titled(heading: &str) -> Result<Self> {
        let (_, text) = README.split_once(&format!("# {heading}\n")).context("no such heading")?;
        Ok(Self(text))
    }

    /// The output that the section promises.
    pub fn output(&self) -> Result<Vec<&'static str>> {
        self.block("text")
    }

    /// Runs the section's commands to their end.
    pub fn run(&self, cluster: &Cluster) -> Result<()> {
        bailee_rig::run(&mut shell(&self.block("sh")?, cluster)).map(drop)
    }

    /// For commands that enter a folder, build there and start a program: that program.
    pub fn start(&self, cluster: &Cluster) -> Result<Program> {
        let commands = self.block("sh")?;
        let (start, build) = commands.split_last().context("no commands")?;
        // Apart, because a first build may download for longer than a program may stay silent.
        bailee_rig::run(&mut shell(build, cluster))?;
        Program::start(&mut shell(&[build[0], &format!("exec {start}")], cluster))
    }

    fn block(&self, language: &str) -> Result<Vec<&'static str>> {
        let (_, rest) = self.0.split_once(&format!("```{language}\n")).context("no such block")?;
        Ok(rest.lines().take_while(|line| *line != "```").collect())
    }
}

fn shell(commands: &[&str], cluster: &Cluster) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &commands.join("\n")])
        .current_dir(REPOSITORY)
        .env("BROKERS", cluster.bootstrap())
        .env("BAILEE_SERVER", cluster.node(1).api_address().to_string())
        .env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    shell
}
