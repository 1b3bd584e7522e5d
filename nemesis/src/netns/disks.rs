//! The choice of disks for netns hosts.

/// Where a host's data lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disks {
    /// In its folder. A power loss takes only what the caller says was not synced.
    Plain,
    /// On a FUSE file system over its folder, which knows what was not.
    Volatile,
}
