//! How a command that failed ends: one line with the cause and the next step, and a code for scripts.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use bailee_client::Error;

use crate::cli::escape;

pub const HELP: &str = "\
Exit codes:
  0 done   1 failed   2 wrong usage or value   3 not found   4 no answer from the cluster
  5 in conflict with what exists   127 the program of `work` cannot start   130 interrupted twice";

pub const USAGE: u8 = 2;
const NOT_FOUND: u8 = 3;
pub const UNAVAILABLE: u8 = 4;
const CONFLICT: u8 = 5;
/// As in a shell, like the next.
pub const CANNOT_START: u8 = 127;
pub const INTERRUPTED: u8 = 130;

/// A failure that has its own code, and names its own next step.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Exit(pub u8, pub String);

pub fn fail(cause: &str, code: u8) -> ExitCode {
    // Always one line, so that it survives a log collector.
    let cause = escape(cause.split(['\r', '\n']).collect::<Vec<_>>().join(" ").as_bytes());
    let _ = writeln!(io::stderr(), "error: {cause}");
    code.into()
}

pub fn explain(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let (code, next_step) = match error.downcast_ref() {
        Some(Error::Unreachable { .. }) => (
            UNAVAILABLE,
            "; start one with `bailee serve`, or give its API port with --server or BAILEE_SERVER",
        ),
        Some(Error::Unavailable(_)) => {
            (UNAVAILABLE, "; check that most nodes are up, with `bailee cluster status`")
        }
        Some(Error::NotFound(what)) if what.contains("no dead letter") => {
            (NOT_FOUND, "; see `bailee dead list`")
        }
        Some(Error::NotFound(what)) if what.starts_with("share group") => {
            (NOT_FOUND, "; see `bailee group list`")
        }
        Some(Error::NotFound(what)) if what.ends_with("does not exist") => {
            (NOT_FOUND, "; see `bailee topic list`")
        }
        Some(Error::NotFound(_)) => (NOT_FOUND, "; see `bailee topic describe`"),
        Some(Error::Invalid(what)) if what.contains("not a supported") => {
            (USAGE, "; `configure` with no changes lists them")
        }
        Some(Error::Invalid(_) | Error::RecordTooLarge { .. }) => (USAGE, ""),
        Some(Error::AlreadyExists(_) | Error::Conflict(_)) => (CONFLICT, ""),
        _ => (error.downcast_ref().map_or(1, |&Exit(code, _)| code), ""),
    };
    fail(&format!("{error:#}{next_step}"), code)
}

pub fn explain_usage(error: &clap::Error) -> ExitCode {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let cause = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
    fail(&cause.trim_start_matches("error: ").replace(":;", ":"), USAGE)
}
