//! The interface of a disk that sees every call, and so can damage or refuse what a process has
//! written.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A callback for each time that a process meets a disk fault, before its call returns. The text
/// says how, as in `read byte 7 of a/b`. It must not block, nor use the disk.
pub type OnEffect = Arc<dyn Fn(&str) + Send + Sync>;

/// Says whether a fault bears on the file at a path in the data folder.
pub type FileFilter = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// A disk whose files can be damaged, and whose calls can be failed or slowed. Paths are relative
/// to the data folder.
pub trait FaultyDisk: Send + Sync {
    /// The files that hold anything but zeros, in order.
    fn written(&self) -> Vec<PathBuf>;

    /// The byte that lies `share` of the way through a file's data, from 0 to 1. Holes and zeros at
    /// the end are no data.
    fn byte_at(&self, file: &Path, share: f64) -> Option<u64>;

    /// Flips one bit, whether or not it was synced. Returns false if there is no such byte.
    fn flip(&self, file: &Path, byte: u64, bit: u8, on_effect: OnEffect) -> bool;

    /// The files that still hold a flipped bit.
    fn flipped(&self) -> Vec<PathBuf>;

    /// Cuts `bytes` off a file that no process has open, and any preallocated zeros after them.
    fn chop(&self, file: &Path, bytes: u64, on_effect: OnEffect);

    /// Makes the disk misbehave. That holds, through restarts, until [`mend`](Self::mend).
    ///
    /// With `only`, calls fail just for those files. A slow disk is slow for all of them.
    fn impair(&self, how: Impairment, only: Option<FileFilter>, on_effect: OnEffect);

    fn mend(&self);
}

/// A way in which a disk misbehaves until it is mended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impairment {
    /// Such calls fail with `EIO`. A sync fails only if there is something to sync, which it then loses.
    Failing(Call),
    /// Writes that grow a file fail with `ENOSPC`.
    Full,
    /// Each write and sync takes this long.
    Slow(Duration),
}

/// A kind of system call that a disk can fail.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Call {
    Read,
    Write,
    Sync,
}
