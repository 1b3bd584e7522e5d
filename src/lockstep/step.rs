//! The steps of a lockstep scenario.

use std::fmt;

use floodmark_nemesis::Host;
use floodmark_system::input::step_number;
use floodmark_words::unknown_word;

use crate::fault::{FaultKind, KILL, POWER_OFF};
use crate::schedule::MAX_SENDS;

/// One step of a lockstep scenario.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) action: Action,
    /// Whether the step is written with `try`, so that the cluster may refuse it.
    pub(crate) optional: bool,
}

/// What a lockstep step does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Produce(u32),
    ProduceTo(Host),
    Fetch(Host),
    FetchOne(Host),
    FetchDropReply(Host),
    Reconcile(Host),
    Admit(Host),
    Settle(Option<Host>),
    Evict(Host),
    Kill(Host),
    KillUnnoticed(Host),
    PowerOff { node: Host, keep: u64 },
    Start(Host),
    Elect(Host),
    ElectUnclean(Host),
    ElectAny,
}

/// Each verb, and how its steps are written.
const FORMS: [(&str, &str); 10] = [
    ("produce", "`produce`, `produce N` or `produce to NODE`"),
    ("fetch", "`fetch NODE`, `fetch NODE one` or `fetch NODE drop-reply`"),
    ("reconcile", "`reconcile NODE`"),
    ("admit", "`admit NODE`"),
    ("settle", "`settle` or `settle NODE`"),
    ("evict", "`evict NODE`"),
    ("kill", "`kill NODE` or `kill NODE unnoticed`"),
    ("power-off", "`power-off NODE keep N`"),
    ("start", "`start NODE`"),
    ("elect", "`elect NODE`, `elect NODE unclean` or `elect any`"),
];

impl Step {
    /// Parses a step for a cluster of these replicas. The error says how to mend it.
    pub(crate) fn parse(text: &str, replicas: &[Host]) -> Result<Step, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let (optional, words) = match words.split_first() {
            Some((&"try", rest)) => (true, rest),
            _ => (false, &words[..]),
        };
        let node = |name: &str| {
            let known = replicas.iter().find(|host| host.as_str() == name);
            known
                .cloned()
                .ok_or_else(|| unknown_word("node", name, replicas.iter().map(Host::as_str)))
        };
        let action = match *words {
            ["produce"] => Action::Produce(1),
            ["produce", count] => Action::Produce(step_number(count, 1, MAX_SENDS)?),
            ["produce", "to", name] => Action::ProduceTo(node(name)?),
            ["admit", name] => Action::Admit(node(name)?),
            ["fetch", name, "one"] => Action::FetchOne(node(name)?),
            ["fetch", name] => Action::Fetch(node(name)?),
            ["fetch", name, "drop-reply"] => Action::FetchDropReply(node(name)?),
            ["reconcile", name] => Action::Reconcile(node(name)?),
            ["settle"] => Action::Settle(None),
            ["settle", name] => Action::Settle(Some(node(name)?)),
            ["evict", name] => Action::Evict(node(name)?),
            ["kill", name] => Action::Kill(node(name)?),
            ["kill", name, "unnoticed"] => Action::KillUnnoticed(node(name)?),
            ["power-off", name, "keep", keep] => Action::PowerOff {
                node: node(name)?,
                keep: keep.parse().map_err(|_| format!("`{keep}` is not a number of records"))?,
            },
            ["start", name] => Action::Start(node(name)?),
            ["elect", "any"] => Action::ElectAny,
            ["elect", name] => Action::Elect(node(name)?),
            ["elect", name, "unclean"] => Action::ElectUnclean(node(name)?),
            _ => {
                let verb = words.first().copied().unwrap_or_default();
                return Err(match FORMS.iter().find(|(known, _)| *known == verb) {
                    Some((_, form)) => format!("write it as {form}"),
                    None => unknown_word("lockstep step", verb, FORMS.map(|(known, _)| known)),
                });
            }
        };
        Ok(Step { action, optional })
    }

    /// Whether it does anything that a healthy cluster would not do by itself.
    pub(crate) fn is_disruptive(&self) -> bool {
        use Action::*;
        matches!(
            self.action,
            FetchDropReply(_) | Evict(_) | Kill(_) | KillUnnoticed(_) | PowerOff { .. }
        )
    }

    /// The fault that this step is certain to inject, if the scenario runs to its end.
    pub(crate) fn fault(&self) -> Option<FaultKind> {
        let kills = matches!(self.action, Action::Kill(_) | Action::KillUnnoticed(_));
        let cuts_power = matches!(self.action, Action::PowerOff { .. });
        kills.then_some(&KILL).or(cuts_power.then_some(&POWER_OFF)).filter(|_| !self.optional)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.optional {
            f.write_str("try ")?;
        }
        match &self.action {
            Action::Produce(1) => f.write_str("produce"),
            Action::Produce(count) => write!(f, "produce {count}"),
            Action::ProduceTo(node) => write!(f, "produce to {node}"),
            Action::Admit(node) => write!(f, "admit {node}"),
            Action::FetchOne(node) => write!(f, "fetch {node} one"),
            Action::Fetch(node) => write!(f, "fetch {node}"),
            Action::FetchDropReply(node) => write!(f, "fetch {node} drop-reply"),
            Action::Reconcile(node) => write!(f, "reconcile {node}"),
            Action::Settle(None) => f.write_str("settle"),
            Action::Settle(Some(node)) => write!(f, "settle {node}"),
            Action::Evict(node) => write!(f, "evict {node}"),
            Action::Kill(node) => write!(f, "kill {node}"),
            Action::KillUnnoticed(node) => write!(f, "kill {node} unnoticed"),
            Action::PowerOff { node, keep } => write!(f, "power-off {node} keep {keep}"),
            Action::Start(node) => write!(f, "start {node}"),
            Action::Elect(node) => write!(f, "elect {node}"),
            Action::ElectUnclean(node) => write!(f, "elect {node} unclean"),
            Action::ElectAny => f.write_str("elect any"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Step, String> {
        Step::parse(text, &[Host::new("n1"), Host::new("n2")])
    }

    #[test]
    fn a_step_prints_as_it_is_written() {
        for text in [
            "try produce 2",
            "fetch n2 drop-reply",
            "settle",
            "produce to n1",
            "fetch n2 one",
            "admit n2",
            "power-off n1 keep 0",
            "elect n2 unclean",
        ] {
            assert_eq!(parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_bad_step_says_how_to_mend_it() {
        for (text, mend) in [
            ("fetch n3", "use one of n1, n2"),
            ("fetsh n2", "did you mean `fetch`?"),
            ("power-off n1", "`power-off NODE keep N`"),
            ("produce -1", "from 1 to 1000"),
            ("", "use one of produce"),
        ] {
            assert!(parse(text).unwrap_err().contains(mend), "{text}");
        }
    }
}
