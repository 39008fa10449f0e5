//! The client programs that speak the protocol of [`Driver`](crate::driver::Driver).

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use bailee_rig::{go, java, python};

/// A large young generation on huge pages and the throughput collector keep the client's share of
/// the cores small. The rest of the heap grows only for a crowd of workers.
const CLIENT_JVM: [&str; 10] = [
    "-Xmn1g",
    "-Xms1500m",
    "-Xmx3g",
    "-XX:+UseTransparentHugePages",
    "-XX:+AlwaysPreTouch",
    // The JVM would otherwise warn on standard output, among the answers.
    "-XX:+DisplayVMOutputToStderr",
    "-Xlog:disable",
    "-Xlog:all=warning:stderr",
    "-XX:+UseParallelGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
];

/// Builds the driver for `kafka`, `rabbitmq`, `nats`, `librdkafka`, `franz-go` or `native`.
pub fn driver(kind: &str, bootstrap: &str) -> Result<Command> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut command = match kind {
        "kafka" | "rabbitmq" | "nats" => java_driver(&benches.join("java"), kind)?,
        "librdkafka" => python::command(benches.join("python/driver.py"))?,
        "franz-go" => Command::new(go::build(benches.join("go"))?),
        "native" => Command::new(native_driver()?),
        _ => bail!("there is no driver for `{kind}`"),
    };
    command.arg(bootstrap);
    Ok(command)
}

/// The one that `BENCH_NATIVE_DRIVER` names, or else the one that was built beside this program.
fn native_driver() -> Result<PathBuf> {
    let beside = env::current_exe()?.with_file_name("native-driver");
    Ok(env::var_os("BENCH_NATIVE_DRIVER").map_or(beside, PathBuf::from))
}

fn java_driver(sources: &Path, kind: &str) -> Result<Command> {
    let dependencies: Vec<_> = include_str!("../java/dependencies.txt").lines().collect();
    let classpath = java::kafka_clients_with(&dependencies)?.compile(sources)?;
    let mut command = classpath.command_with(&CLIENT_JVM, "Driver");
    command.arg(kind);
    Ok(command)
}
