use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs a tool to its end and returns its standard output. A failure quotes all that it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_start(command))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed with {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

pub(crate) fn cannot_start(command: &Command) -> String {
    let program = command.get_program().display();
    format!("cannot start `{program}`; scripts/test installs the tools that tests need")
}
