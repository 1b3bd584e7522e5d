//! `hold API [A -> B]` and `drop-reply API [A -> B]`.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history as history;
use floodmark_history::Effect;
use floodmark_system::{Mishap, Parts, Trap};
use rand::seq::IndexedRandom;

use super::{
    Aftermath, Definition, Draw, Facility, Fault, FaultKind, Inject, Injection, Route, StepResult,
    Whom,
};

pub(super) static HOLD: Definition = Definition {
    name: "hold",
    about: "One request is kept back until `release`, while others go on; not drawn by default",
    summary: |api| format!("the next {api} to be held"),
    effect: Effect::Intercepted,
    needs: &[Facility::Packets],
    refusal: |parts, _| parts.requests.is_none().then_some("has no faults on requests; Kafka has"),
    is_default: false,
    weight: 1,
    parse: |words| parse(&HOLD, Mishap::Held, words),
    draw: |draw| (drawn(&HOLD, Mishap::Held, draw), Aftermath::Retry),
};

pub(super) static DROP_REPLY: Definition = Definition {
    name: "drop-reply",
    about: "One request is carried out, and its reply is lost; not drawn by default",
    summary: |api| format!("the next {api} to lose its reply"),
    parse: |words| parse(&DROP_REPLY, Mishap::ReplyLost, words),
    draw: |draw| (drawn(&DROP_REPLY, Mishap::ReplyLost, draw), Aftermath::Caught),
    ..HOLD
};

struct Intercept {
    api: String,
    mishap: Mishap,
}

fn parse(kind: FaultKind, mishap: Mishap, words: &str) -> Result<Fault, String> {
    let (api, sides) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    if api.is_empty() {
        return Err(format!(
            "name a request, as in `{kind} EndTxn` or `{kind} Fetch n2 -> leader`"
        ));
    }
    let whom = if sides.is_empty() { Whom::Cluster } else { sides.parse::<Route>()?.into() };
    Ok(kind.on(whom, Intercept { api: api.into(), mishap }))
}

fn drawn(kind: FaultKind, mishap: Mishap, draw: &mut Draw<'_>) -> Fault {
    let api = draw.system.requests.choose(draw.random).unwrap_or(&"Produce");
    kind.on(Whom::Cluster, Intercept { api: api.to_string(), mishap })
}

#[async_trait(?Send)]
impl Inject for Intercept {
    /// The proof comes when a request is caught.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepResult> {
        let Injection { cluster, fault, .. } = *injection;
        let requests = cluster.parts.requests.as_ref().context("there is no proxy")?;
        let mut links = Vec::new();
        if let Whom::Links(route) = &fault.whom {
            links = route.resolve(injection.roles).1;
            if links.is_empty() {
                return Ok(Err("it names no link".into()));
            }
        }
        let summary = (fault.kind.summary)(&self.api);
        let event = history::Fault { summary, ..fault.kind.event(fault.to_string(), &[]) };
        let fault = cluster.record_fault(event);
        let api = self.api.clone();
        requests.arm(Trap { fault, api, links, mishap: self.mishap });
        Ok(Ok(String::new()))
    }

    fn subject(&self) -> String {
        format!(" {}", self.api)
    }

    fn objection(&self, parts: &Parts) -> Option<String> {
        parts.requests.as_ref()?.objection(&self.api)
    }
}
