//! A scenario's `[expect]`: which anomalies must and must not appear, and where.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use anyhow::Result;
use floodmark_nemesis::netns;
use floodmark_node::Strategy;
use floodmark_system::Description;
use floodmark_system::input::{Scalar, Source};
use floodmark_words::{nearest_word, unknown_word};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::Expectation;
use crate::system::Choice;
use crate::terminal::{harmless, remark};

/// The key of the kinds for every strategy that has no key of its own.
pub(super) const OTHERS: &str = "others";
/// The key of the cases that depend on more than the strategy.
const WHEN: &str = "when";
/// The key of the number of runs in which the anomalies must show at least once.
pub(super) const ONCE_IN: &str = "once-in";
pub(super) const MOST_RUNS: u32 = 1000;

/// A scenario's `[expect]` table after it has been checked. Each of its lists is tried in order.
#[derive(Debug)]
pub(crate) struct Expect {
    when: Vec<(WhenCondition, Expectation)>,
    strategies: Vec<(WhenCondition, Expectation)>,
    pub(super) once_in: Option<u32>,
}

/// The target, release and settings that a `when` case applies to.
#[derive(Debug, Default)]
struct WhenCondition {
    target: Option<Spanned<String>>,
    version: Option<String>,
    settings: BTreeMap<Spanned<String>, String>,
    /// Whether the user has been warned of this case. One command makes many plans of a scenario,
    /// and warns once.
    warned: OnceLock<()>,
}

impl WhenCondition {
    fn is_about(&self, target: &Description) -> bool {
        // `0.10` matches 0.10.2, and `0.1` does not.
        let has_version =
            |version: &String| format!("{}.", target.version).starts_with(&format!("{version}."));
        self.target.as_ref().is_none_or(|name| *name.get_ref() == target.name)
            && self.version.as_ref().is_none_or(has_version)
    }

    fn holds_for(&self, target: &Description) -> bool {
        let is_set = |(key, value): (&Spanned<String>, _)| {
            target.configuration.settings.get(key.get_ref()) == Some(value)
        };
        self.is_about(target) && self.settings.iter().all(is_set)
    }

    /// A warning if it names a target that is unknown here. That may be some other target file's name.
    fn unknown_target(&self, target: &Description, source: &Source) -> Option<String> {
        let name = self.target.as_ref()?;
        let named = Choice::NAMED.map(|it| it.to_string());
        let known = || named.iter().chain([&target.name]).map(String::as_str);
        let hint = match nearest_word(name.get_ref(), known()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "it needs a target file with that `name`".into(),
        };
        let message = format!("this case covers nothing, as the target is not `{name}`; {hint}");
        known().all(|it| it != name.get_ref()).then(|| source.error_at(name, message).to_string())
    }
}

impl Expect {
    pub(super) fn new(layout: ExpectTable, source: &Source) -> Result<Self> {
        let mut when = Vec::new();
        let mut strategies = Vec::new();
        for WhenTable { target, version, settings, kinds } in layout.when {
            let name = target.as_ref().map(|name| name.get_ref().as_str());
            let setting = |(key, Scalar(value)): (Spanned<String>, Scalar)| {
                let value = source.word(&key, |key| Choice::canonical_value(name, key, &value))?;
                Ok((key, value))
            };
            let settings = settings.into_iter().map(setting).collect::<Result<_>>()?;
            let condition = WhenCondition { target, version, settings, ..WhenCondition::default() };
            when.push((condition, Expectation::parse(&kinds, source)?));
        }
        let (others, named): (Vec<_>, Vec<_>) =
            layout.strategies.iter().partition(|(key, _)| key.get_ref() == OTHERS);
        for (name, kinds) in named {
            let strategy: Strategy = name.get_ref().parse().map_err(|_| {
                let known: Vec<String> =
                    Strategy::all().map(|strategy| strategy.to_string()).collect();
                let known = known.iter().map(String::as_str).chain([OTHERS, WHEN, ONCE_IN]);
                source.error_at(name, unknown_word("strategy", name.get_ref(), known))
            })?;
            let key = Spanned::new(name.span(), "strategy".to_owned());
            let settings = [(key, strategy.to_string())].into();
            let condition = WhenCondition { settings, ..WhenCondition::default() };
            strategies.push((condition, Expectation::parse(kinds, source)?));
        }
        for (_, kinds) in others {
            strategies.push((WhenCondition::default(), Expectation::parse(kinds, source)?));
        }
        if let Some(runs) =
            layout.once_in.as_ref().filter(|it| !(1..=MOST_RUNS).contains(it.get_ref()))
        {
            return Err(source.error_at(runs, format!("give from 1 to {MOST_RUNS} runs")));
        }
        let is_invalid = |(_, it): &(_, Expectation)| matches!(it, Expectation::Invalid { .. });
        if let Some(runs) = &layout.once_in
            && !when.iter().chain(&strategies).any(is_invalid)
        {
            let message = format!("`{ONCE_IN}` needs an anomaly to expect; name one, or drop it");
            return Err(source.error_at(runs, message));
        }
        Ok(Expect { when, strategies, once_in: layout.once_in.map(Spanned::into_inner) })
    }

    /// Refuses a `when` case that names this target, and a setting that it does not have. Warns of
    /// one that names no known target: stored files have those, and must still open.
    pub(super) fn check_settings(&self, target: &Description, source: &Source) -> Result<()> {
        let cases = self.when.iter().map(|(condition, _)| condition);
        // On netns hosts the command starts over, and has warned before that.
        for condition in cases.clone().filter(|_| !netns::is_inside()) {
            if let Some(warning) = condition.unknown_target(target, source) {
                condition.warned.get_or_init(|| remark(&harmless(&format!("warning: {warning}"))));
            }
        }
        let stranger = cases
            .filter(|condition| condition.target.is_some() && condition.is_about(target))
            .flat_map(|condition| condition.settings.keys())
            .find(|key| !target.configuration.settings.contains_key(key.get_ref()));
        stranger.map_or(Ok(()), |key| {
            let known = target.configuration.settings.keys().map(String::as_str);
            Err(source.error_at(key, unknown_word("setting", key.get_ref(), known)))
        })
    }

    /// What a `when` case says of this target, if one does.
    pub(crate) fn conditional(&self, target: &Description) -> Option<Expectation> {
        first_match(&self.when, target)
    }

    /// What should come of the file's own settings, under the target's strategy. A strategy that
    /// the file does not list should be valid.
    pub(crate) fn by_strategy(&self, target: &Description) -> Expectation {
        first_match(&self.strategies, target).unwrap_or(Expectation::Valid)
    }
}

fn first_match(
    cases: &[(WhenCondition, Expectation)],
    target: &Description,
) -> Option<Expectation> {
    let (_, expectation) = cases.iter().find(|(condition, _)| condition.holds_for(target))?;
    Some(expectation.clone())
}

/// The names of kinds of anomaly, as a file lists them.
type Kinds = Vec<Spanned<String>>;

/// A scenario's `[expect]` table as it is written.
#[derive(Debug, Default)]
pub(super) struct ExpectTable {
    when: Vec<WhenTable>,
    once_in: Option<Spanned<u32>>,
    strategies: Vec<(Spanned<String>, Kinds)>,
}

/// An `[[expect.when]]` table as it is written.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct WhenTable {
    target: Option<Spanned<String>>,
    version: Option<String>,
    #[serde(default)]
    settings: BTreeMap<Spanned<String>, Scalar>,
    kinds: Kinds,
}

// This is written by hand, because `#[serde(flatten)]` would lose the line numbers.
impl<'de> Deserialize<'de> for ExpectTable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(ExpectTable::default())
    }
}

impl<'de> Visitor<'de> for ExpectTable {
    type Value = ExpectTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of strategies and their anomalies")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<ExpectTable, A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            match key.get_ref().as_str() {
                ONCE_IN => self.once_in = Some(map.next_value()?),
                WHEN => self.when = map.next_value()?,
                _ => self.strategies.push((key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use floodmark_system::Configuration;

    use super::*;

    fn expected(target: &str, version: &str, settings: &[(&str, &str)]) -> String {
        let text = r#"
            high-watermark = ["lost-write", "!duplicate"]
            others = ["unseen"]
            [[when]]
            target = "kafka"
            version = "0.10"
            kinds = ["replica-divergence"]
            [[when]]
            settings = { min-isr = 3 }
            kinds = []
        "#;
        let source = Source::new("test".into(), text);
        let target = Description {
            name: target.into(),
            version: version.into(),
            configuration: Configuration {
                settings: settings.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
                ..Configuration::default()
            },
            ..Description::default()
        };
        let expect = Expect::new(source.parse().unwrap(), &source).unwrap();
        expect.conditional(&target).unwrap_or_else(|| expect.by_strategy(&target)).to_string()
    }

    #[test]
    fn the_first_case_that_matches_decides() {
        assert_eq!(
            expected("builtin", "0.10.0", &[("strategy", "own-hw")]),
            "lost-write, no duplicate"
        );
        assert_eq!(
            expected("builtin", "0.1.0", &[("strategy", "own-hw"), ("min-isr", "3")]),
            "valid"
        );
        assert_eq!(expected("builtin", "0.1.0", &[("strategy", "kip595")]), "unseen");
        assert_eq!(expected("kafka", "0.10.2", &[("min-isr", "3")]), "replica-divergence");
        assert_eq!(expected("kafka", "0.100.2", &[]), "unseen");
    }
}
