//! What a kind of fault needs done before the cluster starts.

use anyhow::Result;
use floodmark_nemesis::DiskKind;

use super::FaultKind;
use crate::cluster::{Cluster, HostsKind};

/// The work that a run does beforehand if it may inject a certain kind of fault.
///
/// Several kinds may share one preparation, and it is then carried out once.
pub(crate) struct Preparation {
    /// The plainest disks that the fault can act on.
    pub(crate) disks: DiskKind,
    /// Fails if the machine lacks something. It is called before any file of the run is written.
    pub(crate) check_machine: fn(HostsKind) -> Result<()>,
    /// Called when the hosts have been laid out, and no node has started yet.
    pub(crate) before_launch: fn(&mut Cluster) -> Result<()>,
}

/// The preparation of a fault that needs none.
pub(super) static NONE: Preparation =
    Preparation { disks: DiskKind::Plain, check_machine: |_| Ok(()), before_launch: |_| Ok(()) };

/// The preparation of each of `kinds`, with one that is shared listed once.
pub(crate) fn preparations(kinds: &[FaultKind]) -> Vec<&'static Preparation> {
    let mut all: Vec<&'static Preparation> = Vec::new();
    for kind in kinds {
        if !all.iter().any(|known| std::ptr::eq(*known, kind.preparation)) {
            all.push(kind.preparation);
        }
    }
    all
}
