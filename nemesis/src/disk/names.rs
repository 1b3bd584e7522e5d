//! A power loss that also takes the names which a directory has gained since its last sync.

use std::collections::HashMap;
use std::mem;

use nix::errno::Errno;

use super::tree::{Body, Inode, ROOT, Tree};

impl Tree {
    pub(crate) fn sync_names(&mut self, directory: u64) -> Result<(), Errno> {
        let now = self.entries(directory)?.clone();
        for &number in now.values() {
            self.inode(number)?.synced_names += 1;
        }
        for number in mem::replace(&mut self.inode(directory)?.synced, now).into_values() {
            self.release(number, Inode::unlist);
        }
        Ok(())
    }

    pub(crate) fn sync_all_names(&mut self) {
        for (_, number) in self.paths() {
            self.sync_names(number).ok();
        }
    }

    /// Takes each directory back to its last sync. Returns the length of the files that are gone.
    pub(crate) fn lose_names(&mut self) -> u64 {
        let mut names = HashMap::from([(ROOT, 1)]);
        let mut waiting = vec![ROOT];
        while let Some(directory) = waiting.pop() {
            let Ok(inode) = self.inode(directory) else { continue };
            let mut entries = mem::take(&mut inode.synced);
            entries.retain(|_, &mut number| {
                let is_directory = self.entries(number).is_ok();
                let count = names.entry(number).or_insert(0);
                // A directory that was moved may be in two synced listings, and can have only one
                // name.
                let stays = !is_directory || *count == 0;
                waiting.extend((stays && is_directory).then_some(number));
                *count += u32::from(stays);
                stays
            });
            self.entries(directory).into_iter().for_each(|now| now.clone_from(&entries));
        }
        let mut lost = 0;
        self.inodes.retain(|number, inode| {
            let count = names.get(number).copied().unwrap_or(0);
            if let (Body::File(content), 0, 1..) = (&inode.body, count, inode.names) {
                lost += content.length();
            }
            inode.names = count;
            inode.synced_names = 0;
            count > 0
        });
        self.used = self.inodes.values().map(|inode| inode.page_count()).sum();
        lost
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::super::content::Content;
    use super::*;
    use crate::PowerLoss;

    fn make(tree: &mut Tree, directory: u64, name: &str, body: Body) -> u64 {
        let number = tree.create(directory, OsStr::new(name), body, 0o755).unwrap();
        tree.forget(number, 1);
        number
    }

    fn listing(tree: &Tree) -> String {
        Vec::from_iter(tree.paths()[1..].iter().map(|(path, _)| path.display().to_string()))
            .join(" ")
    }

    #[test]
    fn only_the_names_of_a_synced_directory_survive() {
        for (how, left) in [(PowerLoss::Names, "d old"), (PowerLoss::Tail(0), "d d/moved new")] {
            let mut tree = Tree::new();
            let folder = make(&mut tree, ROOT, "d", Body::Directory([].into()));
            make(&mut tree, ROOT, "old", Body::File(Content::default()));
            tree.sync_names(ROOT).unwrap();
            make(&mut tree, folder, "moved", Body::File(Content::default()));
            tree.remove(ROOT, OsStr::new("old")).unwrap();
            make(&mut tree, ROOT, "new", Body::File(Content::default()));
            tree.power_off(how);
            assert_eq!(listing(&tree), left);
            assert_eq!(tree.used as usize, tree.paths().len(), "nothing is kept without a name");
            tree.power_off(PowerLoss::Names);
            assert_eq!(listing(&tree), left);
        }
    }

    #[test]
    fn a_directory_in_two_synced_listings_comes_back_once() {
        let mut tree = Tree::new();
        let [a, _] = ["a", "b"].map(|name| make(&mut tree, ROOT, name, Body::Directory([].into())));
        tree.sync_names(ROOT).unwrap();
        tree.rename((ROOT, OsStr::new("b")), (a, OsStr::new("b"))).unwrap();
        tree.sync_names(a).unwrap();
        tree.power_off(PowerLoss::Names);
        assert_eq!(listing(&tree), "a b");
    }
}
