//! The fault `corrupt WHOM [FILES] [at N%]`, which flips one bit in a node's file.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Host;
use floodmark_system::input::step_number;
use rand::RngExt;

use super::aim::Role;
use super::disk::{FAULTY_DISKS, Files, aim_and_words, round_to_itself, run_on};
use super::kill::kill;
use super::{Aftermath, Definition, Facility, FaultKind, Inject, Injection, Rounds, StepOutcome};
use crate::cluster::Repair;
use crate::schedule::Round;

const EXAMPLE: &str = "corrupt leader *.log at 10%";

pub(super) static CORRUPT: Definition = Definition {
    name: "corrupt",
    about: "One bit of written data flips; not drawn by default",
    summary: |nodes| format!("a bit flipped on {nodes}"),
    effect: Effect::Corrupted,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(round_with_restart),
    parse: |text| {
        let (aim, words) = aim_and_words(text)?;
        let is_at = |word: &str| word.eq_ignore_ascii_case("at");
        let (files, percent) = match words.as_slice() {
            [files @ .., at, place] if is_at(at) && place.ends_with('%') => {
                (files, Some(step_number(&place[..place.len() - 1], 0, 100)?))
            }
            files if files.iter().any(|word| is_at(word) || word.ends_with('%')) => {
                return Err(format!("write it like `{EXAMPLE}`"));
            }
            files => (files, None),
        };
        Ok(CORRUPT.on(aim, Corrupt { files: Files::parse(files, EXAMPLE)?, percent }))
    },
    draw: |draw| {
        let corrupt =
            Corrupt { files: draw.files(), percent: Some(draw.random.random_range(0..=100)) };
        (CORRUPT.on(draw.one_replica(), corrupt), Aftermath::Degraded)
    },
};

/// Only a node that recovers reads the old part of its log, so the round kills the victim too.
fn round_with_restart(round: &mut Round<'_>, kind: FaultKind) {
    round_to_itself(round, kind, |round| {
        run_on(round);
        round.inject(kill(Role::It));
    });
}

/// Flips a bit in one of the files.
struct Corrupt {
    files: Files,
    /// How far through the file's data the bit is. With `None` it may be anywhere.
    percent: Option<u32>,
}

#[async_trait(?Send)]
impl Inject for Corrupt {
    /// The proof comes when the node reads that block.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let flip = async |injection: &Injection<'_>, node: &Host, file: &Path| {
            let share = self.percent.map_or_else(|| injection.chance(), |it| f64::from(it) / 100.0);
            let disk = cluster.faulty_disk(node)?;
            let bit = (injection.chance() * 8.0) as u8;
            let Some(byte) = disk.byte_at(file, share) else { return Ok(None) };
            let place = format!("byte {byte} of {} on {node}", file.display());
            let summary = format!("a bit flipped in {place}");
            let id = injection.record_damage(node, file, Some(byte), summary);
            let on_effect = cluster.prove_on_effect(node, id, Some(Repair::Empty));
            Ok(disk.flip(file, byte, bit, on_effect).then_some(place))
        };
        injection.on_files(&self.files, flip).await
    }

    fn argument(&self) -> String {
        let place = self.percent.map(|percent| format!(" at {percent}%"));
        format!("{}{}", self.files, place.unwrap_or_default())
    }
}
