//! Short chaos runs with fixed seeds. `chaos/run` makes long ones.

use std::process::Command;

use anyhow::Result;

/// Returns the report. A broken promise is an error, and its folder is kept.
fn run(seed: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nemesis"));
    let out = concat!(env!("CARGO_TARGET_TMPDIR"), "/chaos");
    // Cargo would otherwise be called from within the run.
    command.env("RIG_BAILEE_BIN", bailee_rig::bailee_command()?.get_program());
    bailee_rig::run(command.args(["--seed", seed, "--out", out]).args(arguments))
}

#[test]
fn three_nodes_keep_their_promises_through_every_fault_with_stock_clients() -> Result<()> {
    let report = run("1", &["--minutes", "1", "--plain"])?;
    let faults = "kill pause restart halves isolate-leader one-way bridge client-side loss delay clock power
        power-all full-disk sync-error stalled-disk flip-bits truncate wipe worker-crash";
    for word in faults.split_whitespace().chain(["java", "python", "go", "snapshots", "rebuilds"]) {
        assert!(report.split([' ', ',', '\n']).any(|it| it == word), "no {word} in {report}");
    }
    Ok(())
}

#[test]
fn three_nodes_keep_the_promises_of_every_feature() -> Result<()> {
    let features = "backoff,delay,deliver-at,order,pause,rate,kafka-grants,redrive";
    let faults = "kill,isolate-leader,power-all,worker-crash";
    let report = run("3", &["--minutes", "0.4", "--features", features, "--faults", faults])?;
    for words in [&*features.replace(',', ", "), "redrive ok", "discard ok"] {
        assert!(report.contains(words), "no {words} in {report}");
    }
    Ok(())
}

#[test]
fn five_nodes_keep_their_promises_through_partitions_and_lost_data() -> Result<()> {
    let faults = "halves,bridge,isolate-leader,pause,power,power-all,wipe";
    let report = run("2", &["--minutes", "0.3", "--nodes", "5", "--raw-only", "--faults", faults])?;
    assert!(report.contains("on 5 nodes passed") && report.contains("rebuilds"), "{report}");
    Ok(())
}
