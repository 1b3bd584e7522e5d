//! Hosts, links and faults for floodmark.
//!
//! [`Hosts`] is the seam between a test and the place where its processes run: it starts them,
//! signals them, and rules the [`Link`]s between them. It knows nothing of what they do.
//! [`ChildHosts`] does so with child processes, on loopback or in namespaces, and [`DockerHosts`] with
//! containers.
//! [`schedule`] says which fault comes when.
//!
//! This crate is a part of the `floodmark` command, and its interface changes with each release.

mod children;
mod docker;
mod error;
mod fault;
mod file_limit;
mod folder;
#[cfg(target_os = "linux")]
mod fuse;
mod hosts;
mod link;
mod local;
#[cfg_attr(not(target_os = "linux"), path = "netns/absent.rs")]
pub mod netns;
mod process;
mod program;
pub mod schedule;
mod spelling;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use children::ChildHosts;
pub use docker::{DockerHosts, Recipe};
pub use error::HostError;
pub use fault::{FaultKind, UnknownFault};
pub use hosts::{Host, Hosts, State};
pub use link::{Healing, Link, Rule};
pub use program::{Exit, Keep, Program, Watcher};

/// Locks even after a panic elsewhere, since processes must still be killed and reaped.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
