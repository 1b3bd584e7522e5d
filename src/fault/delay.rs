//! The fault `delay A | B TIME`, which adds latency to the links between two sides.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Rule;
use floodmark_system::input::step_time;
use floodmark_words::spell_time;

use super::{
    Aftermath, Definition, Facility, Fault, Inject, Injection, Rounds, Route, StepOutcome, Whom,
    preparation,
};

pub(super) static DELAY: Definition = Definition {
    name: "delay",
    about: "Links carry their bytes late",
    summary: |route| format!("links {route} delayed"),
    effect: Effect::Degraded,
    needs: &[Facility::Links],
    refusal: |_, _| None,
    is_default: true,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| {
        let parts = words.rsplit_once(char::is_whitespace);
        let (sides, time) = parts.ok_or("write it like `delay leader | rest 50ms`")?;
        let delay = Delay(step_time(&time.to_ascii_lowercase())?);
        Ok(DELAY.on(sides.parse::<Route>()?, delay))
    },
    draw: |draw| (DELAY.on(draw.route(), Delay(draw.time(0.02, 0.5))), Aftermath::Degraded),
};

/// The step that makes the links of `route` carry their bytes `time` late.
pub(super) fn delay(route: Route, time: Duration) -> Fault {
    DELAY.on(route, Delay(time))
}

/// Makes links carry their bytes this much later.
struct Delay(Duration);

#[async_trait(?Send)]
impl Inject for Delay {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.on_links(Rule::Delay(self.0))
    }

    fn argument(&self) -> String {
        format!(" {}", spell_time(self.0))
    }

    fn harsher(&self, whom: &Whom) -> Option<Fault> {
        super::partition::both_ways(whom)
    }
}
