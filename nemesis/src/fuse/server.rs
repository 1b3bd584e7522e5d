//! Answers the kernel's FUSE requests from a [`Tree`].
//!
//! The kernel is allowed to remember no name and no attribute, and drops a file's cached pages when
//! it is opened. So what a power loss took cannot come back from its caches. Locks are left to it.
//! On a faulty disk it also drops them when the file's time changes, and reads nothing ahead.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate,
    ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request,
    TimeOrNow, WriteFlags,
};

use nix::errno::Errno;

use crate::disk::content::{Content, PAGE};
use crate::disk::tree::{Body, CAPACITY, Tree};
use crate::{Call, DiskKind, lock};

const UNCACHED: Duration = Duration::ZERO;

/// The FUSE file system of one disk.
pub(super) struct Server(pub(super) Arc<Mutex<Tree>>, pub(super) DiskKind);

fn for_fuse(error: Errno) -> fuser::Errno {
    fuser::Errno::from_i32(error as i32)
}

fn attributes(tree: &mut Tree, number: u64, request: &Request) -> Result<FileAttr, Errno> {
    let inode = tree.inode(number)?;
    let (kind, size, pages) = match &inode.body {
        Body::File(content) => (FileType::RegularFile, content.length(), content.page_count()),
        Body::Directory(_) => (FileType::Directory, PAGE, 1),
        Body::Link(target) => (FileType::Symlink, target.as_os_str().len() as u64, 0),
    };
    let time = inode.modified;
    Ok(FileAttr {
        ino: INodeNo(number),
        size,
        blocks: pages * PAGE / 512,
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind,
        perm: inode.mode,
        nlink: inode.names,
        // Only the user who mounted the disk can reach it, so every file is the caller's.
        uid: request.uid().unwrap_or_default(),
        gid: request.gid().unwrap_or_default(),
        rdev: 0,
        blksize: PAGE as u32,
        flags: 0,
    })
}

impl Server {
    fn find(
        &self,
        request: &Request,
        find: impl FnOnce(&mut Tree) -> Result<u64, Errno>,
    ) -> Result<FileAttr, Errno> {
        let mut tree = lock(&self.0);
        find(&mut tree).and_then(|number| attributes(&mut tree, number, request))
    }

    fn entry(
        &self,
        request: &Request,
        reply: ReplyEntry,
        find: impl FnOnce(&mut Tree) -> Result<u64, Errno>,
    ) {
        match self.find(request, find) {
            Ok(found) => reply.entry(&UNCACHED, &found, Generation(0)),
            Err(error) => reply.error(for_fuse(error)),
        }
    }

    fn attr(
        &self,
        request: &Request,
        reply: ReplyAttr,
        find: impl FnOnce(&mut Tree) -> Result<u64, Errno>,
    ) {
        match self.find(request, find) {
            Ok(found) => reply.attr(&UNCACHED, &found),
            Err(error) => reply.error(for_fuse(error)),
        }
    }

    fn data(&self, reply: ReplyData, read: impl FnOnce(&mut Tree) -> Result<Vec<u8>, Errno>) {
        match read(&mut lock(&self.0)) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(for_fuse(error)),
        }
    }

    fn change(&self, reply: ReplyEmpty, change: impl FnOnce(&mut Tree) -> Result<(), Errno>) {
        match change(&mut lock(&self.0)) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(for_fuse(error)),
        }
    }

    /// Answers a call, after any delay. A slow disk holds up only the caller, so each call that
    /// waits gets a thread.
    fn answer(&self, call: Call, answer: impl FnOnce() + Send + 'static) {
        let Some(delay) = lock(&self.0).faults.delay(call) else { return answer() };
        // A reply that is dropped says EIO.
        drop(std::thread::Builder::new().spawn(|| {
            delay.wait();
            answer();
        }));
    }
}

// The trait's signatures have many parameters that do not matter here, and read best unbroken.
#[rustfmt::skip]
impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let old = || io::Error::other("this kernel's FUSE cannot drop cached pages");
        if self.1 == DiskKind::Faulty {
            config.add_capabilities(InitFlags::FUSE_AUTO_INVAL_DATA).map_err(|_| old())?;
            config.set_max_readahead(PAGE as u32).map_err(|_| old())?;
        }
        Ok(())
    }

    fn open(&self, _: &Request, inode: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let mut tree = lock(&self.0);
        // The kernel passes on no read of an empty file.
        if tree.with_content(inode.0, |content| content.length()) == Ok(0) {
            tree.faults.note_read(inode.0, 0..0);
        }
        reply.opened(FileHandle(0), FopenFlags::empty());
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry(request, reply, |tree| tree.look_up(parent.0, name));
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookups: u64) {
        lock(&self.0).forget(inode.0, lookups);
    }

    fn getattr(&self, request: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.attr(request, reply, |_| Ok(inode.0));
    }

    fn setattr(
        &self, request: &Request, inode: INodeNo, mode: Option<u32>, _: Option<u32>, _: Option<u32>,
        size: Option<u64>, _: Option<TimeOrNow>, modified: Option<TimeOrNow>, _: Option<SystemTime>,
        _: Option<FileHandle>, _: Option<SystemTime>, _: Option<SystemTime>, _: Option<SystemTime>,
        _: Option<BsdFileFlags>, _: bool, reply: ReplyAttr,
    ) {
        self.attr(request, reply, |tree| {
            if let Some(size) = size {
                tree.admit_resize(inode.0)?;
                tree.with_content(inode.0, |content| content.set_length(size))?;
            }
            let found = tree.inode(inode.0)?;
            found.mode = mode.map_or(found.mode, |mode| mode as u16 & 0o7777);
            found.modified = match modified {
                Some(TimeOrNow::SpecificTime(time)) => time,
                None if size.is_none() => found.modified,
                _ => SystemTime::now(),
            };
            Ok(inode.0)
        });
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        self.data(reply, |tree| match &tree.inode(inode.0)?.body {
            Body::Link(target) => Ok(target.as_os_str().as_bytes().into()),
            _ => Err(Errno::EINVAL),
        });
    }

    fn mkdir(&self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        self.entry(request, reply, |tree| tree.create(parent.0, name, Body::Directory([].into()), mode));
    }

    fn symlink(&self, request: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.entry(request, reply, |tree| tree.create(parent.0, name, Body::Link(target.into()), 0o777));
    }

    fn link(&self, request: &Request, inode: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry(request, reply, |tree| tree.link(inode.0, parent.0, name));
    }

    fn create(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: i32, _: bool,
        _: Owner, reply: ReplyCreate,
    ) {
        match self.find(request, |tree| tree.create(parent.0, name, Body::File(Content::default()), mode)) {
            Ok(made) => reply.created(&UNCACHED, &made, Generation(0), FileHandle(0), FopenFlags::empty()),
            Err(error) => reply.error(for_fuse(error)),
        }
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.change(reply, |tree| tree.remove(parent.0, name));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.unlink(request, parent, name, reply);
    }

    fn rename(
        &self, _: &Request, parent: INodeNo, name: &OsStr, new_parent: INodeNo, new_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        // The kernel has already refused a rename that must not replace, if there is anything to replace.
        if !flags.difference(RenameFlags::RENAME_NOREPLACE).is_empty() {
            return reply.error(for_fuse(Errno::EINVAL));
        }
        self.change(reply, |tree| tree.rename((parent.0, name), (new_parent.0, new_name)));
    }

    fn read(
        &self, _: &Request, inode: INodeNo, _: FileHandle, offset: u64, size: u32, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyData,
    ) {
        self.data(reply, |tree| tree.faulty_read(inode.0, offset, size.into()));
    }

    fn write(
        &self, _: &Request, inode: INodeNo, _: FileHandle, offset: u64, bytes: &[u8], _: WriteFlags,
        _: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        let mut tree = lock(&self.0);
        let size = bytes.len() as u32;
        let written = tree.admit_write(inode.0, offset + u64::from(size)).and_then(|()| tree.write(inode.0, offset, bytes));
        drop(tree);
        self.answer(Call::Write, move || match written {
            Ok(()) => reply.written(size),
            Err(error) => reply.error(for_fuse(error)),
        });
    }

    fn fallocate(
        &self, _: &Request, inode: INodeNo, _: FileHandle, offset: u64, length: u64, mode: i32, reply: ReplyEmpty,
    ) {
        if mode != 0 {
            return reply.error(for_fuse(Errno::EOPNOTSUPP));
        }
        let end = offset.saturating_add(length);
        let grow = |content: &mut Content| content.set_length(content.length().max(end));
        self.change(reply, |tree| tree.admit_write(inode.0, end).and_then(|()| tree.with_content(inode.0, grow)));
    }

    fn flush(&self, _: &Request, _: INodeNo, _: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        reply.ok();
    }

    fn fsync(&self, _: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let synced = lock(&self.0).faulty_sync(inode.0);
        self.answer(Call::Sync, move || match synced {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(for_fuse(error)),
        });
    }

    fn fsyncdir(&self, _: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.change(reply, |tree| tree.sync_names(inode.0));
    }

    /// An entry's place is its inode's number, so removing entries during a listing skips no others.
    fn readdir(&self, _: &Request, inode: INodeNo, _: FileHandle, after: u64, mut reply: ReplyDirectory) {
        let mut tree = lock(&self.0);
        let mut entries: Vec<_> = match tree.entries(inode.0) {
            Ok(entries) => entries.iter().map(|(name, number)| (*number, name.clone())).collect(),
            Err(error) => return reply.error(for_fuse(error)),
        };
        entries.sort();
        let places = entries.chunk_by(|a, b| a.0 == b.0).flat_map(|names| names.iter().zip(0..));
        for ((number, name), place) in places.map(|(entry, nth)| (entry, (entry.0 << 16) + nth)) {
            let kind = match tree.inode(*number).map(|inode| &inode.body) {
                Ok(Body::Directory(_)) => FileType::Directory,
                Ok(Body::Link(_)) => FileType::Symlink,
                _ => FileType::RegularFile,
            };
            if place > after && reply.add(INodeNo(*number), place, kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let tree = lock(&self.0);
        let free = if tree.faults.is_full() { 0 } else { tree.free_pages() };
        reply.statfs(CAPACITY, free, free, CAPACITY, free, PAGE as u32, 255, PAGE as u32);
    }
}
