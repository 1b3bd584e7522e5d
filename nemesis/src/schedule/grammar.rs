//! Steps as text. Printing a step and parsing it gives the same step.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use humantime::format_duration;

use super::aim::{Aim, Role};
use super::step::{Action, Condition, Route, Step, Trigger};
use crate::Healing;
use crate::spelling::unknown_word;

/// The longest sleep, wait or delay of one step.
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// The most sends of one `produce` step.
pub const MAX_SENDS: u32 = 1000;

const VERBS: [&str; 20] = [
    "workload",
    "produce",
    "sleep",
    "await",
    "focus",
    "kill",
    "stop",
    "pause",
    "power-off",
    "wipe",
    "transfer",
    "elect",
    "partition",
    "delay",
    "loss",
    "reorder",
    "duplicate",
    "start",
    "resume",
    "heal",
];

const TRIGGERS: [(&str, Trigger); 5] = [
    ("election", Trigger::Election),
    ("truncate", Trigger::Truncate),
    ("isr-change", Trigger::IsrChange),
    ("restart", Trigger::Restart),
    ("ack", Trigger::Ack),
];

/// Says what is wrong with a step, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

impl SyntaxError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        SyntaxError(message.into())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// A time such as `1s 500ms`. One with a huge number is not read, since humantime can panic on it.
pub fn parse_time(text: &str) -> Option<Duration> {
    let is_modest = |part: &str| part.bytes().filter(u8::is_ascii_digit).count() <= 10;
    let is_safe = text.len() <= 64 && text.split(char::is_alphabetic).all(is_modest);
    is_safe.then(|| humantime::parse_duration(text).ok())?
}

fn duration(text: &str) -> Result<Duration, SyntaxError> {
    match parse_time(text) {
        Some(duration) if duration <= MAX_WAIT => Ok(duration),
        Some(_) => Err(SyntaxError(format!(
            "`{text}` is too long; the limit is {}",
            format_duration(MAX_WAIT)
        ))),
        None => {
            Err(SyntaxError(format!("`{text}` is not a duration; write it like `200ms` or `2s`")))
        }
    }
}

fn number(text: &str, least: u32, most: u32) -> Result<u32, SyntaxError> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| {
        SyntaxError(format!("`{text}` is not a whole number from {least} to {most}"))
    })
}

fn processes(text: &str) -> Result<Aim, SyntaxError> {
    let aim: Aim = text.parse()?;
    if aim.has(Role::Clients) || aim.has(Role::Rest) {
        return Err(SyntaxError::new(
            "`clients` and `rest` can only be a side of a partition or a delay",
        ));
    }
    Ok(aim)
}

fn route(text: &str) -> Result<Route, SyntaxError> {
    let ((from, to), one_way) = match (text.split_once('|'), text.split_once("->")) {
        (Some(sides), None) if !sides.1.contains('|') => (sides, false),
        (None, Some(sides)) if !sides.1.contains("->") => (sides, true),
        _ => {
            return Err(SyntaxError::new(
                "give two sides, like `leader | rest`, or `leader -> n2` for one way",
            ));
        }
    };
    let route = Route { from: from.parse()?, to: to.parse()?, one_way };
    if route.from == route.to {
        return Err(SyntaxError::new("the two sides are the same"));
    }
    Ok(route)
}

fn packets(text: &str, fault: fn(Route, u8) -> Action) -> Result<Action, SyntaxError> {
    match text.strip_suffix('%').and_then(|text| text.rsplit_once(char::is_whitespace)) {
        Some((sides, percent)) => Ok(fault(route(sides)?, number(percent, 1, 100)? as u8)),
        None => Err(SyntaxError::new(
            "give two sides and a share of the packets, like `leader | rest 10%`",
        )),
    }
}

fn wait(text: &str) -> Result<Action, SyntaxError> {
    let (what, limit) = match text.split_once(" within ") {
        Some((what, limit)) => (what, Some(duration(limit.trim())?)),
        None => (text, None),
    };
    let condition = match first_word(what) {
        ("isr", "full") => Condition::IsrFull,
        ("isr", size) => Condition::IsrSize(number(size, 0, 99)? as usize),
        _ => match TRIGGERS.iter().find(|(name, _)| *name == what.trim()) {
            Some((_, trigger)) => Condition::Event(*trigger),
            None => {
                let known = TRIGGERS.iter().map(|(name, _)| *name).chain(["isr N", "isr full"]);
                return Err(SyntaxError(unknown_word("event", what, known)));
            }
        },
    };
    Ok(Action::Await(condition, limit))
}

fn action(text: &str) -> Result<Action, SyntaxError> {
    Ok(match first_word(text) {
        ("workload", "start") => Action::StartWorkload,
        ("workload", "stop") => Action::StopWorkload,
        ("workload", _) => {
            return Err(SyntaxError::new("write `workload start` or `workload stop`"));
        }
        ("produce", "") => Action::Produce(1),
        ("produce", count) => Action::Produce(number(count, 1, MAX_SENDS)?),
        ("sleep", time) => Action::Sleep(duration(time)?),
        ("await", rest) => wait(rest)?,
        ("focus", partition) => Action::Focus(number(partition, 0, u32::from(u16::MAX))?),
        ("kill", aim) => Action::Kill(processes(aim)?),
        ("stop", aim) => Action::Stop(processes(aim)?),
        ("pause", aim) => Action::Pause(processes(aim)?),
        ("power-off", rest) => match rest.strip_suffix(" torn") {
            Some(aim) => Action::PowerOff { aim: processes(aim)?, torn: true },
            None => Action::PowerOff { aim: processes(rest)?, torn: false },
        },
        ("wipe", aim) => Action::Wipe(processes(aim)?),
        ("transfer", "") => Action::Transfer(Aim::roles(&[Role::Follower])),
        ("transfer" | "elect", aim) => Action::Transfer(processes(aim)?),
        ("partition", sides) => Action::Partition(route(sides)?),
        ("delay", rest) => match rest.rsplit_once(char::is_whitespace) {
            Some((sides, time)) => {
                let time = duration(time)?;
                Action::Delay(route(sides)?, time)
            }
            None => return Err(SyntaxError::new("write it like `delay leader | rest 50ms`")),
        },
        ("loss", rest) => packets(rest, Action::Loss)?,
        ("reorder", rest) => packets(rest, Action::Reorder)?,
        ("duplicate", rest) => packets(rest, Action::Duplicate)?,
        ("start", aim) => Action::Start(processes(aim)?),
        ("resume", aim) => Action::Resume(processes(aim)?),
        ("heal", "") => Action::Heal(Healing::Deliver),
        ("heal", "reset") => Action::Heal(Healing::Reset),
        ("heal", _) => return Err(SyntaxError::new("write `heal` or `heal reset`")),
        (verb, _) => return Err(SyntaxError(unknown_word("live step", verb, VERBS))),
    })
}

impl FromStr for Step {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        match first_word(text) {
            ("try", rest) => Ok(Step { action: action(rest)?, optional: true }),
            _ => Ok(Step { action: action(text)?, optional: false }),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.optional { "try " } else { "" }, self.action)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.from, if self.one_way { "->" } else { "|" }, self.to)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Condition::IsrFull => f.write_str("isr full"),
            Condition::IsrSize(size) => write!(f, "isr {size}"),
            Condition::Event(trigger) => TRIGGERS
                .iter()
                .filter(|(_, known)| known == trigger)
                .try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // As one word, since a delay's time is the last word of its step.
        let time = |time: &Duration| format_duration(*time).to_string().replace(' ', "");
        match self {
            Action::StartWorkload => f.write_str("workload start"),
            Action::StopWorkload => f.write_str("workload stop"),
            Action::Produce(1) => f.write_str("produce"),
            Action::Produce(count) => write!(f, "produce {count}"),
            Action::Sleep(span) => write!(f, "sleep {}", time(span)),
            Action::Await(condition, None) => write!(f, "await {condition}"),
            Action::Await(condition, Some(limit)) => {
                write!(f, "await {condition} within {}", time(limit))
            }
            Action::Focus(partition) => write!(f, "focus {partition}"),
            Action::Kill(aim) => write!(f, "kill {aim}"),
            Action::Stop(aim) => write!(f, "stop {aim}"),
            Action::Pause(aim) => write!(f, "pause {aim}"),
            Action::PowerOff { aim, torn } => {
                write!(f, "power-off {aim}{}", if *torn { " torn" } else { "" })
            }
            Action::Wipe(aim) => write!(f, "wipe {aim}"),
            Action::Transfer(aim) => write!(f, "transfer {aim}"),
            Action::Partition(route) => write!(f, "partition {route}"),
            Action::Delay(route, span) => write!(f, "delay {route} {}", time(span)),
            Action::Loss(route, percent) => write!(f, "loss {route} {percent}%"),
            Action::Reorder(route, percent) => write!(f, "reorder {route} {percent}%"),
            Action::Duplicate(route, percent) => write!(f, "duplicate {route} {percent}%"),
            Action::Start(aim) => write!(f, "start {aim}"),
            Action::Resume(aim) => write!(f, "resume {aim}"),
            Action::Heal(Healing::Deliver) => f.write_str("heal"),
            Action::Heal(Healing::Reset) => f.write_str("heal reset"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_prints_as_it_is_written() {
        for text in [
            "workload start",
            "produce 3",
            "sleep 1s500ms",
            "try await isr 1 within 2s",
            "await truncate",
            "power-off leader,n2 torn",
            "partition leader -> controller",
            "delay leader | rest 1s50ms",
            "heal reset",
        ] {
            assert_eq!(text.parse::<Step>().unwrap().to_string(), text);
        }
        assert_eq!(
            "  partition  n1 , n2|rest ".parse::<Step>().unwrap().to_string(),
            "partition n1,n2 | rest"
        );
    }

    #[test]
    fn a_bad_step_says_how_to_mend_it() {
        for (text, mend) in [
            ("kil leader", "did you mean `kill`?"),
            ("kill", "say whom it hits"),
            ("kill clients", "side of a partition"),
            ("kill n1 n2", "commas"),
            ("partition leader", "two sides"),
            ("partition n1 | n2 | n3", "two sides"),
            ("delay n1 | n2", "not a duration"),
            ("sleep 200", "like `200ms`"),
            ("sleep 2h", "the limit is 1h"),
            ("produce 0", "from 1 to 1000"),
            ("await elections", "did you mean `election`?"),
            ("try try heal", "no live step `try`"),
        ] {
            let error = text.parse::<Step>().unwrap_err().to_string();
            assert!(error.contains(mend), "{text}: {error}");
        }
    }
}
