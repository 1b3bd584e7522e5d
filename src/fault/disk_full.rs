//! The fault `disk-full WHOM`, under which no file of a node can grow.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Impairment;

use super::disk::{FAULTY_DISKS, Files, round_until_mended};
use super::{Aftermath, Aim, Definition, Facility, Inject, Injection, Rounds, StepOutcome};

pub(super) static DISK_FULL: Definition = Definition {
    name: "disk-full",
    about: "Writes that grow a file fail with ENOSPC until `mend`; not drawn by default",
    summary: |nodes| format!("the disk of {nodes} filled up"),
    effect: Effect::Failing,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(round_until_mended),
    parse: |words| Ok(DISK_FULL.on(Aim::of_nodes(words)?, DiskFull)),
    draw: |draw| (DISK_FULL.on(draw.one_replica(), DiskFull), Aftermath::Degraded),
};

/// Fails each write that would grow a file, until the disk is mended.
struct DiskFull;

#[async_trait(?Send)]
impl Inject for DiskFull {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.on_disks(&[Impairment::Full], &Files::default())
    }
}
