//! The fault `io-error WHOM [read|write|sync]`, under which calls to a node's disk fail with `EIO`.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::{Call, Impairment};
use rand::RngExt;
use strum::VariantArray;

use super::disk::{FAULTY_DISKS, aim_and_words, round_to_itself};
use super::{Aftermath, Definition, Facility, Inject, Injection, Rounds, StepOutcome};

pub(super) static IO_ERROR: Definition = Definition {
    name: "io-error",
    about: "Reads, writes or syncs fail with EIO until `mend`; not drawn by default",
    summary: |nodes| format!("the disk of {nodes} began to fail"),
    effect: Effect::Failing,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(round_to_itself),
    parse: |text| {
        let (aim, words) = aim_and_words(text)?;
        let call =
            (!words.is_empty()).then(|| words.join(" ").to_ascii_lowercase().parse()).transpose();
        let call = call
            .map_err(|_| "end it with `read`, `write` or `sync`, or with nothing for all three")?;
        Ok(IO_ERROR.on(aim, IoError(call)))
    },
    draw: |draw| {
        let call = Call::VARIANTS.get(draw.random.random_range(0..=Call::VARIANTS.len()));
        (IO_ERROR.on(draw.one_replica(), IoError(call.copied())), Aftermath::Degraded)
    },
};

/// Fails one kind of call to a disk, or with `None`, every kind.
struct IoError(Option<Call>);

#[async_trait(?Send)]
impl Inject for IoError {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let calls = Call::VARIANTS.iter().filter(|&&call| self.0.is_none_or(|only| only == call));
        injection.on_disks(&Vec::from_iter(calls.map(|&call| Impairment::Failing(call))))
    }

    fn argument(&self) -> String {
        self.0.map(|call| format!(" {call}")).unwrap_or_default()
    }
}
