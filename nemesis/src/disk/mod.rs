//! A model of a disk that can lose power, and fail. It keeps synced and unsynced data apart, in
//! memory. FUSE disks serve their files from it, and simulated ones mirror theirs into it.
//!
//! A file's content and length survive only as of its last `fsync`. Operations on directories
//! (create, rename, unlink and the like) survive at once and in order, as they mostly do on a
//! journalling file system, unless a power loss is [`PowerLoss::Names`](crate::PowerLoss::Names).

// Some of the model is only for FUSE, which is only for Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

pub(crate) mod content;
pub(crate) mod faults;
pub(crate) mod files;
mod names;
pub(crate) mod tree;
