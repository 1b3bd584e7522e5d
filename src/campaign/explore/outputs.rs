//! Writes the results of searches to `explore.json`, and puts them in words for the terminal and a
//! comparison.

use std::path::Path;

use anyhow::Result;
use floodmark_node::explore::{End, MEMORY_LIMIT, Reached};
use floodmark_words::{count, list};
use serde_json::json;

use super::Search;
use crate::run::folder;
use crate::terminal::{self, BAD, DOUBTFUL, GOOD, PLAIN};

const FORMAT: u32 = 1;
const FILE: &str = "explore.json";

pub(crate) const LEFT_OUT: &str =
    "messages that arrive late, a crash within a step, retries, and a controller that fails";

impl Search {
    /// The search's bounds in words, such as `2 records and 1 election`.
    pub(crate) fn size(&self) -> String {
        list(self.sizes())
    }

    fn sizes(&self) -> [String; 2] {
        [
            count(self.bounds.records.into(), "record"),
            count(self.bounds.elections.into(), "election"),
        ]
    }

    fn faults(&self) -> [String; 2] {
        let kills = self.bounds.kills.map(|kills| count(kills.into(), "kill"));
        [
            kills.unwrap_or("any number of kills".into()),
            count(self.bounds.power_offs.into(), "power-off"),
        ]
    }

    pub(crate) fn bounds_in_words(&self) -> String {
        list([self.sizes(), self.faults()].concat())
    }

    pub(crate) fn states(&self) -> String {
        count(self.found.states, "state")
    }

    pub(crate) fn reached(&self) -> String {
        let Reached { truncations, double_failovers, shrinks_to_an_isr_of_one } =
            self.found.reached;
        let [truncations, failovers, shrinks] = [
            (truncations, "truncation"),
            (double_failovers, "double failover"),
            (shrinks_to_an_isr_of_one, "shrink"),
        ]
        .map(|(number, noun)| count(number, noun));
        format!("{truncations}, {failovers}, {shrinks} to an ISR of one")
    }

    /// A few words on how it ended.
    pub(crate) fn outcome(&self) -> String {
        match &self.found.end {
            End::Exhausted if self.bounds.elections == 0 => "no election was tried".into(),
            End::Exhausted => "no failure".into(),
            End::Failure(harm, steps) => format!("{harm} in {}", count(steps.len() as u64, "step")),
            End::Stopped => "out of time".into(),
            End::OutOfMemory => format!("out of its {} GB", MEMORY_LIMIT / 1_000_000_000),
        }
    }

    pub(crate) fn steps(&self) -> Option<&[String]> {
        let End::Failure(_, steps) = &self.found.end else { return None };
        Some(steps)
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        json!({
            "format": FORMAT,
            "strategy": self.subject.strategy.to_string(),
            "states": self.found.states,
            "exhausted": self.found.end == End::Exhausted,
            "records": self.bounds.records,
            "elections": self.bounds.elections,
            "kills": self.bounds.kills,
            "power-offs": self.bounds.power_offs,
            "reached": self.found.reached,
            "steps": self.steps(),
            "seconds": self.took.as_secs_f64(),
        })
    }

    pub(crate) fn write(&self, out: &Path) -> Result<()> {
        folder::create(out)?;
        folder::write_json(&out.join(FILE), &self.to_json())
    }
}

pub(crate) fn write_all(searches: &[Search], out: &Path) -> Result<()> {
    let each: Vec<_> = searches.iter().map(Search::to_json).collect();
    folder::write_json(&out.join(FILE), &json!({ "format": FORMAT, "searches": each }))
}

/// A line for each search, and then the steps of each failure and what the others reached.
pub(crate) fn table(searches: &[Search]) -> String {
    let headings = ["", "found", "within", "searched"].map(|it| (PLAIN.bold(), it.to_owned()));
    let line = |search: &Search| {
        let style = match search.found.end {
            End::Exhausted => GOOD,
            End::Failure(..) if search.subject.strategy.is_safe() => BAD,
            _ => DOUBTFUL,
        };
        let name = (PLAIN, search.subject.strategy.to_string());
        vec![name, (style, search.outcome()), (PLAIN, search.size()), (PLAIN, search.states())]
    };
    let detail = |search: &Search| {
        let steps = search.steps().map(|steps| steps.join("; "));
        let text = steps.unwrap_or_else(|| format!("reached {}", search.reached()));
        vec![(PLAIN, search.subject.strategy.to_string()), (PLAIN, text)]
    };
    let lines: Vec<_> = [headings.into()].into_iter().chain(searches.iter().map(line)).collect();
    let details: Vec<_> = searches.iter().map(detail).collect();
    let faults = searches.first().map(|search| list(search.faults())).unwrap_or_default();
    format!(
        "{}\n{}\nWith {faults}. Each failure has failed on real processes.\nThe search leaves out {LEFT_OUT}.\n",
        terminal::table(&lines),
        terminal::table(&details)
    )
}
