//! The temporary folder in which `floodmark setup` prepares a release, inside the cache.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use floodmark_system::retry;
use nix::fcntl::{Flock, FlockArg};

/// How long one `setup` waits for another.
const LOCK_LIMIT: Duration = Duration::from_secs(40 * 60);

/// A locked working folder in the cache, which only one `setup` has at a time. It is removed when
/// it is dropped, or else by the next `setup`.
pub struct Draft {
    folder: PathBuf,
    _lock: Flock<File>,
}

impl Draft {
    pub async fn new() -> Result<Draft> {
        let cache = std::path::absolute(super::releases_folder()?)?;
        let cannot_write = || format!("cannot write to {}", cache.display());
        fs::create_dir_all(&cache).with_context(cannot_write)?;
        let lock = retry(LOCK_LIMIT, async || {
            let locked = Flock::lock(File::open(&cache)?, FlockArg::LockExclusiveNonblock);
            locked.map_err(|_| anyhow!("another `floodmark setup` is using {}", cache.display()))
        });
        let lock = lock.await?;
        // No release's name begins with a dot, and with the lock held no draft is in use.
        for entry in fs::read_dir(&cache)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with('.') && entry.path().is_dir() {
                fs::remove_dir_all(entry.path()).with_context(cannot_write)?;
            }
        }
        Ok(Draft { folder: cache.join(".draft"), _lock: lock })
    }

    /// Makes a folder in the draft. A cache that needs nothing is never written to.
    pub(super) fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder).with_context(cannot_make(&folder))?;
        Ok(folder)
    }
}

pub(super) fn cannot_make(path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot make {}", path.display())
}

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}
