//! The fault `fail-dir WHOM`, under which one of a node's log folders fails while the others work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::{Call, Host, Impairment};
use strum::VariantArray;

use super::disk::{FAULTY_DISKS, hit, lacks_log_dirs, round_until_mended};
use super::{Aftermath, Aim, Definition, Facility, Inject, Injection, Rounds, StepOutcome};
use crate::cluster::Repair;

pub(super) static FAIL_DIR: Definition = Definition {
    name: "fail-dir",
    about: "The log folder that holds a partition fails until `mend`; not drawn by default",
    summary: |nodes| format!("a log folder of {nodes} began to fail"),
    effect: Effect::Failing,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: lacks_log_dirs,
    is_default: false,
    weight: 1,
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(round_until_mended),
    parse: |words| Ok(FAIL_DIR.on(Aim::of_nodes(words)?, FailDir)),
    draw: |draw| (FAIL_DIR.on(draw.one_replica(), FailDir), Aftermath::Degraded),
};

/// Fails every call to the files of one folder. To mend it is to restart the node, with those files.
struct FailDir;

/// The log folder in which `node` has written records of the partition.
fn folder_of_replica(injection: &Injection<'_>, node: &Host) -> Result<Option<PathBuf>> {
    let storage = &injection.cluster.describe().storage;
    let of_log = storage.log_files(injection.partition);
    let mut files = injection.cluster.faulty_disk(node)?.written();
    files.retain(|file| of_log.matches(file));
    let has_replica = |folder: &&PathBuf| files.iter().any(|file| file.starts_with(folder));
    Ok(storage.log_dirs.iter().find(has_replica).cloned())
}

#[async_trait(?Send)]
impl Inject for FailDir {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let victims = injection.aimed();
        let mut folders = Vec::new();
        for node in &victims {
            let Some(folder) = folder_of_replica(injection, node)? else {
                return Ok(StepOutcome::Refused(format!("{node} has no records of the partition")));
            };
            folders.push(folder);
        }
        let every_call = Vec::from_iter(Call::VARIANTS.iter().copied().map(Impairment::Failing));
        for (node, folder) in victims.iter().zip(folders) {
            let only = Arc::new(move |file: &Path| file.starts_with(&folder));
            injection.impair(node, &every_call, Some(only), Some(Repair::RestartOnly))?;
        }
        Ok(hit(&victims))
    }
}
