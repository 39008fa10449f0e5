//! The commands that are clients of a cluster.

mod cluster;
mod consume;
mod dead;
mod demo;
mod group;
mod output;
mod produce;
mod records;
mod settings;
mod signals;
mod topic;
mod values;
mod work;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use bailee_client::Client;
use clap::{Args, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::output::{Output, escape};

/// Long enough for any failover, and short enough for a person to wait.
const TIMEOUT: Duration = Duration::from_secs(15);
/// That wait to be written. Further ones are dropped.
const MAX_WARNINGS: usize = 1000;

#[derive(Subcommand)]
pub enum Command {
    /// Send each line of a file or of standard input as a record
    #[command(after_help = produce::EXAMPLES)]
    Produce(produce::Produce),
    /// Print records, and accept them
    #[command(after_help = consume::EXAMPLES)]
    Consume(consume::Consume),
    /// Run a program for each record
    #[command(after_help = work::EXAMPLES)]
    Work(work::Work),
    /// Create, inspect, configure and delete topics
    #[command(subcommand, after_help = topic::EXAMPLES)]
    Topic(topic::Command),
    /// Inspect and steer groups of workers
    #[command(subcommand, after_help = group::EXAMPLES)]
    Group(group::Command),
    /// Inspect, redrive and discard the records that a group gave up on
    #[command(subcommand, after_help = dead::EXAMPLES)]
    Dead(dead::Command),
    /// Inspect and configure the cluster
    #[command(subcommand, after_help = cluster::EXAMPLES)]
    Cluster(cluster::Command),
}

/// The flag of a command that destroys data.
#[derive(Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        write!(io::stderr(), "{} [y/N] ", escape(question.as_bytes()))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !io::IsTerminal::is_terminal(&io::stdin()) || !answer.ends_with('\n') {
            writeln!(io::stderr())?;
        }
        let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(agreed, "nothing was changed; answer y, or pass --yes");
        Ok(())
    }
}

pub fn run(command: Command, server: &str, out: Output) -> Result<()> {
    block_on(async {
        let client = Client::connect(server).await?.with_timeout(TIMEOUT);
        match command {
            Command::Produce(produce) => produce.run(&client, out).await,
            Command::Consume(consume) => consume.run(&client, out).await,
            Command::Work(work) => work.run(&client, out).await,
            Command::Topic(command) => command.run(&client.admin(), out).await,
            Command::Group(command) => command.run(&client.admin(), out).await,
            Command::Dead(command) => command.run(&client.admin(), out).await,
            Command::Cluster(command) => command.run(&client.admin(), out).await,
        }
    })
}

pub fn demo(out: Output) -> Result<()> {
    block_on(demo::run(out))
}

/// The client's tasks get a thread of their own, so a command may block on its input or output while
/// they extend its locks.
fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let warnings = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
    // A blocked standard error must not stop the thread that extends the locks.
    let (stderr, _flush_at_end) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_WARNINGS).finish(io::stderr());
    let warnings = warnings.with_ansi(false).with_writer(stderr);
    let filter = Targets::new().with_target("bailee", LevelFilter::WARN);
    tracing_subscriber::registry().with(warnings).with(filter).init();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = runtime.block_on(command);
    // A thread may still be waiting for input.
    runtime.shutdown_background();
    result
}
