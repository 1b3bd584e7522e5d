//! The fault `chop WHOM [FILES] BYTES`, which cuts the end off a file of a node that is down.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Host;
use floodmark_system::input::step_number;
use floodmark_words::count;
use rand::RngExt;

use super::disk::{FAULTY_DISKS, Files, aim_and_words, round_to_itself, run_on};
use super::stop::gracefully;
use super::{Aftermath, Definition, Facility, Inject, Injection, Rounds, StepOutcome};
use crate::cluster::Repair;

const EXAMPLE: &str = "chop n2 *.log 100";
/// The most bytes that a random chop takes.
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
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(|round, kind| round_to_itself(round, kind, run_on)),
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

/// Cuts so many bytes off the end of one of the files.
struct Chop {
    files: Files,
    bytes: u32,
}

#[async_trait(?Send)]
impl Inject for Chop {
    /// The proof comes when the node reads that file.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let chop = async |injection: &Injection<'_>, node: &Host, file: &Path| {
            let place = format!("{} on {node}", file.display());
            let summary = format!("{place} lost its last {}", count(self.bytes.into(), "byte"));
            let id = injection.record_damage(node, file, None, summary);
            gracefully(cluster, node).await?;
            cluster.suspect_disk(node);
            let on_effect = cluster.prove_on_effect(node, id, Some(Repair::Empty));
            cluster.faulty_disk(node)?.chop(file, self.bytes.into(), on_effect);
            Ok(Some(place))
        };
        injection.on_files(&self.files, chop).await
    }

    fn argument(&self) -> String {
        format!("{} {}", self.files, self.bytes)
    }
}
