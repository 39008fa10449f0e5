//! Go programs, whose `go.mod` names the client they use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, run};

/// Builds the main package in `folder`, a module's root, and returns the program's path.
pub fn build(folder: impl AsRef<Path>) -> Result<PathBuf> {
    let folder = folder.as_ref();
    let go = || {
        let mut go = Command::new("go");
        go.current_dir(folder);
        go
    };
    // Go's build id covers the sources, every dependency and the compiler.
    let build_id = run(go().args(["list", "-buildvcs=false", "-export", "-f={{.BuildID}}"]))?;
    let name = fs::canonicalize(folder)?;
    let name = name.file_name().context("a module needs a named folder")?;
    let built = cache::install_once("go", (name, build_id), |built| {
        run(go().args(["build", "-buildvcs=false", "-o"]).arg(built.join(name)))?;
        Ok(())
    })?;
    Ok(built.join(name))
}

/// Builds the programs of `MODULE@VERSION`, and returns their folder.
pub(crate) fn install(module: &str) -> Result<PathBuf> {
    cache::install_once("go", module, |folder| {
        run(Command::new("go").current_dir(folder).env("GOBIN", folder).args(["install", module]))?;
        Ok(())
    })
}
