//! A host's files, as floodmark itself reaches them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Access to one data folder, which its process cannot notice. Paths are relative to the folder.
pub trait Files: Send + Sync {
    /// The file's length, or `None` if there is no such file.
    fn length(&self, file: &Path) -> Option<u64>;

    /// Reads up to `most` bytes from `offset`.
    fn read(&self, file: &Path, offset: u64, most: u64) -> Option<Vec<u8>>;

    /// The names in a folder, in no order. There are none if it does not exist.
    fn list(&self, folder: &Path) -> Vec<OsString>;

    /// Makes a new file and its folders, as set-up would have long ago: a power loss leaves it whole.
    fn put(&self, file: &Path, content: &[u8]) -> io::Result<()>;

    /// Lets all that has been written so far survive a power loss, where the disk can see syncs.
    fn settle(&self) {}
}

/// A folder of the machine's own file system.
pub struct PlainFiles(pub PathBuf);

impl Files for PlainFiles {
    fn length(&self, file: &Path) -> Option<u64> {
        Some(fs::metadata(self.0.join(file)).ok()?.len())
    }

    fn read(&self, file: &Path, offset: u64, most: u64) -> Option<Vec<u8>> {
        let mut file = File::open(self.0.join(file)).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset)).ok()?;
        file.take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn list(&self, folder: &Path) -> Vec<OsString> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name()).collect()
    }

    fn put(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let path = self.0.join(file);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(content)
    }
}
