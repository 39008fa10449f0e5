//! Programs from conda-forge, for those that distributions ship too old.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cache, run};

/// Installs `NAME=VERSION` with all that it needs, and returns the prefix.
pub(crate) fn install(package: &str) -> Result<PathBuf> {
    let folder = cache::install_once("conda", package, |folder| {
        ensure!(
            run(Command::new("micromamba").arg("--version")).is_ok(),
            "{package} comes from conda-forge: put `micromamba` on the PATH, or leave this system out"
        );
        run(Command::new("micromamba")
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", package])
            .arg("--root-prefix")
            .arg(cache::folder("micromamba")?)
            .arg("--prefix")
            .arg(folder.join("prefix")))?;
        Ok(())
    })?;
    Ok(folder.join("prefix"))
}
