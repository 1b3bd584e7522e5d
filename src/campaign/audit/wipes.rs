//! Finds when a run's faults wiped every replica of a partition, or the group's coordinator.

use std::collections::BTreeMap;

use floodmark_checker::Key;
use floodmark_history::{Assignments, Coordinated, Effect, NemesisAction, Observation, View};

/// The times, on the history's clock, of the last wipes that could have erased data for good.
#[derive(Default)]
pub(super) struct LastWipes {
    /// When one fault last wiped all the replicas of each partition.
    pub(super) of_partitions: BTreeMap<Key, u64>,
    /// When the group's coordinator was last wiped.
    pub(super) of_coordinator: Option<u64>,
}

impl LastWipes {
    pub(super) fn of(view: View<'_>) -> LastWipes {
        let mut wipes = LastWipes::default();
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

#[cfg(test)]
mod tests {
    use floodmark_checker::History;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wipe_takes_only_what_has_no_copy_elsewhere() {
        let wipe = json!({"id": 1, "step": "wipe n1", "nodes": ["n1"], "effect": "wiped"});
        let events = [
            (
                "observer",
                "run-start",
                json!({"format": 1, "nodes": ["n1", "n2"], "keys": [0, 1, 2]}),
            ),
            ("observer", "assignment", json!({"key": 0, "replicas": ["n1"]})),
            ("observer", "assignment", json!({"key": 1, "replicas": ["n1", "n2"]})),
            ("observer", "assignment", json!({"key": 2, "replicas": ["n2"]})),
            ("observer", "coordinator", json!({"of": "group"})),
            ("nemesis", "wipe", wipe),
        ];
        let mut lines = String::new();
        for (index, (process, f, value)) in events.into_iter().enumerate() {
            let event = json!({
                "index": index, "time": index, "type": "info",
                "process": process, "f": f, "value": value, "node": "n1",
            });
            lines += &format!("{event}\n");
        }
        let history = History::read(lines.as_bytes()).unwrap();
        let wipes = LastWipes::of(View::new(&history));
        assert_eq!(wipes.of_partitions, [(0_u32.into(), 5)].into());
        assert_eq!(wipes.of_coordinator, Some(5));
    }
}
