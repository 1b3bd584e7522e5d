//! Lets floodmark read and write a modelled disk's files without going through the mount.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;

use super::content::Content;
use super::tree::{Body, ROOT, Tree};
use crate::{Files, lock};

/// The [`Files`] of a modelled disk, which work straight on its tree in memory.
pub(crate) struct TreeFiles(pub(crate) Arc<Mutex<Tree>>);

impl TreeFiles {
    pub(crate) fn with<T>(&self, file: &Path, action: impl FnOnce(&mut Content) -> T) -> Option<T> {
        let mut tree = lock(&self.0);
        let number = tree.find(file)?;
        tree.with_content(number, action).ok()
    }
}

fn put(tree: &mut Tree, file: &Path, content: &[u8]) -> Result<(), Errno> {
    let mut create = |at, name, body: Body| {
        let is_folder = matches!(body, Body::Directory(_));
        if let Some(&known) = tree.entries(at)?.get(name).filter(|_| is_folder) {
            return Ok(known);
        }
        // The kernel has not heard of the new file, and so holds no reference to it.
        let made = tree.create(at, name, body, if is_folder { 0o755 } else { 0o644 });
        let made = made.inspect(|&number| tree.forget(number, 1))?;
        tree.sync_names(at).map(|()| made)
    };
    let mut folders = file.parent().into_iter().flatten();
    let folder =
        folders.try_fold(ROOT, |at, name| create(at, name, Body::Directory(Default::default())))?;
    let name = file.file_name().ok_or(Errno::EINVAL)?;
    let number = create(folder, name, Body::File(Content::default()))?;
    tree.write(number, 0, content)?;
    tree.with_content(number, Content::sync)
}

impl Files for TreeFiles {
    fn length(&self, file: &Path) -> Option<u64> {
        self.with(file, |content| content.length())
    }

    fn read(&self, file: &Path, offset: u64, most: u64) -> Option<Vec<u8>> {
        self.with(file, |content| content.read(offset, most))
    }

    fn list(&self, folder: &Path) -> Vec<OsString> {
        let mut tree = lock(&self.0);
        let entries = tree.find(folder).and_then(|number| tree.entries(number).ok());
        entries.map_or_else(Vec::new, |entries| entries.keys().cloned().collect())
    }

    fn put(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        Ok(put(&mut lock(&self.0), file, content)?)
    }

    fn settle(&self) {
        let mut tree = lock(&self.0);
        tree.each_file(Content::sync);
        tree.sync_all_names();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_put_or_has_settled_survives_a_power_loss() {
        let files = TreeFiles(Arc::new(Mutex::new(Tree::new())));
        let file = Path::new("a/b/c");
        let append = |bytes| files.with(file, |content| content.write(content.length(), bytes));
        files.put(file, b"one").unwrap();
        files.put(Path::new("a/d"), b"").unwrap();
        assert!(files.put(file, b"again").is_err());
        append(b" lost");
        lock(&files.0).power_off(crate::PowerLoss::Names);
        append(b" two");
        files.settle();
        lock(&files.0).power_off(crate::PowerLoss::Names);
        assert_eq!(files.read(file, 1, 99).unwrap(), b"ne two");
        assert_eq!(files.length(Path::new("a/c")), None);
    }
}
