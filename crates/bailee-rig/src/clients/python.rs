//! The Python client, which wraps librdkafka.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{cache, run};

const CONFLUENT_KAFKA: &str = "confluent-kafka==2.16.2";

/// A command that runs `script`, unbuffered, where it can import `confluent_kafka`.
pub fn command(script: impl AsRef<Path>) -> Result<Command> {
    let venv = cache::install_once("python", CONFLUENT_KAFKA, |venv| {
        run(Command::new("python3").args(["-m", "venv"]).arg(venv))?;
        run(Command::new(venv.join("bin/pip")).args(["install", CONFLUENT_KAFKA]))?;
        Ok(())
    })?;
    let mut python = Command::new(venv.join("bin/python"));
    python.args(["-u", "-B"]).arg(script.as_ref());
    Ok(python)
}
