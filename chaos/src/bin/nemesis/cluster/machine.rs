//! A node's disk and clock, as `chaos/preload` presents them. That library describes the files.

use std::fmt::Debug;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use rand::prelude::*;

use super::damage;

/// What a disk writes whole or not at all.
const SECTOR: u64 = 512;

#[derive(Clone, Copy, Debug)]
pub enum Disk {
    Sound,
    Full,
    Failing,
    Stalled,
}

pub struct Machine {
    data: PathBuf,
    control: PathBuf,
    preload: PathBuf,
}

impl Machine {
    pub fn new(data: &Path, preload: &Path) -> Result<Self> {
        fs::create_dir_all(data)?;
        // The library compares it with paths that the kernel has resolved.
        let data = data.canonicalize()?;
        let control = data.with_extension("control");
        fs::create_dir_all(control.join("undo"))?;
        Ok(Self { data, control, preload: preload.to_owned() })
    }

    /// The variables that put a process on this machine.
    pub fn environment(&self) -> [(&str, &Path); 3] {
        [("LD_PRELOAD", &self.preload), ("CHAOS_DATA", &self.data), ("CHAOS_CONTROL", &self.control)]
    }

    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    pub fn set_disk(&self, disk: Disk) -> Result<()> {
        self.set("disk", disk)
    }

    pub fn set_clock(&self, ahead_seconds: i64) -> Result<()> {
        self.set("clock", ahead_seconds)
    }

    /// Renames, so that the node never reads half a value.
    fn set(&self, name: &str, value: impl Debug) -> Result<()> {
        fs::write(self.control.join("next"), format!("{value:?}"))?;
        Ok(fs::rename(self.control.join("next"), self.control.join(name))?)
    }

    /// A loss of power, for a stopped node. Most files lose every write since their last sync. The others
    /// keep the first few, and part of the next.
    pub fn drop_unsynced(&self, rng: &mut StdRng) -> Result<()> {
        for path in damage::files(&self.data) {
            let file = File::options().write(true).open(path)?;
            let log = fs::read(self.undo_log(&file)?).unwrap_or_default();
            let writes = Unsynced::parse(&log);
            let torn =
                (!writes.is_empty() && rng.random_bool(0.3)).then(|| rng.random_range(0..writes.len()));
            for (place, write) in writes.iter().enumerate().skip(torn.unwrap_or(0)).rev() {
                let reached = if torn == Some(place) { rng.random_range(0..=write.length) } else { 0 };
                write.undo_from(&file, write.offset.max((write.offset + reached) / SECTOR * SECTOR))?;
            }
        }
        damage::empty(&self.control.join("undo"))
    }

    fn undo_log(&self, file: &File) -> Result<PathBuf> {
        let found = file.metadata()?;
        let birth = found.created().ok().and_then(|birth| birth.duration_since(UNIX_EPOCH).ok());
        Ok(self.control.join(format!("undo/{}-{}", found.ino(), birth.unwrap_or_default().as_nanos())))
    }
}

struct Unsynced<'a> {
    file_length: u64,
    offset: u64,
    length: u64,
    replaced: &'a [u8],
}

impl<'a> Unsynced<'a> {
    /// A kill may have cut the last record short, and then its write never happened.
    fn parse(mut log: &'a [u8]) -> Vec<Self> {
        let next = || {
            let mut number = || Some(u64::from_le_bytes(log.split_off(..8)?.try_into().ok()?));
            let (file_length, offset, length, replaced) = (number()?, number()?, number()?, number()?);
            Some(Self { file_length, offset, length, replaced: log.split_off(..replaced as usize)? })
        };
        std::iter::from_fn(next).collect()
    }

    fn undo_from(&self, file: &File, from: u64) -> Result<()> {
        file.write_all_at(self.replaced.get((from - self.offset) as usize..).unwrap_or_default(), from)?;
        Ok(file.set_len(file.metadata()?.len().min(self.file_length.max(from)))?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use std::process::Command;

    use super::*;

    /// Runs a script in the data folder of a machine that `prepare` has set up.
    fn shell(
        data: &Path,
        script: &str,
        prepare: impl Fn(&Machine) -> Result<()>,
    ) -> Result<(Machine, String)> {
        let (mut command, preload) = (Command::new("sh"), data.with_file_name("preload.so"));
        if !preload.exists() {
            bailee_chaos::preload::build(data.parent().unwrap())?;
        }
        let machine = Machine::new(data, &preload)?;
        command.envs(machine.environment());
        prepare(&machine)?;
        let output = bailee_rig::run(command.current_dir(data).env("LC_ALL", "C").args(["-c", script]))?;
        Ok((machine, output))
    }

    #[test]
    fn a_loss_of_power_keeps_what_was_synced_and_at_most_a_prefix_of_the_rest() -> Result<()> {
        let script = "printf synced | dd of=file conv=fsync; printf XX | dd of=file conv=notrunc
            printf tail | dd of=file conv=notrunc oflag=append";
        let (root, mut survivors) = (tempfile::tempdir()?, BTreeSet::new());
        for seed in 0..30 {
            let data = root.path().join(seed.to_string());
            let (machine, _) = shell(&data, script, |_| Ok(()))?;
            assert_eq!(fs::read_to_string(data.join("file"))?, "XXncedtail");
            machine.drop_unsynced(&mut StdRng::seed_from_u64(seed))?;
            survivors.insert(fs::read_to_string(data.join("file"))?);
        }
        assert_eq!(survivors, ["synced", "XXnced"].map(String::from).into());
        Ok(())
    }

    #[test]
    fn the_disk_fails_and_the_clock_jumps_on_demand() -> Result<()> {
        let root = tempfile::tempdir()?;
        let data = root.path().join("data");
        let write = |disk| shell(&data, "echo | dd of=file conv=fsync", |it| it.set_disk(disk)).map(drop);
        assert!(write(Disk::Full).unwrap_err().to_string().contains("No space left"));
        assert!(write(Disk::Failing).unwrap_err().to_string().contains("Input/output error"));
        write(Disk::Sound)?;
        let (_, seconds) = shell(&data, "date +%s", |machine| machine.set_clock(1_000_000))?;
        assert!(seconds.trim().parse::<u64>()? > UNIX_EPOCH.elapsed()?.as_secs() + 900_000);
        Ok(())
    }
}
