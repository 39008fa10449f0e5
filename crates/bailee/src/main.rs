//! The `bailee` command.

mod address;
mod options;
mod serve;
mod sources;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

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
    Serve(sources::Flags),
}

fn main() -> ExitCode {
    let Command::Serve(flags) = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => return fail(&cause_and_tip(&error), USAGE_ERROR.into()),
    };
    match sources::gather(flags) {
        Err(problem) => fail(&problem, USAGE_ERROR.into()),
        Ok(options) => serve::run(options)
            .map_or_else(|error| fail(&format!("{error:#}"), ExitCode::FAILURE), |()| ExitCode::SUCCESS),
    }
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
