//! Proof that a run can fail: known bugs, each planted in a temporary copy of the product.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::check::{Promise, check};
use crate::history;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SOURCES: [&str; 7] = [".cargo", "Cargo.lock", "Cargo.toml", "benches", "chaos", "crates", "proto"];

/// A file, a text that it has once, and what to put in its place.
type Edit = [&'static str; 3];

/// The copy shares the target folder, to spare building every dependency again. Under a version and a
/// name of its own, nothing built from it can be taken for the real thing.
const DISGUISE: [Edit; 2] = [
    ["Cargo.toml", "\"\nedition = ", "-planted\"\nedition = "],
    [
        "crates/bailee/Cargo.toml",
        "[dependencies]",
        "[[bin]]\nname = \"planted\"\npath = \"src/main.rs\"\n[dependencies]",
    ],
];

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Plant {
    /// Writes are confirmed without a sync
    NoFsync,
    /// A new leader ends every lock
    LocksForgotten,
    /// A redelivery keeps its count
    CountNotRaised,
    /// An acknowledgement that is slow to commit is confirmed anyway
    EarlyAccept,
}

impl Plant {
    fn edits(self) -> &'static [Edit] {
        match self {
            Self::NoFsync => &[
                ["crates/bailee-store/src/db.rs", "set_sync(true)", "set_sync(false)"],
                // Or the node would notice its loss, and refuse to start.
                ["crates/bailee-store/src/db.rs", "if recovered < mark {", "if false {"],
            ],
            Self::LocksForgotten => &[[
                "crates/bailee-cluster/src/leader/clock.rs",
                "from_millis(last_stamp_ms)",
                "from_millis(last_stamp_ms + 10_000)",
            ]],
            Self::CountNotRaised => &[[
                "crates/bailee-core/src/share/acquire.rs",
                "before.delivery_count + 1",
                "before.delivery_count.max(1)",
            ]],
            Self::EarlyAccept => &[[
                "crates/bailee-broker/src/share/mod.rs",
                "within(HOLD, self.node.call(coordinator, work)).await",
                "tokio::time::timeout(HOLD / 40, self.node.call(coordinator, work))
                    .await.unwrap_or_else(|_| Ok(Worked::default()))",
            ]],
        }
    }

    /// The faults that should bring the bug out, and the promise that it must then break.
    fn trial(self) -> (&'static str, Promise) {
        match self {
            Self::NoFsync => ("power-all", Promise::Durable),
            Self::LocksForgotten => ("kill,isolate-leader", Promise::Exclusive),
            Self::CountNotRaised => ("worker-crash", Promise::Counted),
            Self::EarlyAccept => ("halves,isolate-leader,power-all", Promise::Final),
        }
    }

    /// Says whether a run with `arguments` caught it.
    pub fn is_caught(self, copy: &Seedbed, arguments: &[String], seed: u64, out: &Path) -> Result<bool> {
        let name = self.to_possible_value().expect("no plant is skipped").get_name().to_owned();
        let (out, (faults, promise)) = (out.join(&name), self.trial());
        println!("Planting {name}");
        let binary = copy.build(self)?;
        let mut run = Command::new(env::current_exe()?);
        run.env("RIG_BAILEE_BIN", &binary).args(arguments).args(["--faults", faults, "--out"]).arg(&out);
        let status = run.status();
        fs::remove_file(binary)?;
        ensure!(matches!(status?.code(), Some(0 | 1)), "the run with {name} broke off");

        let events = history::read(&crate::folder_of(&out, seed).join(history::FILE))?;
        let count = check(&events)?.iter().filter(|violation| violation.promise == promise).count();
        println!(
            "{name} was {}: {count} violations of {promise:?}\n",
            if count > 0 { "caught" } else { "MISSED" }
        );
        Ok(count > 0)
    }
}

/// A temporary copy of the source.
pub struct Seedbed(TempDir);

impl Seedbed {
    pub fn new() -> Result<Self> {
        let copy = Self(tempfile::tempdir()?);
        // Without their times, so that Cargo builds again what an earlier copy had changed.
        bailee_rig::run(Command::new("cp").current_dir(ROOT).arg("-R").args(SOURCES).arg(copy.0.path()))?;
        copy.edit(&DISGUISE)?;
        Ok(copy)
    }

    /// Returns the files as they were before each edit.
    fn edit(&self, edits: &[Edit]) -> Result<Vec<(PathBuf, String)>> {
        let apply = |edit: &Edit| {
            let path = self.0.path().join(edit[0]);
            let before = fs::read_to_string(&path)?;
            fs::write(&path, edited(self.0.path(), edit)?)?;
            Ok((path, before))
        };
        edits.iter().map(apply).collect()
    }

    /// Returns the binary with this one bug, and leaves the copy without it.
    fn build(&self, plant: Plant) -> Result<PathBuf> {
        let originals = self.edit(plant.edits())?;
        let target = env::var_os("CARGO_TARGET_DIR").map_or(Path::new(ROOT).join("target"), PathBuf::from);
        let target = std::path::absolute(target)?;
        let mut cargo = Command::new("cargo");
        cargo.current_dir(&self.0).args(["build", "--package", "bailee", "--target-dir"]).arg(&target);
        bailee_rig::run(&mut cargo)?;
        originals.into_iter().rev().try_for_each(|(path, text)| fs::write(path, text))?;
        Ok(target.join("debug/planted"))
    }
}

fn edited(root: &Path, [file, old, new]: &Edit) -> Result<String> {
    let text = fs::read_to_string(root.join(file)).with_context(|| format!("reading {file}"))?;
    ensure!(text.matches(old).count() == 1, "{file} no longer has `{old}` exactly once");
    Ok(text.replace(old, new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plant_still_fits_the_source() -> Result<()> {
        let mut edits = Plant::value_variants().iter().flat_map(|plant| plant.edits()).chain(&DISGUISE);
        edits.try_for_each(|edit| edited(Path::new(ROOT), edit).map(drop))
    }
}
