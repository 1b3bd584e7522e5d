//! Holds what every part of a replica's state machine needs during a step, and the backoff between
//! retries.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use super::interface::{Effect, Reply};
use crate::config::{Config, Time};
use crate::event::NodeEvent;
use crate::ids::{NodeId, RequestId};
use crate::strategy::StrategyRules;

/// What a replica's code shares during one step: the configuration, its own id, the time, and the
/// effects so far.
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

    pub(super) fn rules(&self) -> &'static StrategyRules {
        self.config.settings.strategy.rules()
    }

    pub(super) fn report(&mut self, event: NodeEvent) {
        self.effects.push(Effect::Report(event));
    }

    pub(super) fn reply(&mut self, request_id: RequestId, reply: Reply) {
        self.effects.push(Effect::Reply(request_id, reply));
    }

    /// Makes a call to another node under a fresh request id, and returns that id.
    pub(super) fn call(&mut self, effect: impl FnOnce(RequestId) -> Effect) -> RequestId {
        self.calls += 1;
        self.effects.push(effect(RequestId(self.calls)));
        RequestId(self.calls)
    }
}

// A core is copied and compared only between steps, when it has no effects, and only within one
// cluster.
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

/// The growing delay between retries of a failed call. The first retry is immediate, since a
/// follower often hears of an election just before its new leader does.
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

    /// Returns whether the call may be made now. In lockstep a cue never has to wait.
    pub(super) fn is_over(&self, cx: &Context) -> bool {
        self.until <= cx.now || !cx.config.is_live()
    }
}
