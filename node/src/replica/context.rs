//! What every part of a replica's core needs during a step.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use super::io::{Effect, Reply};
use crate::config::{Config, Time};
use crate::event::Event;
use crate::ids::{NodeId, Ticket};
use crate::strategy::Rules;

pub(super) struct Context {
    pub(super) config: Config,
    pub(super) me: NodeId,
    pub(super) now: Time,
    pub(super) effects: Vec<Effect>,
    pub(super) calls: u64,
}

impl Context {
    pub(super) fn new(config: Config, me: NodeId) -> Context {
        Context { config, me, now: Time::ZERO, effects: Vec::new(), calls: 0 }
    }

    pub(super) fn rules(&self) -> &'static Rules {
        self.config.settings.strategy.rules()
    }

    pub(super) fn report(&mut self, event: Event) {
        self.effects.push(Effect::Report(event));
    }

    pub(super) fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.effects.push(Effect::Reply(ticket, reply));
    }

    /// Makes a call under a fresh ticket.
    pub(super) fn call(&mut self, effect: impl FnOnce(Ticket) -> Effect) -> Ticket {
        self.calls += 1;
        self.effects.push(effect(Ticket(self.calls)));
        Ticket(self.calls)
    }
}

// A core is copied and compared only between steps, when it has no effects, and within one cluster.
impl Clone for Context {
    fn clone(&self) -> Context {
        Context { config: self.config.clone(), effects: Vec::new(), ..*self }
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Context) -> bool {
        (self.me, self.now, self.calls) == (other.me, other.now, other.calls)
    }
}

impl Eq for Context {}

impl Hash for Context {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.me, self.now, self.calls).hash(state);
    }
}

/// Spaces out the retries of a call. The first is immediate, since after an election a follower is
/// often just ahead of its leader in hearing of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Backoff {
    failures: u32,
    until: Time,
}

impl Backoff {
    const STEP: Duration = Duration::from_millis(5);
    const LONGEST: Duration = Duration::from_millis(40);

    pub(super) fn note(&mut self, now: Time, succeeded: bool) {
        if succeeded {
            *self = Backoff::default();
        } else {
            self.until = now + Self::STEP.saturating_mul(self.failures).min(Self::LONGEST);
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// In lockstep a call is made on cue, whenever the last one failed.
    pub(super) fn is_over(&self, cx: &Context) -> bool {
        self.until <= cx.now || !cx.config.is_live()
    }
}
