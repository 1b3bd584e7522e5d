//! The fault `stall-at POINT WHOM [TIME [repeatedly]] [as NAME]`, which stops a thread inside a node
//! while the others run on.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_system::Parts;
use floodmark_system::input::time_up_to;
use floodmark_words::spell_time;
use rand::RngExt;

use super::aim::Role::All;
use super::disk::aim_and_words;
use super::points::{PROBES, PointSet, TrapStep, lacks_points};
use super::{
    Aftermath, Aim, Definition, Draw, Facility, Fault, HoldName, Inject, Injection, Rounds,
    StepOutcome, Whom,
};
use crate::schedule::{Condition, Round};

const LONGEST: Duration = Duration::from_secs(3600);
/// The share of rounds that have brief stalls all the way through.
const ROUNDS_WITH_STALLS: f64 = 0.8;
/// The share of those in which the clients then get some time with no other fault.
const QUIET_STARTS: f64 = 0.6;

pub(super) static STALL_AT: Definition = Definition {
    name: "stall-at",
    about: "One thread stops at a point inside a node, while the rest run on; not drawn by default",
    summary: |nodes| format!("a thread of {nodes} to stall"),
    effect: Effect::Intercepted,
    needs: &[Facility::Processes],
    refusal: lacks_points,
    is_default: false,
    weight: 1,
    preparation: &PROBES,
    rounds: Rounds::InBurstsAndUnderOthers(stall_briefly_throughout),
    parse,
    draw: |draw| {
        let points = PointSet::draw(draw, 16, 128);
        let time = Some(draw.time(0.1, 3.0));
        let step = TrapStep { points, time, repeats: false, name: None };
        (STALL_AT.on(draw.victims(), Stall(step)), Aftermath::Own(await_catch))
    },
};

fn await_catch(round: &mut Round<'_>) {
    round.wait_for(Condition::Held(None), 0.2);
}

/// Most races are between two requests, and need many tries. So brief stalls repeat on every node.
fn stall_briefly_throughout(round: &mut Round<'_>) {
    if !round.random.random_bool(ROUNDS_WITH_STALLS) {
        return;
    }
    let points = PointSet::draw(&mut Draw::new(round.random, round.system), 4, 16);
    let time = Some(round.time(0.01, 0.1));
    let step = TrapStep { points, time, repeats: true, name: None };
    round.inject(STALL_AT.on(Aim::of(&[All]), Stall(step)));
    if round.random.random_bool(QUIET_STARTS) {
        round.sleep(1.0, 3.0);
    }
}

fn parse(text: &str) -> Result<Fault, String> {
    let (points, rest) = PointSet::parse(text)?;
    let (aim, words) = aim_and_words(rest)?;
    let (words, name) = HoldName::split_off(&words)?;
    let (words, repeats) = match words.split_last() {
        Some((last, others)) if last.eq_ignore_ascii_case("repeatedly") => (others, true),
        _ => (words, false),
    };
    let time = Some(words.concat().to_ascii_lowercase()).filter(|time| !time.is_empty());
    let time = time.map(|time| time_up_to(&time, LONGEST)).transpose()?;
    if time.map_or(repeats, |time| time < Duration::from_millis(1)) {
        return Err("give each stall a time of 1ms or more, as in `20ms repeatedly`".into());
    }
    Ok(STALL_AT.on(aim, Stall(TrapStep { points, time, repeats, name })))
}

/// Stops the next thread that gets to one of the points, on each node that the step names.
struct Stall(TrapStep);

#[async_trait(?Send)]
impl Inject for Stall {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.at_points(&self.0, drop).await
    }

    fn subject(&self) -> String {
        format!(" {}", self.0.points)
    }

    fn argument(&self) -> String {
        let TrapStep { time, repeats, name, .. } = &self.0;
        let time = time.map(|time| format!(" {}", spell_time(time))).unwrap_or_default();
        let repeatedly = if *repeats { " repeatedly" } else { "" };
        format!("{time}{repeatedly}{}", HoldName::suffix(name.as_ref()))
    }

    fn hold_name(&self) -> Option<&HoldName> {
        self.0.name.as_ref()
    }

    fn objection(&self, parts: &Parts) -> Option<String> {
        self.0.points.objection(parts)
    }

    fn repeating_at(&self, whom: &Whom, point: &str) -> Option<Fault> {
        let step = TrapStep { points: PointSet::Named(point.into()), ..self.0.clone() };
        step.repeats.then(|| STALL_AT.on(whom.clone(), Stall(step)))
    }

    fn narrower(&self, whom: &Whom, parts: &Parts) -> Vec<Fault> {
        let at = |points| STALL_AT.on(whom.clone(), Stall(TrapStep { points, ..self.0.clone() }));
        self.0.points.narrower(parts).into_iter().map(at).collect()
    }
}
