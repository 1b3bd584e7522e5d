//! Patterns that read a node's output: where it listens, and what happened to it.

use anyhow::Result;
use floodmark_history::{Electorate, Observation, TruncationRule};
use floodmark_nemesis::Host;
use floodmark_system::input::Source;
use floodmark_system::{Ability, DEFAULT_TOPIC, Description, Line, Observer};
use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::schema::{TargetToml, Text};

/// What a line of a node's output may stand for.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum EventKind {
    Election,
    IsrChange,
    Truncate,
    /// The node is about to exit on purpose.
    DeliberateExit,
    /// The node has stopped using its data folder, and runs on.
    DiskOffline,
}

floodmark_system::read_by_name!(EventKind, "kind");

/// The observer of a target file's nodes, which matches their output against the file's patterns.
pub(super) struct Patterns {
    announce: Option<Regex>,
    events: Vec<(EventKind, Regex)>,
    /// The system whose replicas and partitions a line may name.
    system: Description,
}

impl EventKind {
    /// The groups that its pattern must have, and those that it may.
    fn groups(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            EventKind::Election => (&["leader", "epoch"], &["partition", "isr"]),
            EventKind::IsrChange => (&["leader", "isr"], &["partition", "epoch"]),
            EventKind::Truncate => {
                (&["from", "to"], &["partition", "epoch", "leader", "hw", "rule"])
            }
            EventKind::DeliberateExit | EventKind::DiskOffline => (&[], &[]),
        }
    }
}

impl Patterns {
    pub(super) fn new(toml: &TargetToml, source: &Source) -> Result<Self> {
        let announce = toml.announce.as_ref();
        let events = toml.events.iter().map(|event| {
            compile(&event.pattern, event.kind.groups(), source).map(|regex| (event.kind, regex))
        });
        Ok(Patterns {
            announce: announce
                .map(|text| compile(text, (&["address"], &[]), source))
                .transpose()?,
            events: events.collect::<Result<_>>()?,
            system: Description::default(),
        })
    }

    pub(super) fn of(self, system: &Description) -> Self {
        Patterns { system: system.clone(), ..self }
    }
}

impl Observer for Patterns {
    fn shows(&self, ability: Ability) -> bool {
        let shown = [(EventKind::Election, Ability::Leader), (EventKind::IsrChange, Ability::Isr)];
        self.events.iter().any(|(kind, _)| shown.contains(&(*kind, ability)))
    }

    /// A line whose groups make no sense is no event.
    fn read(&self, _node: &Host, line: &str) -> (Option<u64>, Line) {
        let address = |regex: &Regex| regex.captures(line)?.name("address")?.as_str().parse().ok();
        if let Some(address) = self.announce.as_ref().and_then(address) {
            return (None, Line::Listening(address));
        }
        let event =
            |(kind, regex): &(_, Regex)| observe(*kind, &regex.captures(line)?, &self.system);
        (None, self.events.iter().find_map(event).unwrap_or(Line::Other))
    }
}

fn compile(text: &Text, (needed, optional): (&[&str], &[&str]), source: &Source) -> Result<Regex> {
    let error = |message: String| source.error(text.span().start, message);
    let regex = Regex::new(text.get_ref()).map_err(|why| error(format!("bad pattern: {why}")))?;
    let groups: Vec<&str> = regex.capture_names().flatten().collect();
    if let Some(missing) = needed.iter().find(|name| !groups.contains(name)) {
        return Err(error(format!("this pattern needs a group (?<{missing}>...)")));
    }
    let known = [needed, optional].concat();
    if let Some(odd) = groups.iter().find(|name| !known.contains(name)) {
        return Err(error(format!("`{odd}` is not one of its groups: {}", known.join(", "))));
    }
    Ok(regex)
}

fn observe(kind: EventKind, groups: &Captures, target: &Description) -> Option<Line> {
    let text = |name| groups.name(name).map(|found| found.as_str());
    let number = |name| text(name).map_or(Some(0), |text| text.parse::<u32>().ok());
    let offset = |name| text(name).map_or(Some(0), |text| text.parse::<u64>().ok());
    let replica = |word: &str| {
        let name = format!("n{}", word.strip_prefix('n').unwrap_or(word));
        target.topology.replicas().iter().any(|host| host.as_str() == name).then_some(name)
    };
    let key = target.logs.partition(DEFAULT_TOPIC, number("partition")?)?.into();
    let leader = text("leader").and_then(replica);
    let epoch = offset("epoch")?;
    let members = text("isr").unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric());
    let isr = members.filter(|word| !word.is_empty()).map(replica).collect::<Option<_>>()?;
    Some(Line::Observed(match kind {
        EventKind::DeliberateExit => return Some(Line::GivesUp),
        EventKind::DiskOffline => return Some(Line::DiskOffline),
        EventKind::Election => Observation::Election {
            key,
            leader: leader?,
            epoch,
            isr,
            drawn_from: Electorate::Unstated,
        },
        EventKind::IsrChange => Observation::IsrChange { key, leader, epoch, isr, elr: Vec::new() },
        EventKind::Truncate => {
            let from = offset("from")?;
            let to = offset("to")?;
            let hw = offset("hw")?;
            let leader = leader.unwrap_or_default();
            let rule = TruncationRule::deserialize(StrDeserializer::<Error>::new(
                text("rule").unwrap_or_default(),
            ))
            .ok()?;
            (to < from).then_some(Observation::Truncate {
                key,
                from,
                to,
                hw,
                epoch,
                leader,
                rule,
            })?
        }
    }))
}

#[cfg(test)]
mod tests {
    use floodmark_system::{Logs, Topology, replica_names};
    use serde_json::{Value, json};

    use super::*;

    /// The event's `value`, as the history would have it, for three replicas and two partitions.
    fn event(kind: &str, pattern: &str, line: &str) -> Option<Value> {
        let text = format!(
            "name = 'x'\n[[replica.process]]\ncommand = ['x']\n\
             [[event]]\nkind = '{kind}'\npattern = '{pattern}'"
        );
        let source = Source::new("t.toml".into(), &text);
        let patterns = Patterns::new(&source.parse().unwrap(), &source).unwrap();
        let topology = Topology::of_replicas(replica_names(3));
        let target =
            Description { topology, logs: Logs::of_one_topic(2), ..Description::default() };
        let (_, Line::Observed(seen)) = patterns.of(&target).read(&Host::new("n1"), line) else {
            return None;
        };
        let seen = serde_json::to_value(seen).unwrap();
        assert_eq!(seen["f"], kind);
        Some(seen["value"].clone())
    }

    #[test]
    fn an_election_says_nothing_of_its_electorate() {
        let won = event("election", r"(?<leader>\d) won (?<epoch>\d)", "2 won 7").unwrap();
        assert_eq!(
            won,
            json!({"key": 0, "leader": "n2", "epoch": 7, "isr": [], "drawn-from": "unstated"})
        );
    }

    #[test]
    fn an_isr_change_names_replicas_by_name_or_number() {
        let pattern = r"p(?<partition>\d+) e(?<epoch>\d+) under (?<leader>\S+): (?<isr>.*)";
        let read = |line| event("isr-change", pattern, line);
        assert_eq!(
            read("p1 e4 under 3: [n1, 3]").unwrap(),
            json!({"key": 1, "leader": "n3", "epoch": 4, "isr": ["n1", "n3"], "elr": []})
        );
        assert_eq!(
            read("p0 e5 under -1: []").unwrap(),
            json!({"key": 0, "leader": null, "epoch": 5, "isr": [], "elr": []})
        );
        assert_eq!(read("p0 e4 under 1: 1,4"), None, "there is no n4");
        assert_eq!(read("p2 e4 under 1: 1,2"), None, "there is no partition 2");
    }

    #[test]
    fn a_truncation_must_shorten_the_log() {
        let read = |line| event("truncate", r"cut (?<from>\S+) to (?<to>\S+)", line);
        assert_eq!(
            read("cut 9 to 5").unwrap(),
            json!({"key": 0, "from": 9, "to": 5, "hw": 0, "epoch": 0, "leader": "", "rule": "other"})
        );
        for line in ["cut 5 to 5", "cut 5 to 9", "cut 5 to -1", "cut 99999999999999999999 to 1"] {
            assert_eq!(read(line), None, "{line}");
        }
    }

    #[test]
    fn a_truncation_keeps_its_optional_groups() {
        let pattern =
            r"(?<partition>\d) (?<from>\d) (?<to>\d) (?<hw>\d) (?<epoch>\d) (?<leader>\w+)";
        assert_eq!(
            event("truncate", pattern, "1 9 5 4 7 n2").unwrap(),
            json!({"key": 1, "from": 9, "to": 5, "hw": 4, "epoch": 7, "leader": "n2", "rule": "other"})
        );
    }
}
