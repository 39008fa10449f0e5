//! Builds `chaos/preload`, the library that changes a server's disk, clock and connections.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/preload/src/lib.rs");

/// Compiles the library into `folder`, and returns its path.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let library = folder.join("preload.so");
    let flags = ["--edition=2024", "--crate-type=cdylib", "-O", SOURCE, "-o"];
    bailee_rig::run(Command::new("rustc").args(flags).arg(&library))?;
    Ok(library)
}
