//! The fault `io-error WHOM [FILES] [read|write|sync]`, under which calls to a node's disk fail with
//! `EIO`.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::{Call, Impairment};
use rand::RngExt;
use strum::VariantArray;

use super::disk::{FAULTY_DISKS, Files, aim_and_words, round_until_mended};
use super::{Aftermath, Definition, Facility, Inject, Injection, Rounds, StepOutcome};

const EXAMPLE: &str = "io-error n2 *.timeindex write";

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
    rounds: Rounds::Alone(round_until_mended),
    parse: |text| {
        let (aim, mut words) = aim_and_words(text)?;
        let call = words.last().and_then(|word| word.to_ascii_lowercase().parse().ok());
        words.truncate(words.len() - usize::from(call.is_some()));
        // A misspelt call must not pass for the name of a file.
        if words.iter().any(|word| word.chars().all(char::is_alphabetic)) {
            return Err(format!("end it with `read`, `write` or `sync`, as in `{EXAMPLE}`"));
        }
        Ok(IO_ERROR.on(aim, IoError { files: Files::parse(&words, EXAMPLE)?, call }))
    },
    draw: |draw| {
        let call = Call::VARIANTS.get(draw.random.random_range(0..=Call::VARIANTS.len()));
        let error = IoError { files: draw.failing_files(), call: call.copied() };
        (IO_ERROR.on(draw.one_replica(), error), Aftermath::Degraded)
    },
};

/// Fails the calls to some files of a disk.
struct IoError {
    files: Files,
    /// With `None`, every kind of call fails.
    call: Option<Call>,
}

#[async_trait(?Send)]
impl Inject for IoError {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let calls =
            Call::VARIANTS.iter().filter(|&&call| self.call.is_none_or(|only| only == call));
        injection
            .on_disks(&Vec::from_iter(calls.map(|&call| Impairment::Failing(call))), &self.files)
    }

    fn argument(&self) -> String {
        format!("{}{}", self.files, self.call.map(|call| format!(" {call}")).unwrap_or_default())
    }
}
