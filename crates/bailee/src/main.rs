//! The `bailee` command.

mod address;
mod cli;
mod exit;
mod options;
mod ready;
mod serve;
mod sources;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::address::HostPort;
use crate::cli::Output;

/// A request makes many small allocations, which took a tenth of a busy node's CPU with the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  bailee demo
  bailee serve &
  until bailee ready; do sleep 1; done
  echo hello | bailee produce jobs
  bailee work jobs --group shouters -- tr a-z A-Z
  bailee group describe shouters";

#[derive(Parser)]
#[command(version, about, after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// A node's API port, or several with commas between
    #[arg(
        short,
        long,
        global = true,
        env = "BAILEE_SERVER",
        value_name = "HOST:PORT",
        help_heading = "Common options"
    )]
    #[arg(default_value_t = HostPort::loopback(options::API_PORT).to_string())]
    server: String,
    /// Print JSON instead of tables and sentences
    #[arg(long, global = true, help_heading = "Common options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node. With no flags, a cluster of one on localhost:9092, with its data in ./bailee-data
    #[command(after_help = sources::HELP)]
    Serve(Box<sources::Flags>),
    /// Start three nodes, kill the leader under running jobs, and show that their locks survive
    #[command(
        after_help = "It uses free ports on loopback and a temporary folder, and leaves nothing behind."
    )]
    Demo,
    #[command(flatten)]
    Client(cli::Command),
    /// Exit with 0 if a node is ready for clients, and else with 1
    #[command(after_help = "Example:\n  until bailee ready; do sleep 1; done")]
    Ready {
        /// The node's API port [default: as --server]
        #[arg(value_name = "HOST:PORT")]
        api: Option<HostPort>,
    },
    /// Print the completions for a shell
    #[command(after_help = "Example, for ~/.bashrc:\n  source <(bailee completions bash)")]
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches().and_then(|matches| {
        Ok((
            Cli::from_arg_matches(&matches)?,
            matches.value_source("server") == Some(ValueSource::CommandLine),
        ))
    });
    let (Cli { command, server, json }, has_server_flag) = match parsed {
        Ok(parsed) => parsed,
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => return exit::explain_usage(&error),
    };
    let out = Output { json };
    let result = match command {
        Command::Serve(_) if has_server_flag || json => {
            return exit::fail(
                "--server and --json are for clients; a node's API port is set with --api-listen",
                exit::USAGE,
            );
        }
        Command::Serve(flags) => match sources::gather(*flags) {
            Ok(options) => serve::run(options),
            Err(problem) => return exit::fail(&problem, exit::USAGE),
        },
        Command::Demo if has_server_flag => {
            return exit::fail(
                "the demo kills a node, so it starts its own; leave out --server",
                exit::USAGE,
            );
        }
        Command::Demo => cli::demo(out),
        Command::Client(command) => cli::run(command, &server, out),
        Command::Ready { api } => ready::run(&api.map_or(server, |api| api.to_string()), out),
        Command::Completions { shell } => print_completions(shell),
    };
    result.map_or_else(|error| exit::explain(&error), |()| ExitCode::SUCCESS)
}

/// By way of a buffer, since the generator panics when a write fails.
fn print_completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bailee", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of a command and of all beneath it, split into words.
    fn examples(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default().replace("\\\n", "");
        let own =
            help.lines().filter(|line| line.starts_with("  ")).filter_map(|line| line.split_once("bailee "));
        let words = |(_, rest): (_, &str)| {
            let call = rest.split(['>', '&', ';', ')']).next().unwrap();
            ["bailee"].into_iter().chain(call.split_whitespace()).map(String::from).collect()
        };
        own.map(words).chain(command.get_subcommands().flat_map(examples)).collect()
    }

    #[test]
    fn every_example_in_the_help_parses() {
        let examples = examples(&Cli::command());
        assert!(examples.len() > 40, "only {} were found", examples.len());
        for example in examples {
            assert!(Cli::try_parse_from(&example).is_ok(), "{example:?}");
        }
    }
}
