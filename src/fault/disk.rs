//! What the faults of a disk share: how their steps are read, whom they hit, their rounds and their
//! proofs.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use floodmark_history as history;
use floodmark_history::{Effect, UndoKind};
use floodmark_nemesis::{DiskKind, FileFilter, Healing, Host, Impairment};
use floodmark_system::{FileGlob, Parts};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::aim::Role::{Follower, It, LastFollower, Leader};
use super::endings::end_somehow;
use super::{Aim, Draw, FaultKind, Injection, Preparation, StepOutcome, preparation};
use crate::cluster::{HostsKind, Repair, Trigger};
use crate::schedule::{Condition, RECOVERY_FAILOVERS, Round};

/// The share of random faults that take any file, and not one of the log's.
const OTHER_FILES: f64 = 0.15;
/// The share of lasting faults under which their node is ended, if the run may end one.
const THROUGH_AN_END: f64 = 0.5;
/// The share of those under which it is also started.
const THROUGH_A_START: f64 = 0.5;
/// The share of failing calls that are to one kind of file, where the system names its kinds.
const ONE_KIND_OF_FILE: f64 = 0.6;

pub(super) static FAULTY_DISKS: Preparation =
    Preparation { disks: DiskKind::Faulty, ..preparation::NONE };

pub(super) fn lacks_log_dirs(parts: &Parts, _: HostsKind) -> Option<&'static str> {
    parts.log_dirs.is_none().then_some("has one log folder on each node; on Kafka, set log-dirs=2")
}

/// The round of a fault of a disk. No replicated log survives damage to every copy, so the fault hits
/// one replica, between two waits for a whole cluster. `meanwhile` writes what follows the fault.
pub(super) fn round_to_itself(
    round: &mut Round<'_>,
    kind: FaultKind,
    meanwhile: impl FnOnce(&mut Round<'_>),
) {
    let limit = round.repair_limit();
    round.require(Condition::Repaired, limit);
    round.inject_random(kind);
    meanwhile(round);
    round.undo_faults(Healing::Deliver);
    round.wait_for(Condition::IsrFull, RECOVERY_FAILOVERS.into());
    round.require(Condition::Repaired, limit);
    round.wait(Trigger::Ack, RECOVERY_FAILOVERS.into());
}

/// Lets the cluster run on for a while with the fault.
pub(super) fn run_on(round: &mut Round<'_>) {
    round.sleep(0.1, 2.0);
}

/// The round of a fault that lasts until `mend`. A node uses its disk in other ways as it stops and
/// as it recovers, so the fault may last through both.
pub(super) fn round_until_mended(round: &mut Round<'_>, kind: FaultKind) {
    round_to_itself(round, kind, |round| {
        run_on(round);
        if round.random.random_bool(THROUGH_AN_END)
            && end_somehow(round, It)
            && round.random.random_bool(THROUGH_A_START)
        {
            round.undo(UndoKind::Start);
            round.sleep(1.0, 2.0);
        }
    });
}

/// Splits a step's words into whom it hits, and the words after that.
pub(super) fn aim_and_words(text: &str) -> Result<(Aim, Vec<&str>), String> {
    let mut words: Vec<_> = text.split_whitespace().collect();
    let is_joined = |pair: &&[&str]| pair[0].ends_with(',') || pair[1].starts_with(',');
    let length = words.len().min(1 + words.windows(2).take_while(is_joined).count());
    Ok((Aim::of_nodes(&words.drain(..length).collect::<String>())?, words))
}

/// The files that a step names for a disk fault. If it names none, damage hits those that hold the
/// log, and failures hit all.
#[derive(Clone, Default, derive_more::Display)]
#[display("{}", _0.as_ref().map(|glob| format!(" {glob}")).unwrap_or_default())]
pub(super) struct Files(Option<FileGlob>);

impl Files {
    /// Reads the step's glob of files. `example` is a whole step, for the error.
    pub(super) fn parse(words: &[&str], example: &str) -> Result<Files, String> {
        match words {
            [] | [_] => words.first().map(|glob| glob.parse()).transpose().map(Files),
            _ => Err(format!("write it like `{example}`")),
        }
    }
}

impl Draw<'_> {
    pub(super) fn one_replica(&mut self) -> Aim {
        self.one_of(&[Leader, Leader, Follower, LastFollower])
    }

    pub(super) fn files(&mut self) -> Files {
        Files(self.random.random_bool(OTHER_FILES).then(FileGlob::any))
    }

    /// Draws the files whose calls are to fail. If all do, the node gives up at its first write to
    /// its log, and never gets to the code that handles the others.
    pub(super) fn failing_files(&mut self) -> Files {
        let kind = self.system.storage.file_kinds.choose(self.random);
        let kind = kind.filter(|_| self.random.random_bool(ONE_KIND_OF_FILE));
        Files(kind.and_then(|glob| glob.parse().ok()))
    }
}

impl Injection<'_> {
    /// Picks one of `files` that holds data on each node that the step names, and has `damage` hit it.
    /// That returns the place that it hit, or `None` if the file was replaced first.
    /// Later steps call the last of the nodes `it`.
    pub(super) async fn on_files(
        &mut self,
        files: &Files,
        damage: impl AsyncFn(&Self, &Host, &Path) -> Result<Option<String>>,
    ) -> Result<StepOutcome> {
        *self.subject = None;
        let of_log = || self.cluster.describe().storage.log_files(self.partition);
        let glob = files.0.clone().unwrap_or_else(of_log);
        let mut picked = Vec::new();
        for node in self.aimed() {
            let mut all = self.cluster.faulty_disk(&node)?.written();
            all.retain(|file| glob.matches(file));
            let Some(file) = self.any_of(&all) else {
                let why = format!("{node} has no data in a file that matches `{glob}`");
                return Ok(StepOutcome::Refused(why));
            };
            picked.push((node, file));
        }
        if picked.is_empty() {
            return Ok(StepOutcome::Refused(NOBODY.into()));
        }
        let mut places = Vec::new();
        for (node, file) in &picked {
            places.extend(damage(self, node, file).await?);
        }
        if places.is_empty() {
            return Ok(StepOutcome::Refused("the file was replaced first".into()));
        }
        *self.subject = picked.pop().map(|(node, _)| node);
        Ok(StepOutcome::Done(places.join(", ")))
    }

    /// Records that `file` of `node` is about to be damaged, and returns the id that the proof needs.
    pub(super) fn record_damage(
        &self,
        node: &Host,
        file: &Path,
        byte: Option<u64>,
        summary: String,
    ) -> u64 {
        let event = self.fault.kind.event(self.fault.to_string(), std::slice::from_ref(node));
        let file = Some(file.display().to_string());
        self.cluster.record_fault(history::Fault { file, byte, summary, ..event })
    }

    /// Gives the disk of each node that the step names these impairments, for these `files`.
    pub(super) fn on_disks(&mut self, all: &[Impairment], files: &Files) -> Result<StepOutcome> {
        *self.subject = None;
        let victims = self.aimed();
        let repair = (self.fault.kind.effect == Effect::Failing).then_some(Repair::Restart);
        let only = files.0.clone().map(|glob| Arc::new(move |file: &Path| glob.matches(file)) as _);
        for node in &victims {
            self.impair(node, all, only.clone(), repair)?;
        }
        Ok(hit(&victims))
    }

    /// Impairs the disk of `node` until `mend`. The proof comes when a call meets that. If the node
    /// then refuses its disk, it gets `repair`. Later steps call it `it`.
    pub(super) fn impair(
        &mut self,
        node: &Host,
        all: &[Impairment],
        only: Option<FileFilter>,
        repair: Option<Repair>,
    ) -> Result<()> {
        let cluster = self.cluster;
        let disk = cluster.faulty_disk(node)?;
        let id = self.record(std::slice::from_ref(node));
        let on_effect = cluster.prove_on_effect(node, id, repair);
        if repair.is_some() {
            cluster.set_failing(node, true);
        }
        all.iter().for_each(|&how| disk.impair(how, only.clone(), on_effect.clone()));
        self.until_mended(node, move || {
            disk.mend();
            Ok(())
        });
        *self.subject = Some(node.clone());
        Ok(())
    }
}

const NOBODY: &str = "no node has that name or role";

pub(super) fn hit(victims: &[Host]) -> StepOutcome {
    if victims.is_empty() { StepOutcome::Refused(NOBODY.into()) } else { StepOutcome::on(victims) }
}
