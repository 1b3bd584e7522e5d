//! Every order of lockstep's steps, tried on the real cores with disks in memory.
//!
//! `machines` drives one core at a time, and `tables` remembers what came of it, so a core runs once
//! for each of its own states. `moves` puts the steps together from that, and `search` goes breadth first.

mod machines;
mod moves;
mod search;
mod tables;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::config::Config;
use crate::settings::{Election, MAX_NODES, SettingError, Settings};

pub use search::MEMORY_LIMIT;

/// The most sends that a search can keep track of.
pub const MAX_RECORDS: u8 = 8;

/// How much may happen in one scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub records: u8,
    /// After epoch 0, and with transfers.
    pub elections: u8,
    /// `None` for any number.
    pub kills: Option<u8>,
    pub power_offs: u8,
}

/// A cluster that can be searched.
#[derive(Clone)]
pub struct Space(Config);

#[derive(Clone, Debug)]
pub struct Exploration {
    /// Those that differ only in the names of nodes count as one.
    pub states: u64,
    pub reached: Reached,
    pub end: End,
}

/// How many of the moves that were tried did each of these.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reached {
    pub truncations: u64,
    /// Elections while a running member of the ISR had yet to hear of the last one.
    pub double_failovers: u64,
    pub shrinks_to_an_isr_of_one: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// No state within the bounds holds an anomaly.
    Exhausted,
    /// No fewer steps lead to an anomaly.
    Failure(Harm, Vec<String>),
    /// The caller had no more time.
    Stopped,
    OutOfMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Harm {
    /// The leader lacks a record that was acknowledged or served.
    Lost,
    /// A follower would keep another record than the leader's.
    Fork,
}

/// Some steps, and where the search believes that they lead.
#[derive(Debug)]
pub struct Walk {
    pub steps: Vec<String>,
    /// For each replica that runs at the end, its HW and the values in its log.
    pub logs: Vec<Option<(u64, Vec<u64>)>>,
    pub harm: Option<Harm>,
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

    /// `go_on` is given the number of states, many times a second.
    pub fn explore(&self, bounds: Bounds, go_on: &mut dyn FnMut(u64) -> bool) -> Exploration {
        search::search(&mut moves::Game::new(&self.0, bounds), go_on)
    }

    /// Makes up to `length` moves, so that tests can hold the search to real processes. `choose` is
    /// given the number of possible moves, and picks one.
    pub fn walk(
        &self,
        bounds: Bounds,
        length: usize,
        choose: &mut dyn FnMut(usize) -> usize,
    ) -> Walk {
        let mut game = moves::Game::new(&self.0, bounds);
        let mut state = game.opening();
        let mut steps = Vec::new();
        for _ in 0..length {
            let mut moves = Vec::new();
            game.moves_from(&state, &mut moves);
            if moves.is_empty() {
                break;
            }
            let step;
            (step, state) = moves[choose(moves.len())];
            steps.push(step.to_string());
        }
        Walk { steps, logs: game.logs(&state), harm: game.harm(&state) }
    }
}
