//! A history, with the parts that several sections read gathered once.

use floodmark_history::{History, Key, Mode, Observation, ObserverEvent, RunStart, View};

use super::axis::Axis;

pub(crate) struct Trace<'a> {
    pub(crate) view: View<'a>,
    /// Present in floodmark's own histories only.
    pub(crate) start: Option<&'a RunStart>,
    pub(crate) observations: Vec<ObserverEvent<'a>>,
    pub(crate) axis: Axis,
}

/// A step of a scenario.
pub(crate) struct ScenarioStep<'a> {
    pub(crate) number: u64,
    pub(crate) time: u64,
    pub(crate) text: &'a str,
    /// Added by the runner after the scenario's own.
    pub(crate) closing: bool,
}

impl<'a> Trace<'a> {
    pub(crate) fn new(history: &'a History) -> Self {
        let view = View::new(history);
        let (first, last) = view.time_span();
        Trace {
            view,
            start: view.run_start(),
            observations: view.observations().collect(),
            axis: Axis::spanning(first, last),
        }
    }

    /// Event number `index`, if it is the observer's. Prefer this to [`View::event`], which would
    /// turn a replica's whole log into text each time that an anomaly cites it.
    pub(crate) fn observed(&self, index: u64) -> Option<ObserverEvent<'a>> {
        let position = self.observations.binary_search_by_key(&index, |seen| seen.index).ok()?;
        Some(self.observations[position])
    }

    /// What `node` reported of its replica of `key`.
    pub(crate) fn reports(
        &self,
        node: &str,
        key: Option<&Key>,
    ) -> impl Iterator<Item = &ObserverEvent<'a>> {
        let of_node = self.observations.iter().filter(move |seen| seen.node == Some(node));
        of_node.filter(move |seen| seen.observation.replica_key() == key)
    }

    /// Each time that the nodes which hold `key` were named, and those nodes.
    pub(crate) fn assignments(
        &self,
        key: Option<&Key>,
    ) -> impl Iterator<Item = (u64, &'a [String])> {
        self.observations.iter().filter_map(move |seen| match seen.observation {
            Observation::Assignment { key: of, replicas } if Some(of) == key => {
                Some((seen.time, &replicas[..]))
            }
            _ => None,
        })
    }

    /// The steps of a scenario that someone wrote. Those of a random run only repeat its faults.
    pub(crate) fn steps(&self) -> impl Iterator<Item = ScenarioStep<'a>> {
        let scripted = self.start.is_some_and(|start| start.mode != Mode::Random);
        self.observations.iter().filter_map(move |seen| match seen.observation {
            Observation::Step { number, text, closing } if scripted => {
                Some(ScenarioStep { number: *number, time: seen.time, text, closing: *closing })
            }
            _ => None,
        })
    }
}
