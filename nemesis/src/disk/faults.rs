//! The faults that a modelled disk has, and what each does to a call.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;

use super::content::{Content, PAGE};
use super::files::TreeFiles;
use super::tree::Tree;
use crate::{Call, FaultyDisk, FileFilter, Impairment, OnEffect, lock};

/// The damage and the impairments that one disk has at present.
#[derive(Default)]
pub(crate) struct Faults {
    damage: Vec<Damage>,
    impairments: Vec<Impaired>,
    skips_delays: bool,
    /// This flag is set, and then replaced, to end the delays that are under way.
    release: Arc<(Mutex<bool>, Condvar)>,
}

/// An impairment, the files that it is limited to, and whom to tell when a call meets it.
struct Impaired {
    how: Impairment,
    only: Option<FileFilter>,
    on_effect: OnEffect,
}

/// A flipped bit or a shortened file, and whom to tell when a process reads it.
struct Damage {
    file: u64,
    path: PathBuf,
    /// The byte that was flipped, and its wrong value. It is `None` for a chop, which is met only
    /// once.
    flip: Option<(u64, u8)>,
    on_effect: OnEffect,
}

/// How long a slow disk keeps back the answer to a call, and the flag that ends that wait early.
pub(crate) struct Delay(Duration, Arc<(Mutex<bool>, Condvar)>);

impl Delay {
    pub(crate) fn time(&self) -> Duration {
        self.0
    }

    pub(crate) fn wait(self) {
        let (is_released, changed) = &*self.1;
        drop(changed.wait_timeout_while(lock(is_released), self.0, |it| !*it));
    }
}

impl Faults {
    pub(crate) fn skip_delays(&mut self, is_on: bool) {
        self.skips_delays = is_on;
        self.end_delays();
    }

    fn end_delays(&mut self) {
        let release = std::mem::take(&mut self.release);
        *lock(&release.0) = true;
        release.1.notify_all();
    }

    /// Whether any read could fail, or find damage.
    pub(crate) fn affect_reads(&self) -> bool {
        let failing = Impairment::Failing(Call::Read);
        !self.damage.is_empty() || self.impairments.iter().any(|it| it.how == failing)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.impairments.iter().any(|it| it.how == Impairment::Full)
    }

    pub(crate) fn delay(&self, call: Call) -> Option<Delay> {
        let (time, on_effect) =
            self.impairments.iter().rev().find_map(|Impaired { how, on_effect, .. }| {
                if let Impairment::Slow(time) = how { Some((*time, on_effect)) } else { None }
            })?;
        (!self.skips_delays).then(|| {
            on_effect(&format!("had a {call} delayed"));
            Delay(time, self.release.clone())
        })
    }

    /// Drops the flips that `content` no longer has.
    pub(crate) fn forget_repaired(&mut self, file: u64, content: &Content) {
        let is_there = |(at, wrong)| content.read(at, 1) == [wrong];
        self.damage.retain(|it| it.file != file || it.flip.is_none_or(is_there));
    }

    pub(crate) fn note_read(&mut self, file: u64, bytes: Range<u64>) {
        self.damage.retain(|Damage { file: damaged, path, flip, on_effect }| {
            match flip.filter(|_| *damaged == file) {
                Some((at, _)) if bytes.contains(&at) => {
                    on_effect(&format!("read the flipped bit, in byte {at} of {}", path.display()));
                }
                None if *damaged == file => {
                    on_effect(&format!("read what was left of {}", path.display()))
                }
                Some(_) | None => {}
            }
            flip.is_some() || *damaged != file
        });
    }
}

impl Tree {
    /// Fails a call on `file` if the disk has this impairment.
    fn meet(&self, how: Impairment, call: Call, file: u64) -> Result<(), Errno> {
        let mut met: Vec<_> = self.faults.impairments.iter().filter(|it| it.how == how).collect();
        if met.is_empty() {
            return Ok(());
        }
        let path = self.paths().into_iter().find(|(_, number)| *number == file).map(|it| it.0);
        met.retain(|it| it.only.as_ref().is_none_or(|only| path.as_deref().is_some_and(&**only)));
        if met.is_empty() {
            return Ok(());
        }
        let (name, errno) =
            if how == Impairment::Full { ("ENOSPC", Errno::ENOSPC) } else { ("EIO", Errno::EIO) };
        let path = path.map_or("a removed file".into(), |path| path.display().to_string());
        met.iter().for_each(|it| (it.on_effect)(&format!("got {name} from a {call} of {path}")));
        Err(errno)
    }

    pub(crate) fn faulty_read(
        &mut self,
        file: u64,
        offset: u64,
        most: u64,
    ) -> Result<Vec<u8>, Errno> {
        self.meet(Impairment::Failing(Call::Read), Call::Read, file)?;
        let bytes = self.with_content(file, |content| content.read(offset, most))?;
        self.faults.note_read(file, offset..offset + bytes.len() as u64);
        Ok(bytes)
    }

    /// Fails unless `file` may be written up to `end`.
    pub(crate) fn admit_write(&mut self, file: u64, end: u64) -> Result<(), Errno> {
        self.meet(Impairment::Failing(Call::Write), Call::Write, file)?;
        let grows = end > self.with_content(file, |content| content.length())?;
        if grows { self.meet(Impairment::Full, Call::Write, file) } else { Ok(()) }
    }

    /// A change of length is a write. It takes no room, since what a file gains by it is a hole.
    pub(crate) fn admit_resize(&mut self, file: u64) -> Result<(), Errno> {
        self.meet(Impairment::Failing(Call::Write), Call::Write, file)
    }

    /// Syncs a file, or fails to. A sync that fails leaves the file clean, so the next one succeeds
    /// and writes nothing.
    pub(crate) fn faulty_sync(&mut self, file: u64) -> Result<(), Errno> {
        if self.with_content(file, |content| content.is_dirty())?
            && let Err(errno) = self.meet(Impairment::Failing(Call::Sync), Call::Sync, file)
        {
            self.with_content(file, Content::fail_sync)?;
            return Err(errno);
        }
        self.with_content(file, Content::sync)
    }

    /// Changes a file's time, which makes the kernel drop the pages that it has cached.
    fn uncache(&mut self, file: u64) {
        self.inode(file).into_iter().for_each(|inode| inode.modified = SystemTime::now());
    }

    fn damage(&mut self, path: &Path, flip: Option<(u64, u8)>, on_effect: OnEffect) {
        if let Some(file) = self.find(path) {
            self.faults.damage.push(Damage { file, path: path.into(), flip, on_effect });
            self.uncache(file);
        }
    }
}

impl FaultyDisk for TreeFiles {
    fn written(&self) -> Vec<PathBuf> {
        let mut tree = lock(&self.0);
        let mut all = tree.paths();
        all.retain(|(_, file)| tree.with_content(*file, |it| !it.data().is_empty()) == Ok(true));
        all.into_iter().map(|(path, _)| path).collect()
    }

    fn byte_at(&self, file: &Path, share: f64) -> Option<u64> {
        let data = self.with(file, |content| content.data())?;
        let size: u64 = data.iter().map(|stretch| stretch.end - stretch.start).sum();
        let nth = ((size as f64 * share) as u64).min(size.checked_sub(1)?);
        data.into_iter().flatten().nth(nth as usize)
    }

    fn flip(&self, file: &Path, byte: u64, bit: u8, on_effect: OnEffect) -> bool {
        let mut tree = lock(&self.0);
        let flipped =
            tree.find(file).and_then(|it| tree.with_content(it, |it| it.flip(byte, bit)).ok()?);
        flipped.map(|wrong| tree.damage(file, Some((byte, wrong)), on_effect)).is_some()
    }

    fn flipped(&self) -> Vec<PathBuf> {
        let tree = lock(&self.0);
        let has_flip =
            |file| tree.faults.damage.iter().any(|it| it.file == file && it.flip.is_some());
        tree.paths().into_iter().filter(|(_, file)| has_flip(*file)).map(|(path, _)| path).collect()
    }

    fn chop(&self, file: &Path, bytes: u64, on_effect: OnEffect) {
        self.with(file, |content| {
            let length = content.length();
            let end = content.data().pop().map_or(0, |last| last.end);
            content.chop(if length - end < PAGE { length } else { end }.saturating_sub(bytes));
        });
        lock(&self.0).damage(file, None, on_effect);
    }

    fn impair(&self, how: Impairment, only: Option<FileFilter>, on_effect: OnEffect) {
        let mut tree = lock(&self.0);
        tree.faults.impairments.push(Impaired { how, only, on_effect });
        if how == Impairment::Failing(Call::Read) {
            tree.paths().into_iter().for_each(|(_, file)| tree.uncache(file));
        }
    }

    fn mend(&self) {
        let faults = &mut lock(&self.0).faults;
        faults.impairments.clear();
        faults.end_delays();
    }
}
