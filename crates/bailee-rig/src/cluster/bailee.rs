use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use super::Settings;
use super::node::{Node, NodeId, Readiness, Site};

/// Not `BAILEE_*`, which a node would read as a setting.
const BINARY_OVERRIDE: &str = "RIG_BAILEE_BIN";

static BINARY: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
    if let Some(binary) = env::var_os(BINARY_OVERRIDE) {
        return Ok(path::absolute(binary)?);
    }
    let built = escargot::CargoBuild::new()
        .manifest_path(concat!(env!("CARGO_MANIFEST_DIR"), "/../../Cargo.toml"))
        .package("bailee")
        .bin("bailee")
        .current_release()
        .run()?;
    Ok(built.path().to_owned())
});

/// A command that runs `bailee` with no arguments yet and no inherited `BAILEE_*` variable.
///
/// The binary is the one that `RIG_BAILEE_BIN` names. Without that, Cargo builds it, once per
/// process, in the profile of the running program.
pub fn bailee_command() -> Result<Command> {
    let binary = BINARY.as_ref().map_err(|error| anyhow!("building bailee: {error:#}"))?;
    let mut command = Command::new(binary);
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"BAILEE_") {
            command.env_remove(name);
        }
    }
    Ok(command)
}

pub(super) fn provision(root: &Path, size: NodeId, settings: &Settings) -> Result<Vec<Node>> {
    let sites = (1..=size).map(|id| Site::reserve(root, id)).collect::<Result<Vec<_>>>()?;
    let peers: Vec<_> = sites.iter().map(|site| format!("{}={}", site.id, site.peer)).collect();
    let peers = peers.join(",");
    sites.into_iter().map(|site| node(site, &peers, settings)).collect()
}

fn node(site: Site, peers: &str, settings: &Settings) -> Result<Node> {
    let mut command = bailee_command()?;
    command
        .env("NO_COLOR", "1")
        .args(["serve", "--node-id", &site.id.to_string()])
        .arg("--data-dir")
        .arg(&site.data_dir)
        .args(["--listen", &site.client.to_string()])
        .args(["--peer-listen", &site.peer.to_string()])
        .args(["--api-listen", &site.api.to_string()])
        .args(["--peers", peers]);
    for (key, value) in settings {
        command.args(["--set", &format!("{key}={value}")]);
    }
    Ok(Node::new(site, command, Readiness::Http("/readyz")))
}
