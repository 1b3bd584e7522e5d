//! The fault `crash-at POINT WHOM [as NAME]`, which kills a node when one of its threads gets to a
//! point.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::{Effect, UndoKind};
use floodmark_nemesis::Healing;
use floodmark_system::Parts;
use rand::RngExt;

use super::disk::aim_and_words;
use super::points::{PROBES, PointSet, TrapStep, lacks_points};
use super::{
    Aftermath, Definition, Facility, Fault, FaultKind, HoldName, Inject, Injection, Rounds,
    StepOutcome, Whom,
};
use crate::cluster::Trigger;
use crate::schedule::{Condition, Round};

/// The share of its rounds in which another fault follows, to lead the node to its rarer points.
const PROVOKED: f64 = 0.7;

pub(super) static CRASH_AT: Definition = Definition {
    name: "crash-at",
    about: "A node dies when one of its threads gets to a point; not drawn by default",
    summary: |nodes| format!("{nodes} to crash"),
    effect: Effect::Down,
    needs: &[Facility::Processes],
    refusal: lacks_points,
    is_default: false,
    weight: 1,
    preparation: &PROBES,
    rounds: Rounds::Alone(write_round),
    parse: |text| {
        let (points, rest) = PointSet::parse(text)?;
        let (aim, words) = aim_and_words(rest)?;
        match HoldName::split_off(&words)? {
            ([], name) => Ok(CRASH_AT.on(aim, Crash::at(points, name))),
            _ => Err("write it like `crash-at UnifiedLog.roll leader`".into()),
        }
    },
    draw: |draw| {
        let points = PointSet::draw(draw, 32, 256);
        (CRASH_AT.on(draw.victims(), Crash::at(points, None)), Aftermath::Degraded)
    },
};

/// The trap stays for one restart, so that it can also catch a node as it recovers.
fn write_round(round: &mut Round<'_>, kind: FaultKind) {
    round.inject_random(kind);
    round.wait_for(Condition::Held(None), 0.3);
    if round.random.random_bool(PROVOKED) {
        round.inject_any_of_a_burst();
    }
    round.wait(Trigger::Election, 1.3);
    round.undo_faults(Healing::Deliver);
    round.undo(UndoKind::Release);
    round.recover();
}

/// Stops the next thread that gets to one of the points, and then kills its process.
struct Crash(TrapStep);

impl Crash {
    fn at(points: PointSet, name: Option<HoldName>) -> Crash {
        Crash(TrapStep { points, time: None, repeats: false, name })
    }
}

#[async_trait(?Send)]
impl Inject for Crash {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        injection.at_points(&self.0, |fault| cluster.kill_on_catch(fault)).await
    }

    fn subject(&self) -> String {
        format!(" {}", self.0.points)
    }

    fn argument(&self) -> String {
        HoldName::suffix(self.0.name.as_ref())
    }

    fn hold_name(&self) -> Option<&HoldName> {
        self.0.name.as_ref()
    }

    fn is_hold(&self) -> bool {
        true
    }

    fn objection(&self, parts: &Parts) -> Option<String> {
        self.0.points.objection(parts)
    }

    fn narrower(&self, whom: &Whom, parts: &Parts) -> Vec<Fault> {
        let at = |points| CRASH_AT.on(whom.clone(), Crash::at(points, self.0.name.clone()));
        self.0.points.narrower(parts).into_iter().map(at).collect()
    }
}
