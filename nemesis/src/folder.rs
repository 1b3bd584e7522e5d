//! Power losses and wipes of a data folder that lies on the machine's own file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use std::sync::Arc;

use crate::{Files, Host, HostError, PlainFiles, PowerLoss};

pub(crate) fn make(data: &Path) -> Result<(), HostError> {
    fs::create_dir_all(data).map_err(HostError::on_path("make the data folder", data))
}

/// Shortens files in `data` to their `synced` lengths, but for any tear. Returns the bytes lost.
///
/// The names come from the system under test, so all are checked before any file is touched.
pub(crate) fn power_off(
    host: &Host,
    data: &Path,
    synced: &[(PathBuf, u64)],
    how: PowerLoss,
) -> Result<u64, HostError> {
    let tear = if let PowerLoss::Tail(bytes) = how { bytes } else { 0 };
    let mut files = Vec::new();
    for (name, length) in synced {
        if let Some(path) = resolve(host, data, name)? {
            files.push((path, length.saturating_add(tear)));
        }
    }
    files
        .iter()
        .map(|(path, length)| shorten(path, *length).map_err(HostError::on_path("shorten", path)))
        .sum()
}

/// The real path of a file inside `data`, or `None` if there is no such file.
fn resolve(host: &Host, data: &Path, name: &Path) -> Result<Option<PathBuf>, HostError> {
    let outside = || HostError::OutsideData { host: host.clone(), path: name.to_owned() };
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let joined = data.join(name);
    let path = match joined.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found.map_err(HostError::on_path("find", &joined))?,
    };
    let root = data.canonicalize().map_err(HostError::on_path("find", data))?;
    if path.starts_with(root) && path.is_file() { Ok(Some(path)) } else { Err(outside()) }
}

fn shorten(path: &Path, length: u64) -> io::Result<u64> {
    let lost = fs::metadata(path)?.len().saturating_sub(length);
    if lost > 0 {
        File::options().write(true).open(path)?.set_len(length)?;
    }
    Ok(lost)
}

/// Empties `data`, without following links out of it.
pub(crate) fn wipe(data: &Path) -> io::Result<()> {
    fs::create_dir_all(data)?;
    for entry in fs::read_dir(data)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

pub(crate) fn open(data: &Path) -> Result<Arc<dyn Files>, HostError> {
    make(data).map(|()| Arc::new(PlainFiles(data.into())) as _)
}
