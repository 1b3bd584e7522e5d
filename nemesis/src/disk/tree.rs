//! The files and directories of a modelled disk, in memory.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use nix::errno::Errno;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::content::{Content, PAGE};
use super::faults::Faults;
use crate::PowerLoss;

pub(crate) const ROOT: u64 = 1;
/// The disk's size, in pages: 2 GiB. Each file and directory takes at least one.
pub(crate) const CAPACITY: u64 = (2 << 30) / PAGE;

/// A directory's entries: the inode number of each name.
pub(crate) type Entries = BTreeMap<OsString, u64>;

/// What an inode holds, by its type.
pub(crate) enum Body {
    File(Content),
    Directory(Entries),
    Link(PathBuf),
}

/// One file, directory or symbolic link of the disk.
pub(crate) struct Inode {
    pub(crate) body: Body,
    pub(crate) mode: u16,
    pub(crate) modified: SystemTime,
    /// How many directory entries name the inode.
    pub(crate) names: u32,
    /// How many references the kernel, or a mirror, has to the inode. A file that is unlinked lives
    /// on while there are any.
    lookups: u64,
    /// A directory's entries, as of its last sync.
    pub(crate) synced: Entries,
    /// How many synced directory entries name the inode. It lives on for those too.
    pub(crate) synced_names: u32,
}

impl Inode {
    fn new(body: Body, mode: u32) -> Inode {
        Inode {
            body,
            mode: mode as u16 & 0o7777,
            modified: SystemTime::now(),
            names: 0,
            lookups: 0,
            synced: Entries::new(),
            synced_names: 0,
        }
    }

    /// Takes away one of its synced names.
    pub(crate) fn unlist(&mut self) {
        self.synced_names -= 1;
    }

    pub(crate) fn page_count(&self) -> u64 {
        1 + if let Body::File(content) = &self.body { content.page_count() } else { 0 }
    }
}

/// The whole state of one modelled disk: its inodes, its faults and how full it is.
pub(crate) struct Tree {
    pub(crate) inodes: HashMap<u64, Inode>,
    pub(crate) faults: Faults,
    /// The last inode number. Numbers are never used twice, so nothing that the kernel remembers
    /// can point at another file.
    last: u64,
    pub(crate) used: u64,
}

impl Tree {
    pub(crate) fn new() -> Tree {
        let root = Inode { names: 1, ..Inode::new(Body::Directory(BTreeMap::new()), 0o755) };
        Tree {
            inodes: HashMap::from([(ROOT, root)]),
            faults: Faults::default(),
            last: ROOT,
            used: 1,
        }
    }

    pub(crate) fn free_pages(&self) -> u64 {
        CAPACITY.saturating_sub(self.used)
    }

    pub(crate) fn find(&mut self, path: &Path) -> Option<u64> {
        path.iter().try_fold(ROOT, |at, name| self.entries(at).ok()?.get(name).copied())
    }

    /// Every path, in order, with its inode.
    pub(crate) fn paths(&self) -> Vec<(PathBuf, u64)> {
        let mut all = vec![(PathBuf::new(), ROOT)];
        let mut next = 0;
        while let Some((path, number)) = all.get(next).cloned() {
            if let Some(Body::Directory(entries)) = self.inodes.get(&number).map(|it| &it.body) {
                all.extend(entries.iter().map(|(name, number)| (path.join(name), *number)));
            }
            next += 1;
        }
        all.sort();
        all
    }

    pub(crate) fn inode(&mut self, number: u64) -> Result<&mut Inode, Errno> {
        self.inodes.get_mut(&number).ok_or(Errno::ENOENT)
    }

    pub(crate) fn entries(&mut self, directory: u64) -> Result<&mut Entries, Errno> {
        match &mut self.inode(directory)?.body {
            Body::Directory(entries) => Ok(entries),
            _ => Err(Errno::ENOTDIR),
        }
    }

    /// Does something with a file's content, and keeps count of the memory that it takes.
    pub(crate) fn with_content<T>(
        &mut self,
        file: u64,
        action: impl FnOnce(&mut Content) -> T,
    ) -> Result<T, Errno> {
        let inode = self.inodes.get_mut(&file).ok_or(Errno::ENOENT)?;
        let Body::File(content) = &mut inode.body else { return Err(Errno::EINVAL) };
        let before = content.page_count();
        let result = action(content);
        let after = content.page_count();
        self.faults.forget_repaired(file, content);
        self.used = self.used + after - before;
        Ok(result)
    }

    pub(crate) fn write(&mut self, file: u64, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        if self.free_pages() <= bytes.len() as u64 / PAGE {
            return Err(Errno::ENOSPC);
        }
        self.inode(file)?.modified = SystemTime::now();
        self.with_content(file, |content| content.write(offset, bytes))
    }

    /// Finds a name for the kernel, which then holds a reference to it.
    pub(crate) fn look_up(&mut self, directory: u64, name: &OsStr) -> Result<u64, Errno> {
        let number = *self.entries(directory)?.get(name).ok_or(Errno::ENOENT)?;
        self.hold(number).map(|()| number)
    }

    /// Keeps an inode, whatever becomes of its names, until it is forgotten.
    pub(crate) fn hold(&mut self, number: u64) -> Result<(), Errno> {
        self.inode(number).map(|inode| inode.lookups += 1)
    }

    /// Adds an inode that is held, and has no name yet. Returns its number.
    pub(crate) fn add_unnamed(&mut self, body: Body) -> u64 {
        self.last += 1;
        self.used += 1;
        self.inodes.insert(self.last, Inode { lookups: 1, ..Inode::new(body, 0o755) });
        self.last
    }

    /// Replaces all the entries of a directory.
    pub(crate) fn set_entries(&mut self, directory: u64, entries: Entries) -> Result<(), Errno> {
        for &number in entries.values() {
            self.inode(number)?.names += 1;
        }
        for number in std::mem::replace(self.entries(directory)?, entries).into_values() {
            self.release(number, |inode| inode.names -= 1);
        }
        Ok(())
    }

    pub(crate) fn forget(&mut self, number: u64, lookups: u64) {
        self.release(number, |inode| inode.lookups = inode.lookups.saturating_sub(lookups));
    }

    pub(crate) fn create(
        &mut self,
        directory: u64,
        name: &OsStr,
        body: Body,
        mode: u32,
    ) -> Result<u64, Errno> {
        if self.free_pages() == 0 {
            return Err(Errno::ENOSPC);
        }
        self.last += 1;
        self.used += 1;
        self.inodes.insert(self.last, Inode::new(body, mode));
        self.link(self.last, directory, name).inspect_err(|_| self.forget(self.last, 0))
    }

    pub(crate) fn link(&mut self, number: u64, directory: u64, name: &OsStr) -> Result<u64, Errno> {
        if self.entries(directory)?.contains_key(name) {
            return Err(Errno::EEXIST);
        }
        self.inode(number)?.names += 1;
        self.entries(directory)?.insert(name.into(), number);
        self.look_up(directory, name)
    }

    /// Removes a file, or a directory that is empty. The kernel has checked which was meant.
    pub(crate) fn remove(&mut self, directory: u64, name: &OsStr) -> Result<(), Errno> {
        let number = *self.entries(directory)?.get(name).ok_or(Errno::ENOENT)?;
        if self.entries(number).is_ok_and(|entries| !entries.is_empty()) {
            return Err(Errno::ENOTEMPTY);
        }
        self.entries(directory)?.remove(name);
        self.release(number, |inode| inode.names -= 1);
        Ok(())
    }

    pub(crate) fn rename(&mut self, from: (u64, &OsStr), to: (u64, &OsStr)) -> Result<(), Errno> {
        let number = *self.entries(from.0)?.get(from.1).ok_or(Errno::ENOENT)?;
        match self.entries(to.0)?.get(to.1) {
            Some(&same) if same == number => return Ok(()),
            Some(_) => self.remove(to.0, to.1)?,
            None => {}
        }
        self.entries(from.0)?.remove(from.1);
        self.entries(to.0)?.insert(to.1.into(), number);
        Ok(())
    }

    pub(crate) fn release(&mut self, number: u64, let_go: impl FnOnce(&mut Inode)) {
        let Some(inode) = self.inodes.get_mut(&number) else { return };
        let_go(inode);
        if inode.names == 0 && inode.lookups == 0 && inode.synced_names == 0 {
            self.used -= inode.page_count();
            for inner in
                self.inodes.remove(&number).into_iter().flat_map(|it| it.synced.into_values())
            {
                self.release(inner, Inode::unlist);
            }
        }
    }

    pub(crate) fn wipe(&mut self) {
        *self = Tree { last: self.last, faults: std::mem::take(&mut self.faults), ..Tree::new() };
    }

    pub(crate) fn power_off(&mut self, how: PowerLoss) -> u64 {
        let unnamed = if how == PowerLoss::Names { self.lose_names() } else { 0 };
        self.sync_all_names();
        let lost = match how {
            PowerLoss::Tail(tear) => self.each_file(|content| content.power_off(tear)),
            PowerLoss::Names => self.each_file(|content| content.power_off(0)),
            PowerLoss::Reordered(seed) => {
                let mut random = ChaCha8Rng::seed_from_u64(seed);
                self.each_file(|content| content.lose_pages(|| random.random()))
            }
        };
        unnamed + lost.into_iter().sum::<u64>()
    }

    /// Does something with every file that has a name.
    pub(crate) fn each_file<T>(&mut self, mut action: impl FnMut(&mut Content) -> T) -> Vec<T> {
        let all = self.paths().into_iter();
        all.filter_map(|(_, file)| self.with_content(file, &mut action).ok()).collect()
    }

    /// Writes out a directory's files, with their holes. Links are left out, as they may point anywhere.
    pub(crate) fn export(&self, directory: u64, to: &Path) -> io::Result<()> {
        let Some(Body::Directory(entries)) = self.inodes.get(&directory).map(|inode| &inode.body)
        else {
            return Ok(());
        };
        fs::create_dir_all(to)?;
        for (name, number) in entries {
            match self.inodes.get(number).map(|inode| &inode.body) {
                Some(Body::File(content)) => {
                    let file = fs::File::create(to.join(name))?;
                    file.set_len(content.length())?;
                    content
                        .stretches()
                        .try_for_each(|(offset, bytes)| file.write_all_at(bytes, offset))?;
                }
                _ => self.export(*number, &to.join(name))?,
            }
        }
        Ok(())
    }
}
