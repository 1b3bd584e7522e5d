//! What the faults at points inside a node share: how a step names points, and how a trap is set.

use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_history::{self as history, Effect};
use floodmark_system::{Parts, Point, PointTrap, Points};
use floodmark_words::{list, nearest_word};
use rand::RngExt;

use super::holds::OpenHold;
use super::{Draw, HoldName, Injection, Preparation, StepOutcome, preparation};
use crate::cluster::HostsKind;
use crate::schedule::first_word;

/// The most parts that a sample may be one of.
const MOST_PARTS: u32 = 1 << 20;
/// Shrinking tries each point of a sample that has no more than these.
const FEW_POINTS: usize = 6;

/// The nodes start with a probe at each of their points.
pub(super) static PROBES: Preparation =
    Preparation { before_launch: |cluster| part(&cluster.parts)?.install(), ..preparation::NONE };

pub(super) fn lacks_points(parts: &Parts, _: HostsKind) -> Option<&'static str> {
    parts.points.is_none().then_some("has no points inside its nodes; --target kafka has")
}

fn part(parts: &Parts) -> Result<&dyn Points> {
    parts.points.as_deref().context("the system has no points")
}

/// The points at which a fault waits.
#[derive(Clone, derive_more::Display)]
pub(super) enum PointSet {
    #[display("{_0}")]
    Named(String),
    /// The points that touch shared state are dealt into so many `parts`, and this is one of those.
    #[display("sample {}/{parts}", part + 1)]
    Sample { part: u32, parts: u32 },
}

impl PointSet {
    /// Reads the points at the start of a step's words, and returns the words after them.
    pub(super) fn parse(text: &str) -> Result<(PointSet, &str), String> {
        let (word, rest) = first_word(text);
        if word.eq_ignore_ascii_case("sample") {
            let (fraction, rest) = first_word(rest);
            let sample = PointSet::sample(fraction);
            return Ok((
                sample.ok_or("write a sample as one of some parts, like `sample 3/16`")?,
                rest,
            ));
        }
        match word.split_once('.') {
            Some((class, method)) if !class.is_empty() && !method.is_empty() => {
                Ok((PointSet::Named(word.into()), rest))
            }
            _ => {
                Err("name a point first, as `Class.method`; `floodmark list points` has them"
                    .into())
            }
        }
    }

    fn sample(fraction: &str) -> Option<PointSet> {
        let (number, parts) = fraction.split_once('/')?;
        let part = number.parse::<u32>().ok()?.checked_sub(1)?;
        let parts = parts.parse().ok().filter(|&parts| part < parts && parts <= MOST_PARTS)?;
        Some(PointSet::Sample { part, parts })
    }

    /// Draws a sample of one part in `least` to `most`, which are powers of two.
    pub(super) fn draw(draw: &mut Draw<'_>, least: u32, most: u32) -> PointSet {
        let parts = 1 << draw.random.random_range(least.ilog2()..=most.ilog2());
        PointSet::Sample { part: draw.random.random_range(0..parts), parts }
    }

    fn has(&self, point: &Point) -> bool {
        match self {
            PointSet::Named(name) => point.names().any(|it| it.eq_ignore_ascii_case(name)),
            PointSet::Sample { part, parts } => {
                point.touches_shared_state && point.lot() % parts == *part
            }
        }
    }

    fn members(&self, parts: &Parts) -> Result<Vec<Point>> {
        Ok(part(parts)?.list()?.iter().filter(|point| self.has(point)).cloned().collect())
    }

    /// How to mend the step, if it names a point that the system lacks.
    pub(super) fn objection(&self, parts: &Parts) -> Option<String> {
        let PointSet::Named(name) = self else { return None };
        let all = match parts.points.as_ref()?.list() {
            Ok(all) => all,
            Err(error) => return Some(format!("{error:#}")),
        };
        if all.iter().any(|point| self.has(point)) {
            return None;
        }
        let names = || all.iter().map(|point| point.name.as_str());
        let method = name.rsplit('.').next().unwrap_or_default();
        let has_method = |other: &&str| other.ends_with(&format!(".{method}"));
        let advice = match nearest_word(name, names()).or_else(|| names().find(has_method)) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`floodmark list points` has them".into(),
        };
        Some(format!("this release has no point `{name}`; {advice}"))
    }

    /// Smaller sets that together have the same points, for shrinking to try in order.
    pub(super) fn narrower(&self, system: &Parts) -> Vec<PointSet> {
        let (&PointSet::Sample { part, parts }, Ok(members)) = (self, self.members(system)) else {
            return Vec::new();
        };
        if members.len() <= FEW_POINTS {
            return members.into_iter().map(|point| PointSet::Named(point.name)).collect();
        }
        let split = |ways: u32| {
            (0..ways)
                .map(move |way| PointSet::Sample { part: part + way * parts, parts: parts * ways })
        };
        let splits =
            [2, 4, 8].into_iter().filter(|ways| parts * ways <= MOST_PARTS).flat_map(split);
        splits.filter(|set| members.iter().any(|point| set.has(point))).collect()
    }
}

/// What a step says of its trap, besides whom it hits.
#[derive(Clone)]
pub(super) struct TrapStep {
    pub(super) points: PointSet,
    pub(super) time: Option<Duration>,
    pub(super) repeats: bool,
    pub(super) name: Option<HoldName>,
}

impl Injection<'_> {
    /// Sets a trap on the nodes that the step names, whether or not they run. `prepare` is given
    /// the fault's event before any thread can be caught. The proof comes with the first that is.
    pub(super) async fn at_points(
        &mut self,
        step: &TrapStep,
        prepare: impl FnOnce(history::Fault),
    ) -> Result<StepOutcome> {
        let Injection { cluster, fault, .. } = *self;
        if let Some(refusal) = self.open.holds.refusal(step.name.as_ref()) {
            return Ok(refusal);
        }
        let probes = part(&cluster.parts)?;
        let mut nodes = self.aimed();
        nodes.retain(|node| probes.has_probes(node));
        if nodes.is_empty() {
            return Ok(StepOutcome::Refused("no node with points has that name or role".into()));
        }
        let place = match &step.points {
            PointSet::Named(name) => name.clone(),
            sample => format!("a point of {sample}"),
        };
        let event = history::Fault {
            effect: Effect::Intercepted,
            summary: format!("{} at {place}", (fault.kind.summary)(&list(&nodes))),
            ..fault.kind.event(fault.to_string(), &nodes)
        };
        let id = cluster.record_fault(event.clone());
        prepare(history::Fault { id, ..event });

        let outcome = StepOutcome::on(&nodes);
        let points = step.points.members(&cluster.parts)?;
        let trap = PointTrap { fault: id, nodes, points, time: step.time, repeats: step.repeats };
        let hold = probes.arm(&cluster.nodes, trap).await?;
        let name = step.name.clone();
        self.open.holds.add(OpenHold { name, fault: id, hold, is_inside_a_node: true });
        Ok(outcome)
    }
}
