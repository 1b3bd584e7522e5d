//! The fault `partition A | B`, which cuts the links between two sides. `A -> B` cuts one
//! direction.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Rule;

use super::aim::Role::{Followers, Leader};
use super::{
    Definition, Facility, Fault, Inject, Injection, Rounds, Route, StepOutcome, Whom, preparation,
};

pub(super) static PARTITION: Definition = Definition {
    name: "partition",
    about: "Links fall silent, one way or both",
    summary: |route| format!("links {route} cut"),
    effect: Effect::Cut,
    needs: &[Facility::Links],
    refusal: |_, _| None,
    is_default: true,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(PARTITION.on(words.parse::<Route>()?, Cut)),
    draw: |draw| (PARTITION.on(draw.route(), Cut), draw.aftermath),
};

/// Cuts the links that the step names.
struct Cut;

/// Cuts the links that replication uses, and no others.
pub(crate) fn leader_from_followers() -> Fault {
    cut(Route::between(Leader, Followers))
}

pub(super) fn cut(route: Route) -> Fault {
    PARTITION.on(route, Cut)
}

pub(super) fn both_ways(whom: &Whom) -> Option<Fault> {
    let Whom::Links(route) = whom else { return None };
    Some(PARTITION.on(Route { one_way: false, ..route.clone() }, Cut))
}

#[async_trait(?Send)]
impl Inject for Cut {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        injection.on_links(Rule::Cut)
    }

    fn plainer(&self, whom: &Whom) -> Option<Fault> {
        both_ways(whom).filter(|_| matches!(whom, Whom::Links(route) if route.one_way))
    }

    fn harsher(&self, whom: &Whom) -> Option<Fault> {
        self.plainer(whom)
    }
}
