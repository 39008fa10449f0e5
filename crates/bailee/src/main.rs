//! The `bailee` command.

mod address;
mod options;
mod ready;
mod serve;
mod sources;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::address::HostPort;

/// A request makes many small allocations, which took a tenth of a busy node's CPU with the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell tool returns when it was called wrongly.
const USAGE_ERROR: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node. With no flags, a cluster of one on localhost:9092, with its data in ./bailee-data
    #[command(after_help = sources::HELP)]
    Serve(Box<sources::Flags>),
    /// Exit with 0 if a node is ready for clients, and else with 1
    Ready {
        /// The node's API port
        #[arg(value_name = "HOST:PORT", default_value_t = HostPort::loopback(options::API_PORT))]
        api: HostPort,
    },
}

fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => return fail(&cause_and_tip(&error), USAGE_ERROR.into()),
    };
    let result = match command {
        Command::Serve(flags) => match sources::gather(*flags) {
            Ok(options) => serve::run(options),
            Err(problem) => return fail(&problem, USAGE_ERROR.into()),
        },
        Command::Ready { api } => ready::run(&api),
    };
    result.map_or_else(|error| fail(&format!("{error:#}"), ExitCode::FAILURE), |()| ExitCode::SUCCESS)
}

/// Always one line, so that it survives a log collector.
fn fail(cause: &str, code: ExitCode) -> ExitCode {
    eprintln!("error: {}", cause.split(char::is_control).collect::<Vec<_>>().join(" "));
    code
}

fn cause_and_tip(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("; ")
        .trim_start_matches("error: ")
        .to_owned()
}
