//! What the faults of a disk share: their words, their victims, and how they take hold.

use std::path::{Path, PathBuf};

use anyhow::Result;
use floodmark_history as history;
use floodmark_history::Effect;
use floodmark_nemesis::{Host, Impairment};
use floodmark_system::FileGlob;
use rand::RngExt;

use super::aim::Role::{Follower, LastFollower, Leader};
use super::{Aim, Draw, Injection, StepResult};
use crate::cluster::{Repair, names};

/// The share of random faults that take any file, and not one of the log's.
const OTHER_FILES: f64 = 0.15;

/// Whom a step hits, and the words after that.
pub(super) fn aim_and_words(text: &str) -> Result<(Aim, Vec<&str>), String> {
    let mut words: Vec<_> = text.split_whitespace().collect();
    let is_joined = |pair: &&[&str]| pair[0].ends_with(',') || pair[1].starts_with(',');
    let length = words.len().min(1 + words.windows(2).take_while(is_joined).count());
    Ok((Aim::of_nodes(&words.drain(..length).collect::<String>())?, words))
}

/// The `FILES` of a step. Without them it means those that hold the log.
#[derive(Clone, derive_more::Display)]
#[display("{}", _0.as_ref().map(|glob| format!(" {glob}")).unwrap_or_default())]
pub(super) struct Files(Option<FileGlob>);

impl Files {
    /// `example` is a whole step.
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
}

impl Injection<'_> {
    /// For each node aimed at, one of `files` that holds data.
    pub(super) fn pick_files(&self, files: &Files) -> Result<Result<Vec<(Host, PathBuf)>, String>> {
        let glob =
            files.0.clone().unwrap_or_else(|| self.cluster.describe().log_files(self.partition));
        let mut picked = Vec::new();
        for node in self.aimed() {
            let mut all = self.cluster.faulty_disk(&node)?.written();
            all.retain(|file| glob.matches(file));
            let Some(file) = self.any_of(&all) else {
                return Ok(Err(format!("{node} has no data in a file that matches `{glob}`")));
            };
            picked.push((node, file));
        }
        Ok(if picked.is_empty() { Err(NOBODY.into()) } else { Ok(picked) })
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

    /// Gives the disk of each node aimed at these, until `mend`. The proof comes when a call meets one.
    pub(super) fn on_disks(&mut self, all: &[Impairment]) -> Result<StepResult> {
        let cluster = self.cluster;
        let victims = self.aimed();
        let fails = self.fault.kind.effect == Effect::Failing;
        for node in &victims {
            let disk = cluster.faulty_disk(node)?;
            let id = self.record(std::slice::from_ref(node));
            let witness = cluster.witness(node, id, fails.then_some(Repair::Restart));
            if fails {
                cluster.set_failing(node, true);
            }
            all.iter().for_each(|&how| disk.impair(how, witness.clone()));
            self.until_mended(node, move || {
                disk.mend();
                Ok(())
            });
        }
        Ok(hit(&victims))
    }
}

const NOBODY: &str = "no node has that name or role";

pub(super) fn hit(victims: &[Host]) -> StepResult {
    if victims.is_empty() { Err(NOBODY.into()) } else { Ok(names(victims).join(", ")) }
}
