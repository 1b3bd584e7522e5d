//! Runs the breadth-first search over a cluster's states. States that differ only in the names of
//! nodes are stored once, under the least of their keys.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::moves::{ClusterModel, ClusterState, ScenarioTally};
use super::{End, Exploration};
use crate::settings::MAX_NODES;

/// The most bytes of memory that a search may use, by its own estimate.
pub const MEMORY_LIMIT: usize = 3_000_000_000;
const STATES_BETWEEN_CHECKS: usize = 2048;

/// A cluster's state packed into words: the controller, the tally, and then each host. The words of
/// hosts that the cluster lacks are zero.
type StateKey = [u32; MAX_NODES + 2];

/// Every state that the search has met, in the order of meeting, which makes it the queue too.
struct VisitedStates {
    /// How many words of a key are in use.
    width: usize,
    keys: Vec<u32>,
    parents: Vec<u32>,
    numbers: HashTable<u32>,
}

impl VisitedStates {
    fn len(&self) -> usize {
        self.parents.len()
    }

    fn key(&self, number: usize) -> &[u32] {
        &self.keys[number * self.width..][..self.width]
    }

    fn state(&self, number: usize) -> ClusterState {
        let key = self.key(number);
        let mut hosts = [0; MAX_NODES];
        hosts[..self.width - 2].copy_from_slice(&key[2..]);
        ClusterState { controller: key[0], tally: ScenarioTally::unpack(key[1]), hosts }
    }

    fn has(&self, key: &StateKey) -> bool {
        let key = &key[..self.width];
        self.numbers.find(hash(key), |&it| are_equal(self.key(it as usize), key)).is_some()
    }

    /// Stores a state unless it is known, and returns whether it was new.
    fn add(&mut self, key: &StateKey, parent: usize) -> bool {
        let VisitedStates { width, keys, parents, numbers } = self;
        let key = &key[..*width];
        let stored = |number: &u32| &keys[*number as usize * *width..][..*width];
        let entry =
            numbers.entry(hash(key), |it| are_equal(stored(it), key), |it| hash(stored(it)));
        let Entry::Vacant(place) = entry else { return false };
        place.insert(parents.len() as u32);
        keys.extend(key);
        parents.push(parent as u32);
        true
    }

    /// Estimates the memory in use, with room for the hash table to double. Capacity that a list
    /// has reserved but not touched takes no memory.
    fn bytes(&self) -> usize {
        (self.keys.len() + self.len()) * size_of::<u32>() + self.numbers.allocation_size() * 3
    }
}

fn hash(key: &[u32]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    key.iter().for_each(|&word| hasher.write_u32(word));
    hasher.finish()
}

/// Compares two keys. For so few words, this is quicker than the call that `==` makes.
fn are_equal(one: &[u32], other: &[u32]) -> bool {
    one.iter().zip(other).fold(0, |differences, (one, other)| differences | (one ^ other)) == 0
}

fn key_of(model: &ClusterModel, state: &ClusterState) -> StateKey {
    let controllers = model.tables.renamed_controllers(state.controller);
    let least = controllers.iter().min();
    let renamings = model.tables.renamings.iter().enumerate().zip(controllers);
    let keys =
        renamings.filter(|(_, it)| Some(*it) == least).map(|((number, names), controller)| {
            let mut key = StateKey::default();
            key[0] = *controller;
            key[1] = state.tally.pack();
            for (host, name) in state.hosts.iter().zip(names) {
                key[2 + name.index()] = model.tables.renamed_host(*host, number);
            }
            key
        });
    keys.min().unwrap_or_default()
}

pub(super) fn search(model: &mut ClusterModel, go_on: &mut dyn FnMut(u64) -> bool) -> Exploration {
    let mut visited = VisitedStates {
        width: model.nodes.len() + 2,
        keys: Vec::new(),
        parents: Vec::new(),
        numbers: HashTable::new(),
    };
    let opening = model.opening();
    visited.add(&key_of(model, &opening), 0);
    let mut moves = Vec::new();
    let mut successors = Vec::new();
    let mut next = 0;
    let end = 'search: loop {
        if next == visited.len() {
            break End::Exhausted;
        } else if next % STATES_BETWEEN_CHECKS == 0 {
            if !go_on(visited.len() as u64) {
                break End::Stopped;
            } else if visited.bytes() + model.tables.bytes() > MEMORY_LIMIT {
                break End::OutOfMemory;
            }
        }
        model.moves_from(&visited.state(next), &mut moves);
        // Looking the keys up in one go lets the processor wait for several at once.
        successors.extend(moves.drain(..).map(|(_, state)| (key_of(model, &state), state)));
        successors.retain(|(key, _)| !visited.has(key));
        for (key, state) in successors.drain(..) {
            if visited.add(&key, next)
                && let Some(harm) = model.harm(&state)
            {
                let reached = model.reached;
                let steps = steps_to_the_last(model, &visited, opening);
                model.reached = reached;
                break 'search End::Failure(harm, steps);
            }
        }
        next += 1;
    };
    Exploration { states: visited.len() as u64, reached: model.reached, end }
}

/// Returns the steps that lead to the state visited last. The stored states have their nodes
/// renamed, so the steps are found again from the opening state.
fn steps_to_the_last(
    model: &mut ClusterModel,
    visited: &VisitedStates,
    mut state: ClusterState,
) -> Vec<String> {
    let parent = |&number: &usize| Some(visited.parents[number] as usize).filter(|it| *it > 0);
    let path: Vec<_> = std::iter::successors(Some(visited.len() - 1), parent).collect();
    let step_to = |number: usize| {
        let mut moves = Vec::new();
        model.moves_from(&state, &mut moves);
        let leads_there =
            |(_, next): &(_, ClusterState)| key_of(model, next).starts_with(visited.key(number));
        let step;
        (step, state) = moves.into_iter().find(leads_there)?;
        Some(step.to_string())
    };
    path.into_iter().rev().map_while(step_to).collect()
}
