//! The fault `slow-disk WHOM TIME`, under which each write and sync of a node takes that long.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Impairment;
use floodmark_system::input::time_up_to;
use floodmark_words::spell_time;

use super::disk::{FAULTY_DISKS, Files, aim_and_words, round_until_mended};
use super::{Aftermath, Definition, Facility, Inject, Injection, Rounds, StepOutcome};

/// The longest delay that is allowed, since a process cannot be paused while it waits for its disk.
const LONGEST: Duration = Duration::from_secs(10);

pub(super) static SLOW_DISK: Definition = Definition {
    name: "slow-disk",
    about: "Each write and sync takes longer until `mend`; not drawn by default",
    summary: |nodes| format!("the disk of {nodes} slowed"),
    effect: Effect::Hindered,
    needs: &[Facility::Processes, Facility::FaultyDisks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &FAULTY_DISKS,
    rounds: Rounds::Alone(round_until_mended),
    parse: |text| {
        let (aim, words) = aim_and_words(text)?;
        Ok(SLOW_DISK.on(aim, SlowDisk(time_up_to(&words.concat().to_ascii_lowercase(), LONGEST)?)))
    },
    draw: |draw| {
        let slow = SlowDisk(draw.time(0.02, 2.0).min(LONGEST));
        (SLOW_DISK.on(draw.one_replica(), slow), Aftermath::Degraded)
    },
};

/// Makes each write and sync take this long, until the disk is mended.
struct SlowDisk(Duration);

#[async_trait(?Send)]
impl Inject for SlowDisk {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.on_disks(&[Impairment::Slow(self.0)], &Files::default())
    }

    fn argument(&self) -> String {
        format!(" {}", spell_time(self.0))
    }
}
