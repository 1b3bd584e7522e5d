//! When a run's faults wiped every copy of something.

use std::collections::BTreeMap;

use floodmark_checker::Key;
use floodmark_history::{Assignments, Coordinated, Effect, NemesisAction, Observation, View};

/// Times are on the history's clock.
#[derive(Default)]
pub(super) struct Wipes {
    /// When one fault last wiped all the replicas of each partition.
    pub(super) of_partitions: BTreeMap<Key, u64>,
    /// When the group's coordinator was last wiped.
    pub(super) of_coordinator: Option<u64>,
}

impl Wipes {
    pub(super) fn of(view: View<'_>) -> Wipes {
        let mut wipes = Wipes::default();
        let Some(start) = view.run_start() else { return wipes };
        let mut assigned = Assignments::default();
        let mut coordinator = None;
        let mut observations = view.observations().peekable();
        for event in view.nemesis() {
            while let Some(earlier) = observations.next_if(|it| it.index < event.index) {
                assigned.observe(earlier.observation);
                if let Observation::Coordinator { of: Coordinated::Group } = earlier.observation {
                    coordinator = earlier.node;
                }
            }
            let NemesisAction::Own(action) = event.action else { continue };
            let Some(wipe) = action.fault().filter(|it| it.effect == Effect::Wiped) else {
                continue;
            };
            for key in &start.keys {
                let replicas = assigned.replicas(key).unwrap_or(&start.nodes);
                if replicas.iter().all(|node| wipe.nodes.contains(node)) {
                    wipes.of_partitions.insert(key.clone(), event.time);
                }
            }
            if wipe.nodes.iter().any(|node| Some(node.as_str()) == coordinator) {
                wipes.of_coordinator = Some(event.time);
            }
        }
        wipes
    }
}
