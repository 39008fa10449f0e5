//! The folder outside the checkout that keeps downloads and builds between runs.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Creates and returns `${XDG_CACHE_HOME:-~/.cache}/bailee/<name>`.
pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|base| !base.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    let folder = base.join("bailee").join(name);
    fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
    Ok(folder)
}

/// Returns the folder that `install` fills, running it only if no process has yet completed it
/// for these `inputs`. Concurrent callers wait for the first.
pub(crate) fn install_once(
    kind: &str,
    inputs: impl Hash,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    // The hash may change between Rust releases, which costs only a reinstall.
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let entry = folder(kind)?.join(format!("{:016x}", hasher.finish()));
    fill_once(&entry, install).with_context(|| format!("installing into {}", entry.display()))?;
    Ok(entry)
}

fn fill_once(entry: &Path, install: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let lock = File::create(entry.with_extension("lock"))?;
    lock.lock()?;
    // A marker rather than a rename, because a Python venv cannot be moved.
    let marker = entry.join(".complete");
    if !marker.exists() {
        if entry.exists() {
            fs::remove_dir_all(entry)?;
        }
        fs::create_dir(entry)?;
        install(entry)?;
        File::create(marker)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;

    #[test]
    fn concurrent_callers_share_one_install() {
        let cache = tempfile::tempdir().unwrap();
        let entry = cache.path().join("entry");
        let installs = AtomicUsize::new(0);
        let install = |folder: &Path| {
            installs.fetch_add(1, Ordering::SeqCst);
            thread::sleep(Duration::from_millis(50));
            Ok(fs::write(folder.join("tool"), "")?)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    fill_once(&entry, install).unwrap();
                    assert!(entry.join("tool").exists());
                });
            }
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn a_failed_install_is_redone_from_nothing() {
        let cache = tempfile::tempdir().unwrap();
        let entry = cache.path().join("entry");
        fill_once(&entry, |folder| {
            fs::write(folder.join("half"), "")?;
            bail!("download failed")
        })
        .unwrap_err();
        fill_once(&entry, |folder| Ok(fs::write(folder.join("whole"), "")?)).unwrap();
        assert!(entry.join("whole").exists());
        assert!(!entry.join("half").exists());
    }
}
