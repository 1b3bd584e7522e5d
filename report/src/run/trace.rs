//! This module gathers, once, the parts of a history that several sections of a run's page read.

use floodmark_history::{History, Key, Mode, Observation, ObserverEvent, RunStart, View};

use super::axis::Axis;

/// A history, with its `run-start` event, its observer events and its time axis ready for use.
pub(crate) struct Trace<'a> {
    pub(crate) view: View<'a>,
    /// The `run-start` event, which only floodmark's own histories have.
    pub(crate) start: Option<&'a RunStart>,
    pub(crate) observations: Vec<ObserverEvent<'a>>,
    pub(crate) axis: Axis,
}

/// One step of the scenario that was run, with the time at which it began.
pub(crate) struct ScenarioStep<'a> {
    pub(crate) number: u64,
    pub(crate) time: u64,
    pub(crate) text: &'a str,
    /// Whether floodmark added this step after the scenario's own steps.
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

    /// Returns event number `index`, if it is the observer's. Prefer this to [`View::event`], which
    /// would turn a replica's whole log into text each time that an anomaly cites it.
    pub(crate) fn observed(&self, index: u64) -> Option<ObserverEvent<'a>> {
        let position = self.observations.binary_search_by_key(&index, |seen| seen.index).ok()?;
        Some(self.observations[position])
    }

    /// Returns the events in which `node` reported on its replica of `key`.
    pub(crate) fn reports(
        &self,
        node: &str,
        key: Option<&Key>,
    ) -> impl Iterator<Item = &ObserverEvent<'a>> {
        let of_node = self.observations.iter().filter(move |seen| seen.node == Some(node));
        of_node.filter(move |seen| seen.observation.replica_key() == key)
    }

    /// Returns each replica assignment of `key`, as its time and the nodes that it names.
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

    /// Returns the steps of a scenario that someone wrote. A random run gives none, since its steps
    /// only repeat its faults.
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
