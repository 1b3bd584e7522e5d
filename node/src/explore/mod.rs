//! Searches every order of lockstep steps for lost or diverging records, as a model checker does,
//! but on the real replica and controller state machines.
//!
//! `hosts` runs one state machine at a time with its disk in memory. `transitions` caches the
//! results, so that each action runs once for each state of the nodes that it involves. `moves`
//! builds the steps of a whole cluster from those actions, and `search` tries them breadth first.

mod hosts;
mod moves;
mod search;
#[cfg(test)]
mod tests;
mod transitions;

use serde::Serialize;

use crate::config::Config;
use crate::settings::{Election, MAX_NODES, SettingError, Settings};

pub use search::MEMORY_LIMIT;

/// The most sends that a search can keep track of.
pub const MAX_RECORDS: u8 = 8;

/// The limits of a search: how many records, elections and crashes one scenario may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub records: u8,
    /// The most elections after epoch 0, counting transfers of leadership.
    pub elections: u8,
    /// The most kills, or `None` for any number.
    pub kills: Option<u8>,
    pub power_offs: u8,
}

/// The state space to search, which is given by a cluster's size and settings.
#[derive(Clone)]
pub struct Space(Config);

/// The result of an exhaustive search: how many states it visited, and why it ended.
#[derive(Clone, Debug)]
pub struct Exploration {
    /// The number of states visited. States that differ only in nodes' names count as one.
    pub states: u64,
    pub reached: Reached,
    pub end: End,
}

/// Counts of the risky situations that a search's moves reached, which show what it covered.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reached {
    pub truncations: u64,
    /// The elections held while a running member of the ISR had yet to hear of the last one.
    pub double_failovers: u64,
    pub shrinks_to_an_isr_of_one: u64,
}

/// The reason why an exhaustive search ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// No state within the bounds holds an anomaly.
    Exhausted,
    /// These steps lead to an anomaly, and no fewer steps do.
    Failure(AnomalyKind, Vec<String>),
    /// The caller had no more time.
    Stopped,
    OutOfMemory,
}

/// The kind of anomaly that the search found: a lost record, or logs that diverge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum AnomalyKind {
    /// The leader lacks a record that was acknowledged or served.
    Lost,
    /// A follower would keep another record than the leader's.
    Fork,
}

/// One path of steps through the state space, with the logs and the anomaly that the search
/// predicts at its end.
#[derive(Debug)]
pub struct Walk {
    pub steps: Vec<String>,
    /// For each replica that runs at the end, its HW and the values in its log.
    pub logs: Vec<Option<(u64, Vec<u64>)>>,
    pub harm: Option<AnomalyKind>,
}

impl Space {
    pub fn new(settings: Settings, nodes: usize) -> Result<Space, SettingError> {
        let objection = if !(1..=MAX_NODES).contains(&nodes) {
            format!("give from 1 to {MAX_NODES} nodes")
        } else if settings.partitions > 1 {
            "the search has one partition; drop partitions".into()
        } else if settings.election != Election::FirstInIsr {
            "the search lets every candidate win; drop election".into()
        } else {
            let names = (1..=nodes).map(|number| format!("n{number}")).collect();
            return Ok(Space(Config { names, settings, is_lockstep: true }));
        };
        Err(SettingError(objection))
    }

    /// Searches every state within `bounds`. `go_on` is given the number of states many times a
    /// second, and stops the search by returning false.
    pub fn explore(&self, bounds: Bounds, go_on: &mut dyn FnMut(u64) -> bool) -> Exploration {
        search::search(&mut moves::ClusterModel::new(&self.0, bounds), go_on)
    }

    /// Makes up to `length` moves, so that tests can compare the search with real processes.
    /// `choose` is given the number of possible moves, and picks one.
    pub fn walk(
        &self,
        bounds: Bounds,
        length: usize,
        choose: &mut dyn FnMut(usize) -> usize,
    ) -> Walk {
        let mut model = moves::ClusterModel::new(&self.0, bounds);
        let mut state = model.opening();
        let mut steps = Vec::new();
        for _ in 0..length {
            let mut moves = Vec::new();
            model.moves_from(&state, &mut moves);
            if moves.is_empty() {
                break;
            }
            let step;
            (step, state) = moves[choose(moves.len())];
            steps.push(step.to_string());
        }
        Walk { steps, logs: model.logs(&state), harm: model.harm(&state) }
    }
}
