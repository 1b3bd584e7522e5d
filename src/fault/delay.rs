//! `delay A | B TIME`.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Rule;
use floodmark_system::input::step_time;
use floodmark_words::spell_time;

use super::{Aftermath, Definition, Facility, Fault, Inject, Injection, Route, StepResult, Whom};

pub(super) static DELAY: Definition = Definition {
    name: "delay",
    about: "Links carry their bytes late",
    summary: |route| format!("links {route} delayed"),
    effect: Effect::Degraded,
    needs: &[Facility::Links],
    refusal: |_, _| None,
    is_default: true,
    weight: 1,
    parse: |words| {
        let parts = words.rsplit_once(char::is_whitespace);
        let (sides, time) = parts.ok_or("write it like `delay leader | rest 50ms`")?;
        let delay = Delay(step_time(time)?);
        Ok(DELAY.on(sides.parse::<Route>()?, delay))
    },
    draw: |draw| (DELAY.on(draw.route(), Delay(draw.time(0.02, 0.5))), Aftermath::Degraded),
};

struct Delay(Duration);

#[async_trait(?Send)]
impl Inject for Delay {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepResult> {
        injection.on_links(Rule::Delay(self.0))
    }

    fn argument(&self) -> String {
        format!(" {}", spell_time(self.0))
    }

    fn harsher(&self, whom: &Whom) -> Option<Fault> {
        super::partition::both_ways(whom)
    }
}
