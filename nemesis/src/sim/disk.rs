//! The disks of simulated hosts. Their files are real, and a model of each says what was synced and
//! which calls fail.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use nix::errno::Errno;

use super::SimHosts;
use super::mirror::Mirror;
use super::wire::{Command, DiskCall, DiskCallKind, HostNumber};
use super::world::World;
use crate::disk::files::TreeFiles;
use crate::disk::tree::Tree;
use crate::{
    Call, DiskKind, Disks, FaultyDisk, FileFilter, Files, Host, HostError, Impairment, OnEffect,
    PlainFiles, PowerLoss, folder, lock,
};

/// One host's data folder, with a model that sees each call before it is made.
pub(super) struct MirroredDisk {
    world: Weak<World>,
    host: HostNumber,
    real: PlainFiles,
    model: TreeFiles,
    mirror: Mutex<Mirror>,
    /// Whether the JVM has been asked to tell of reads.
    are_reads_watched: AtomicBool,
}

/// What becomes of a call.
#[derive(Default)]
pub(super) struct DiskAnswer {
    /// The message that the call fails with. It is empty if the call may be made.
    pub(super) error: &'static str,
    pub(super) delay: Duration,
}

impl MirroredDisk {
    fn new(world: &Arc<World>, host: HostNumber, folder: &Path) -> Self {
        MirroredDisk {
            world: Arc::downgrade(world),
            host,
            real: PlainFiles(folder.into()),
            model: TreeFiles(Arc::new(Mutex::new(Tree::new()))),
            mirror: Mutex::new(Mirror::new(folder)),
            are_reads_watched: AtomicBool::new(false),
        }
    }

    fn with_mirror<T>(
        &self,
        action: impl FnOnce(&mut Mirror, &mut Tree) -> io::Result<T>,
    ) -> Result<T, HostError> {
        let done = action(&mut lock(&self.mirror), &mut lock(&self.model.0));
        self.watch_reads_if_needed();
        done.map_err(HostError::on_path("follow the files in", &self.real.0))
    }

    fn command(&self, command: Command<'_>) {
        if let Some(world) = self.world.upgrade() {
            world.command(command);
        }
    }

    fn watch_reads_if_needed(&self) {
        let is_needed = lock(&self.model.0).faults.affect_reads();
        if self.are_reads_watched.swap(is_needed, Ordering::Relaxed) != is_needed {
            self.command(Command::WatchReads(self.host, is_needed));
        }
    }

    /// Ends the run if the machine's own disk has failed, for a caller that cannot return an error.
    fn require(&self, done: Result<(), HostError>) {
        if let (Err(error), Some(world)) = (done, self.world.upgrade()) {
            world.failure.set(Some(error.to_string()));
        }
    }

    /// The model, once it has caught up with the real files.
    fn current_model(&self) -> &TreeFiles {
        self.require(self.with_mirror(Mirror::copy_all));
        &self.model
    }

    /// Changes a real file as a fault has just changed the model.
    fn change_real(&self, file: &Path, change: impl FnOnce(&File) -> io::Result<()>) {
        let path = self.real.0.join(file);
        let changed = File::options().write(true).open(&path).and_then(|file| change(&file));
        self.require(changed.map_err(HostError::on_path("damage", &path)));
        self.watch_reads_if_needed();
    }

    pub(super) fn answer(&self, call: &DiskCall) -> Result<DiskAnswer, HostError> {
        self.with_mirror(|mirror, tree| {
            let Some(file) = mirror.find(tree, Path::new(&call.path))? else {
                return Ok(DiskAnswer::default());
            };
            let number = file.number;
            if tree.entries(number).is_ok() {
                if call.kind == DiskCallKind::Sync {
                    mirror.copy_names(tree)?;
                    tree.sync_names(number)?;
                }
                return Ok(DiskAnswer::default());
            }
            if let Some(delay) = delay_of(call, tree) {
                return Ok(DiskAnswer { delay, ..DiskAnswer::default() });
            }
            file.copy_changes(tree)?;
            file.is_mapped |= call.kind == DiskCallKind::Map;
            if matches!(call.kind, DiskCallKind::Write | DiskCallKind::Resize) {
                file.changed_from = call.offset;
            }
            let error = match admit(call, number, tree) {
                Ok(()) => "",
                Err(Errno::ENOSPC) => "No space left on device",
                Err(_) => "Input/output error",
            };
            Ok(DiskAnswer { error, ..DiskAnswer::default() })
        })
    }
}

/// How long a slow disk keeps a call waiting.
fn delay_of(call: &DiskCall, tree: &Tree) -> Option<Duration> {
    let kind = match call.kind {
        DiskCallKind::Write if call.may_wait => Call::Write,
        DiskCallKind::Sync if call.may_wait => Call::Sync,
        _ => return None,
    };
    Some(tree.faults.delay(kind)?.time())
}

/// Shows the model a call to the file with this number, and fails it if a fault does.
fn admit(call: &DiskCall, file: u64, tree: &mut Tree) -> Result<(), Errno> {
    match call.kind {
        DiskCallKind::Read | DiskCallKind::Map => {
            tree.faulty_read(file, call.offset, call.length).map(drop)
        }
        DiskCallKind::Write => tree.admit_write(file, call.offset + call.length),
        DiskCallKind::Sync => tree.faulty_sync(file),
        DiskCallKind::Resize => tree.admit_resize(file),
    }
}

impl Files for MirroredDisk {
    fn length(&self, file: &Path) -> Option<u64> {
        self.real.length(file)
    }

    fn read(&self, file: &Path, offset: u64, most: u64) -> Option<Vec<u8>> {
        self.real.read(file, offset, most)
    }

    fn list(&self, folder: &Path) -> Vec<OsString> {
        self.real.list(folder)
    }

    fn put(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        self.real.put(file, content)?;
        self.current_model().with(file, |content| content.sync());
        let mut tree = lock(&self.model.0);
        for folder in file.ancestors().skip(1) {
            tree.find(folder).map_or(Ok(()), |number| tree.sync_names(number))?;
        }
        Ok(())
    }

    fn settle(&self) {
        self.current_model().settle();
    }
}

impl FaultyDisk for MirroredDisk {
    fn written(&self) -> Vec<PathBuf> {
        self.current_model().written()
    }

    fn byte_at(&self, file: &Path, share: f64) -> Option<u64> {
        self.current_model().byte_at(file, share)
    }

    fn flip(&self, file: &Path, byte: u64, bit: u8, on_effect: OnEffect) -> bool {
        let is_flipped = self.current_model().flip(file, byte, bit, on_effect);
        if let Some(wrong) = self.model.read(file, byte, 1).filter(|_| is_flipped) {
            self.change_real(file, |real| real.write_all_at(&wrong, byte));
        }
        is_flipped
    }

    fn flipped(&self) -> Vec<PathBuf> {
        self.current_model().flipped()
    }

    fn chop(&self, file: &Path, bytes: u64, on_effect: OnEffect) {
        self.current_model().chop(file, bytes, on_effect);
        if let Some(length) = self.model.length(file) {
            self.change_real(file, |real| real.set_len(length));
        }
    }

    fn impair(&self, how: Impairment, only: Option<FileFilter>, on_effect: OnEffect) {
        self.current_model().impair(how, only, on_effect);
        self.watch_reads_if_needed();
    }

    fn mend(&self) {
        self.model.mend();
        self.command(Command::MendDisk(self.host));
    }
}

impl SimHosts {
    fn mirrored(&self, host: &Host) -> Option<Arc<MirroredDisk>> {
        self.world.disk(self.world.number_of(host).ok()?)
    }
}

#[async_trait]
impl Disks for SimHosts {
    fn files(&self, host: &Host, data: &Path) -> Result<Arc<dyn Files>, HostError> {
        if self.disk_kind == DiskKind::Plain {
            return folder::open(data);
        }
        folder::make(data)?;
        let number = self.world.number_of(host)?;
        let new = || Arc::new(MirroredDisk::new(&self.world, number, data));
        Ok(lock(&self.world.disks).entry(number).or_insert_with(new).clone())
    }

    fn faulty(&self, host: &Host) -> Option<Arc<dyn FaultyDisk>> {
        Some(self.mirrored(host).filter(|_| self.disk_kind == DiskKind::Faulty)?)
    }

    async fn power_off(
        &self,
        host: &Host,
        synced: &[(PathBuf, u64)],
        how: PowerLoss,
    ) -> Result<u64, HostError> {
        self.ensure_down(host, "cut the power of")?;
        match (self.mirrored(host), &self.slot(host)?.get().data) {
            (Some(disk), _) => disk.with_mirror(|mirror, tree| mirror.power_off(tree, how)),
            (None, Some(data)) => folder::power_off(host, data, synced, how),
            (None, None) => Ok(0),
        }
    }

    async fn wipe(&self, host: &Host) -> Result<(), HostError> {
        self.ensure_down(host, "wipe")?;
        match (self.mirrored(host), &self.slot(host)?.get().data) {
            (Some(disk), _) => disk.with_mirror(Mirror::wipe),
            (None, Some(data)) => folder::wipe(data).map_err(HostError::on_path("empty", data)),
            (None, None) => Ok(()),
        }
    }
}
