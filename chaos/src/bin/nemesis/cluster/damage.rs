//! Harm to a stopped node's data folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::prelude::*;
use walkdir::WalkDir;

/// The files that have any bytes, in a fixed order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let filled = entries.filter(|entry| entry.metadata().is_ok_and(|it| it.is_file() && it.len() > 0));
    filled.map(walkdir::DirEntry::into_path).collect()
}

/// One bit in each of a few files, since many files are never read again.
pub fn flip_bits(folder: &Path, rng: &mut StdRng) -> Result<()> {
    let count = rng.random_range(1..=5);
    for file in files(folder).choose_multiple(rng, count) {
        let mut bytes = fs::read(file)?;
        *bytes.choose_mut(rng).expect("the file has bytes") ^= 1 << rng.random_range(0..8);
        fs::write(file, bytes)?;
    }
    Ok(())
}

pub fn truncate(folder: &Path, rng: &mut StdRng) -> Result<()> {
    if let Some(path) = files(folder).choose(rng) {
        let file = File::options().write(true).open(path)?;
        file.set_len(rng.random_range(0..file.metadata()?.len()))?;
    }
    Ok(())
}

pub fn empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
