//! `chop WHOM [FILES] BYTES`.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_system::input::step_number;
use floodmark_words::count;
use rand::RngExt;

use super::disk::{Files, aim_and_words};
use super::stop::gracefully;
use super::{Aftermath, Definition, Facility, Inject, Injection, StepResult};
use crate::cluster::Repair;

const EXAMPLE: &str = "chop n2 *.log 100";
/// The most that a random one takes.
const MOST_BYTES: f64 = 16384.0;

pub(super) static CHOP: Definition = Definition {
    name: "chop",
    about: "A node is stopped, and a file loses its last bytes, synced or not; not drawn by default",
    summary: |nodes| format!("a file of {nodes} chopped"),
    effect: Effect::Chopped,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    parse: |text| {
        let (aim, mut words) = aim_and_words(text)?;
        let bytes = words.pop().ok_or(format!("say how many bytes, as in `{EXAMPLE}`"))?;
        let bytes = step_number(bytes, 1, u32::MAX)?;
        Ok(CHOP.on(aim, Chop { files: Files::parse(&words, EXAMPLE)?, bytes }))
    },
    draw: |draw| {
        let chop =
            Chop { files: draw.files(), bytes: MOST_BYTES.powf(draw.random.random()) as u32 };
        (CHOP.on(draw.one_replica(), chop), Aftermath::Degraded)
    },
};

struct Chop {
    files: Files,
    bytes: u32,
}

#[async_trait(?Send)]
impl Inject for Chop {
    /// The proof comes when the node reads that file.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepResult> {
        let cluster = injection.cluster;
        let mut told = Vec::new();
        let picked = match injection.pick_files(&self.files)? {
            Ok(picked) => picked,
            Err(why) => return Ok(Err(why)),
        };
        for (node, file) in picked {
            let place = format!("{} on {node}", file.display());
            let summary = format!("{place} lost its last {}", count(self.bytes.into(), "byte"));
            let id = injection.record_damage(&node, &file, None, summary);
            gracefully(cluster, &node).await?;
            cluster.suspect_disk(&node);
            let witness = cluster.witness(&node, id, Some(Repair::Empty));
            cluster.faulty_disk(&node)?.chop(&file, self.bytes.into(), witness);
            told.push(place);
        }
        Ok(Ok(told.join(", ")))
    }

    fn argument(&self) -> String {
        format!("{} {}", self.files, self.bytes)
    }
}
