//! The faults `loss`, `reorder` and `duplicate`. Each is written `A | B N%`, and hits that share of
//! the packets between two sides.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Rule;
use floodmark_system::input::step_number;
use rand::RngExt;

use super::{
    Aftermath, Definition, Draw, Facility, Fault, FaultKind, Inject, Injection, Rounds, Route,
    StepOutcome, preparation,
};

pub(super) static LOSS: Definition = Definition {
    name: "loss",
    about: "Links drop some packets; netns hosts only, and not drawn by default",
    summary: |route| format!("some packets {route} dropped"),
    effect: Effect::Degraded,
    needs: &[Facility::Links, Facility::Packets],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| parse(&LOSS, Rule::Lose, words),
    draw: |from| draw(&LOSS, Rule::Lose, from),
};

pub(super) static REORDER: Definition = Definition {
    name: "reorder",
    about: "Links reorder some packets; netns hosts only, and not drawn by default",
    summary: |route| format!("some packets {route} reordered"),
    parse: |words| parse(&REORDER, Rule::Reorder, words),
    draw: |from| draw(&REORDER, Rule::Reorder, from),
    ..LOSS
};

pub(super) static DUPLICATE: Definition = Definition {
    name: "duplicate",
    about: "Links repeat some packets; netns hosts only, and not drawn by default",
    summary: |route| format!("some packets {route} repeated"),
    parse: |words| parse(&DUPLICATE, Rule::Duplicate, words),
    draw: |from| draw(&DUPLICATE, Rule::Duplicate, from),
    ..LOSS
};

/// Applies a rule to a percentage of the packets on some links.
struct Share {
    rule: fn(u8) -> Rule,
    percent: u8,
}

fn parse(kind: FaultKind, rule: fn(u8) -> Rule, words: &str) -> Result<Fault, String> {
    let (sides, percent) = (words.strip_suffix('%'))
        .and_then(|words| words.rsplit_once(char::is_whitespace))
        .ok_or("give two sides and a share of the packets, like `leader | rest 10%`")?;
    Ok(kind
        .on(sides.parse::<Route>()?, Share { rule, percent: step_number(percent, 1, 100)? as u8 }))
}

fn draw(kind: FaultKind, rule: fn(u8) -> Rule, from: &mut Draw<'_>) -> (Fault, Aftermath) {
    let route = from.route();
    let percent = from.random.random_range(5..=50);
    (kind.on(route, Share { rule, percent }), Aftermath::Degraded)
}

#[async_trait(?Send)]
impl Inject for Share {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.on_links((self.rule)(self.percent))
    }

    fn argument(&self) -> String {
        format!(" {}%", self.percent)
    }
}
