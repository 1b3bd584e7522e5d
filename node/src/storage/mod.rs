//! Stores a node's state in its data folder. A replica keeps an append-only file for each
//! partition. All else is in small JSON files that carry a checksum and are replaced atomically.
//!
//! | File | Holds | Written |
//! |---|---|---|
//! | `node.json` | The format's version, and whose folder this is | Once |
//! | `N.log` | The records of partition N | On append |
//! | `epochs.json` | Every partition's epoch cache | Replaced and synced |
//! | `checkpoint.json` | Every partition's HW | Replaced |
//! | `clean-shutdown.json` | The incarnation that stopped cleanly | At a clean stop |
//! | `controller.json` | The controller's state | Replaced and synced |
//!
//! A log is synced after a truncation, at a clean stop and, with `fsync`, after each write. The
//! clean-shutdown marker is removed at the next start.

mod folder;
mod frame;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod log_file;
mod replica;
#[cfg(test)]
mod tests;

pub(crate) use folder::{Durability, Folder};
pub(crate) use replica::ReplicaStore;

pub(crate) const CONTROLLER_STATE: &str = "controller.json";
