//! Opens and locks a node's data folder, and reads and atomically replaces the small JSON files in
//! it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::Config;
use crate::error::Fatal;

/// The version of everything in the folder.
const FORMAT: u32 = 1;
const LABEL: &str = "node.json";

/// A node's data folder, which is locked against other processes for as long as this value lives.
pub(crate) struct Folder {
    path: PathBuf,
    handle: Flock<File>,
}

/// Whether a small file is synced to disk when it is replaced, or only written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    /// The file survives a kill, but perhaps not a power loss.
    Written,
}

/// The content of `node.json`: the data folder's format version, and the node that owns it.
#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    #[serde(default)]
    owner: String,
}

/// A small JSON file's content with its checksum, which catches damage that is still valid JSON.
#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    crc32c: u32,
    #[serde(borrow)]
    content: &'a RawValue,
}

impl Folder {
    /// Creates the folder if need be, and refuses one that belongs to another node or cluster.
    pub(crate) fn open(path: &Path, name: &str, config: &Config) -> Result<Folder, Fatal> {
        fs::create_dir_all(path).map_err(Fatal::file("create", path))?;
        let handle = File::open(path).map_err(Fatal::file("open", path))?;
        let handle = Flock::lock(handle, FlockArg::LockExclusiveNonblock).map_err(
            |(_, errno)| match errno {
                Errno::EWOULDBLOCK => Fatal::Usage(format!(
                    "another node is using {}; give each its own --data",
                    path.display()
                )),
                _ => Fatal::file("lock", path)(errno.into()),
            },
        )?;
        let folder = Folder { path: path.to_owned(), handle };

        let owner = format!(
            "{name} of {} with partitions={}",
            config.names.join(","),
            config.settings.partitions
        );
        let problem = match folder.load::<Label>(LABEL)? {
            None => {
                folder.save(LABEL, &Label { format: FORMAT, owner }, Durability::Synced)?;
                return Ok(folder);
            }
            Some(label) if label.format != FORMAT => {
                format!("is in format {}, and this version reads {FORMAT}", label.format)
            }
            Some(label) if label.owner != owner => {
                format!("belongs to {}, not to {owner}", label.owner)
            }
            Some(_) => return Ok(folder),
        };
        Err(Fatal::Usage(format!("{} {problem}; choose another --data", path.display())))
    }

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn corrupt(&self, name: &str, problem: impl ToString) -> Fatal {
        Fatal::corrupt(&self.path_of(name), problem)
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Fatal> {
        let path = self.path_of(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Fatal::file("read", &path))?,
        };
        let sealed: Sealed =
            serde_json::from_slice(&bytes).map_err(|error| self.corrupt(name, error))?;
        if crc32c::crc32c(sealed.content.get().as_bytes()) != sealed.crc32c {
            return Err(self.corrupt(name, "its checksum does not match"));
        }
        serde_json::from_str(sealed.content.get())
            .map(Some)
            .map_err(|error| self.corrupt(name, error))
    }

    /// Replaces a file atomically.
    pub(crate) fn save(
        &self,
        name: &str,
        content: &impl Serialize,
        durability: Durability,
    ) -> Result<(), Fatal> {
        self.stage(name, content, durability)?;
        self.commit(name, durability)
    }

    /// The slow half of [`Folder::save`], which changes nothing yet.
    pub(crate) fn stage(
        &self,
        name: &str,
        content: &impl Serialize,
        durability: Durability,
    ) -> Result<(), Fatal> {
        let path = self.staged(name);
        let write = || {
            let content = serde_json::value::to_raw_value(content)?;
            let sealed =
                Sealed { crc32c: crc32c::crc32c(content.get().as_bytes()), content: &content };
            let mut file = File::create(&path)?;
            file.write_all(&serde_json::to_vec(&sealed)?)?;
            if durability == Durability::Synced { file.sync_data() } else { Ok(()) }
        };
        write().map_err(Fatal::file("write", &path))
    }

    pub(crate) fn commit(&self, name: &str, durability: Durability) -> Result<(), Fatal> {
        let path = self.path_of(name);
        fs::rename(self.staged(name), &path).map_err(Fatal::file("replace", &path))?;
        if durability == Durability::Synced { self.sync() } else { Ok(()) }
    }

    pub(super) fn remove(&self, name: &str) -> Result<(), Fatal> {
        let path = self.path_of(name);
        fs::remove_file(&path).map_err(Fatal::file("remove", &path))?;
        self.sync()
    }

    fn sync(&self) -> Result<(), Fatal> {
        self.handle.sync_all().map_err(Fatal::file("sync", &self.path))
    }

    fn staged(&self, name: &str) -> PathBuf {
        self.path.join(format!("{name}.new"))
    }
}
