//! Replaces a file in one step, so that a reader, a kill or a full disk never finds half of it.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The next content of a file, which is written beside it. If it is dropped, the old file stays.
pub struct FileDraft {
    draft: NamedTempFile,
    target: PathBuf,
}

impl FileDraft {
    /// Begins an empty draft of the file at `target`.
    pub fn of(target: &Path) -> io::Result<Self> {
        let draft = tempfile::Builder::new()
            .prefix(".floodmark-")
            // The umask then decides, as it does for any other file.
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(target.parent().unwrap_or(target))?;
        Ok(FileDraft { draft, target: target.into() })
    }

    /// Begins a draft that holds `content`.
    pub fn with_content(target: &Path, content: &[u8]) -> io::Result<Self> {
        let draft = FileDraft::of(target)?;
        draft.file().write_all(content)?;
        Ok(draft)
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Where the draft lies until it is committed.
    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    /// Puts the draft in the target's place. It does not sync the file.
    pub fn commit(self) -> io::Result<()> {
        self.draft.persist(self.target)?;
        Ok(())
    }
}
