//! Counts how many faults of each kind were tried, were proved, and tested something.

use std::collections::BTreeMap;

use floodmark_history::tables::Tables;
use floodmark_history::{Effect, Mode, Nemesis, Observation, Phase};
use foldhash::HashSet;

use crate::FaultCounts;

pub(super) fn by_kind(history: &Tables) -> BTreeMap<String, FaultCounts> {
    let asked = history.run_start().into_iter().flat_map(|start| &start.faults);
    let mut kinds: BTreeMap<_, _> = asked.map(|it| (it.clone(), FaultCounts::default())).collect();
    let proof = |(_, action): (_, &Nemesis)| {
        if let Nemesis::Proof(it) = action { Some(it.id) } else { None }
    };
    let mut proofs: HashSet<u64> = history.nemesis().filter_map(proof).collect();

    // In a scenario, the closing probe counts as a send after the fault. Under random faults, only
    // the workload's sends count.
    let is_random = history.run_start().is_some_and(|start| start.mode == Mode::Random);
    let closing =
        |(_, seen): &(_, &Observation)| matches!(seen, Observation::Step { closing: true, .. });
    let probes = history.observations().filter(closing).last().filter(|_| is_random).map(|it| it.0);
    let acknowledged = || {
        let calls = history.calls.rows().iter().filter(|call| call.outcome == Phase::Ok);
        let sends = calls.filter(|call| call.sends > 0);
        sends.filter(|call| probes.is_none_or(|probes| call.invoke < probes))
    };
    let span = (!proofs.is_empty()).then(|| {
        acknowledged().map(|call| call.end()).min().zip(acknowledged().map(|call| call.end()).max())
    });

    let mut waiting = HashSet::default();
    for (event, action) in history.nemesis() {
        let Some(fault) = action.fault().filter(|fault| !fault.repair) else { continue };
        // A fault that waited for its moment was counted when it began to wait.
        if fault.effect == Effect::Intercepted {
            waiting.insert(fault.id);
        } else if waiting.contains(&fault.id) {
            continue;
        }
        let counts = kinds.entry(fault.kind.clone()).or_default();
        let is_proved = proofs.remove(&fault.id);
        let is_within = span.flatten().is_some_and(|(first, last)| first < event && event < last);
        counts.tried += 1;
        counts.proved += u64::from(is_proved);
        counts.tested += u64::from(is_proved && is_within);
    }
    kinds
}
