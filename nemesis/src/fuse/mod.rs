//! A FUSE file system that serves a [modelled disk](crate::disk), which can lose power and fail.
//!
//! floodmark itself must keep out of the mount. Were it killed while one of its threads waited for an
//! answer from another, the first would wait for ever.

mod server;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fuser::{BackgroundSession, Config, MountOption};

use crate::disk::files;
use crate::disk::tree::{self, Tree};
use crate::{DiskKind, FaultyDisk, Files, HostError, PowerLoss, lock};

/// A FUSE disk that is mounted over a host's data folder. When it is dropped, it leaves what it
/// held in that folder.
pub(crate) struct Disk {
    tree: Arc<Mutex<Tree>>,
    session: Option<BackgroundSession>,
    folder: PathBuf,
}

impl Disk {
    /// Mounts an empty disk, which needs the right to mount and to open `/dev/fuse`.
    pub(crate) fn mount(folder: &Path, kind: DiskKind) -> Result<Disk, HostError> {
        let tree = Arc::new(Mutex::new(Tree::new()));
        let mut config = Config::default();
        config.mount_options = vec![MountOption::FSName("floodmark".into()), MountOption::NoAtime];
        let session = std::fs::create_dir_all(folder)
            .and_then(|()| fuser::spawn_mount(server::Server(tree.clone(), kind), folder, &config));
        let session = session.map_err(HostError::on_path("mount a FUSE file system on", folder))?;
        Ok(Disk { tree, session: Some(session), folder: folder.into() })
    }

    pub(crate) fn files(&self) -> Arc<dyn Files> {
        Arc::new(files::TreeFiles(self.tree.clone()))
    }

    pub(crate) fn faulty(&self) -> Arc<dyn FaultyDisk> {
        Arc::new(files::TreeFiles(self.tree.clone()))
    }

    /// Turns the delays of a slow disk off or on again. A process cannot die while it waits for an
    /// answer.
    pub(crate) fn skip_delays(&self, is_on: bool) {
        lock(&self.tree).faults.skip_delays(is_on);
    }

    /// Drops what was not synced, and returns about how many bytes were lost. No process may have a
    /// file open.
    pub(crate) fn power_off(&self, how: PowerLoss) -> u64 {
        lock(&self.tree).power_off(how)
    }

    /// Removes every file. No process may have one open.
    pub(crate) fn wipe(&self) {
        lock(&self.tree).wipe();
    }

    /// Unmounts, and writes the files into the folder beneath.
    fn eject(&mut self) -> Result<(), HostError> {
        let Some(session) = self.session.take() else { return Ok(()) };
        let written = session
            .umount_and_join()
            .and_then(|()| lock(&self.tree).export(tree::ROOT, &self.folder));
        written.map_err(HostError::on_path("write out the disk that was on", &self.folder))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Nobody is left to tell, and the run's verdict does not rest on these files.
        let _ = self.eject();
    }
}
