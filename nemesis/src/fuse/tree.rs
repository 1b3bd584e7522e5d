//! The files and directories of a disk.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use fuser::Errno;

use super::content::{Content, PAGE};

pub(super) const ROOT: u64 = 1;
/// The disk's size, in pages: 2 GiB. Each file and directory takes at least one.
pub(super) const CAPACITY: u64 = (2 << 30) / PAGE;

pub(super) enum Body {
    File(Content),
    Directory(BTreeMap<OsString, u64>),
    Link(PathBuf),
}

pub(super) struct Inode {
    pub(super) body: Body,
    pub(super) mode: u16,
    pub(super) modified: SystemTime,
    /// The directory entries that name it.
    pub(super) names: u32,
    /// The kernel's references to it. A file that is unlinked lives on while it has any.
    lookups: u64,
}

impl Inode {
    fn new(body: Body, mode: u32) -> Inode {
        Inode {
            body,
            mode: mode as u16 & 0o7777,
            modified: SystemTime::now(),
            names: 0,
            lookups: 0,
        }
    }

    fn weight(&self) -> u64 {
        1 + if let Body::File(content) = &self.body { content.weight() } else { 0 }
    }
}

pub(super) struct Tree {
    inodes: HashMap<u64, Inode>,
    /// Numbers are never used twice, so nothing that the kernel remembers can point at another file.
    last: u64,
    used: u64,
}

impl Tree {
    pub(super) fn new() -> Tree {
        let root = Inode { names: 1, ..Inode::new(Body::Directory(BTreeMap::new()), 0o755) };
        Tree { inodes: HashMap::from([(ROOT, root)]), last: ROOT, used: 1 }
    }

    pub(super) fn free_pages(&self) -> u64 {
        CAPACITY.saturating_sub(self.used)
    }

    pub(super) fn inode(&mut self, number: u64) -> Result<&mut Inode, Errno> {
        self.inodes.get_mut(&number).ok_or(Errno::ENOENT)
    }

    pub(super) fn entries(
        &mut self,
        directory: u64,
    ) -> Result<&mut BTreeMap<OsString, u64>, Errno> {
        match &mut self.inode(directory)?.body {
            Body::Directory(entries) => Ok(entries),
            _ => Err(Errno::ENOTDIR),
        }
    }

    /// Does something with a file's content, and keeps count of the memory that it takes.
    pub(super) fn with_content<T>(
        &mut self,
        file: u64,
        action: impl FnOnce(&mut Content) -> T,
    ) -> Result<T, Errno> {
        let Body::File(content) = &mut self.inode(file)?.body else { return Err(Errno::EINVAL) };
        let before = content.weight();
        let (result, after) = (action(content), content.weight());
        self.used = self.used + after - before;
        Ok(result)
    }

    pub(super) fn write(&mut self, file: u64, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        if self.free_pages() <= bytes.len() as u64 / PAGE {
            return Err(Errno::ENOSPC);
        }
        self.inode(file)?.modified = SystemTime::now();
        self.with_content(file, |content| content.write(offset, bytes))
    }

    /// Finds a name for the kernel, which then holds a reference to it.
    pub(super) fn look_up(&mut self, directory: u64, name: &OsStr) -> Result<u64, Errno> {
        let number = *self.entries(directory)?.get(name).ok_or(Errno::ENOENT)?;
        self.inode(number)?.lookups += 1;
        Ok(number)
    }

    pub(super) fn forget(&mut self, number: u64, lookups: u64) {
        self.release(number, |inode| inode.lookups = inode.lookups.saturating_sub(lookups));
    }

    pub(super) fn create(
        &mut self,
        directory: u64,
        name: &OsStr,
        body: Body,
        mode: u32,
    ) -> Result<u64, Errno> {
        if self.free_pages() == 0 {
            return Err(Errno::ENOSPC);
        }
        (self.last, self.used) = (self.last + 1, self.used + 1);
        self.inodes.insert(self.last, Inode::new(body, mode));
        self.link(self.last, directory, name).inspect_err(|_| self.forget(self.last, 0))
    }

    pub(super) fn link(&mut self, number: u64, directory: u64, name: &OsStr) -> Result<u64, Errno> {
        if self.entries(directory)?.contains_key(name) {
            return Err(Errno::EEXIST);
        }
        self.inode(number)?.names += 1;
        self.entries(directory)?.insert(name.into(), number);
        self.look_up(directory, name)
    }

    /// Removes a file, or a directory that is empty. The kernel has checked which was meant.
    pub(super) fn remove(&mut self, directory: u64, name: &OsStr) -> Result<(), Errno> {
        let number = *self.entries(directory)?.get(name).ok_or(Errno::ENOENT)?;
        if self.entries(number).is_ok_and(|entries| !entries.is_empty()) {
            return Err(Errno::ENOTEMPTY);
        }
        self.entries(directory)?.remove(name);
        self.release(number, |inode| inode.names -= 1);
        Ok(())
    }

    pub(super) fn rename(&mut self, from: (u64, &OsStr), to: (u64, &OsStr)) -> Result<(), Errno> {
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

    fn release(&mut self, number: u64, let_go: impl FnOnce(&mut Inode)) {
        let Some(inode) = self.inodes.get_mut(&number) else { return };
        let_go(inode);
        if inode.names == 0 && inode.lookups == 0 {
            self.used -= inode.weight();
            self.inodes.remove(&number);
        }
    }

    pub(super) fn wipe(&mut self) {
        *self = Tree { last: self.last, ..Tree::new() };
    }

    pub(super) fn power_off(&mut self, tear: u64) -> u64 {
        self.each_file(|content| content.power_off(tear)).into_iter().sum()
    }

    /// Does something with every file that has a name.
    pub(super) fn each_file<T>(&mut self, action: impl Fn(&mut Content) -> T) -> Vec<T> {
        let named = self.inodes.iter().filter(|(_, inode)| inode.names > 0);
        let named: Vec<u64> = named.map(|(number, _)| *number).collect();
        named.into_iter().filter_map(|file| self.with_content(file, &action).ok()).collect()
    }

    /// Writes out a directory's files, with their holes. Links are left out, as they may point anywhere.
    pub(super) fn export(&self, directory: u64, to: &Path) -> io::Result<()> {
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
