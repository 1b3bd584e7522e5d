//! `corrupt WHOM [FILES] [at N%]`.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_system::input::step_number;
use rand::RngExt;

use super::disk::{Files, aim_and_words};
use super::{Aftermath, Definition, Facility, Inject, Injection, StepResult};
use crate::cluster::Repair;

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
    parse: |text| {
        let (aim, words) = aim_and_words(text)?;
        let (files, percent) = match words.as_slice() {
            [files @ .., "at", place] if place.ends_with('%') => {
                (files, Some(step_number(&place[..place.len() - 1], 0, 100)?))
            }
            files if files.iter().any(|word| *word == "at" || word.ends_with('%')) => {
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

struct Corrupt {
    files: Files,
    /// How far through the file's data. Anywhere if None.
    percent: Option<u32>,
}

#[async_trait(?Send)]
impl Inject for Corrupt {
    /// The proof comes when the node reads that block.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepResult> {
        let cluster = injection.cluster;
        let mut told = Vec::new();
        let picked = match injection.pick_files(&self.files)? {
            Ok(picked) => picked,
            Err(why) => return Ok(Err(why)),
        };
        for (node, file) in picked {
            let share = self.percent.map_or_else(|| injection.chance(), |it| f64::from(it) / 100.0);
            let disk = cluster.faulty_disk(&node)?;
            let bit = (injection.chance() * 8.0) as u8;
            let Some(byte) = disk.byte_at(&file, share) else { continue };
            let place = format!("byte {byte} of {} on {node}", file.display());
            let id = injection.record_damage(
                &node,
                &file,
                Some(byte),
                format!("a bit flipped in {place}"),
            );
            if disk.flip(&file, byte, bit, cluster.witness(&node, id, Some(Repair::Empty))) {
                told.push(place);
            }
        }
        Ok(if told.is_empty() {
            Err("the file was replaced first".into())
        } else {
            Ok(told.join(", "))
        })
    }

    fn argument(&self) -> String {
        let place = self.percent.map(|percent| format!(" at {percent}%"));
        format!("{}{}", self.files, place.unwrap_or_default())
    }
}
