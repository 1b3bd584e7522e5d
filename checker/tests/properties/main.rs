//! Tests properties of the checker over simulated runs. `PROPTEST_CASES` asks for more cases.

mod cleanup;
mod events;
mod plant;
mod simulation;

use events::{KEYS, Naming, SimulatedEvent, judge};
use floodmark_checker::{Kind, Verdict};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;
use simulation::Simulation;
use strum::VariantArray;

fn config(cases: u32) -> ProptestConfig {
    let asked = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok());
    ProptestConfig {
        cases: asked.unwrap_or(cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn moves(most: usize) -> impl Strategy<Value = Vec<u64>> {
    prop::collection::vec(any::<u64>(), 0..most)
}

fn correct(is_own: bool, moves: &[u64]) -> Vec<SimulatedEvent> {
    let mut simulation = Simulation::new(is_own);
    simulation.play(moves);
    simulation.close()
}

fn planted(kind: Kind, key: usize, is_own: bool, moves: &[u64], at: Index) -> Vec<SimulatedEvent> {
    let (before, after) = moves.split_at(at.index(moves.len() + 1));
    plant::run(kind, key, Simulation::new(is_own || plant::needs_observer(kind)), [before, after])
}

fn namings() -> impl Strategy<Value = Naming> {
    let keys = Just(vec![json!(2), json!("0"), json!(1 << 30), json!("a \"b\""), json!("é")]);
    let shift = prop_oneof![0..1u64 << 40, Just(u64::from(u32::MAX) - 9), Just((1 << 63) - 999)];
    (keys.prop_shuffle(), shift)
        .prop_map(|(keys, shift)| Naming { keys: keys[..KEYS].to_vec(), shift })
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_correct_history_is_valid(is_own: bool, moves in moves(500)) {
        let lines = Naming::default().lines(&correct(is_own, &moves));
        let outcome = judge(&lines);
        prop_assert_eq!(outcome.verdict, Verdict::Valid, "{}\n{:#?}", lines.join("\n"), outcome);
    }

    #[test]
    fn a_log_may_drop_only_what_its_cleanup_allows(moves in moves(120)) {
        for &plant in cleanup::Plant::VARIANTS {
            let lines = cleanup::history(&moves, plant);
            let outcome = judge(&lines);
            let is_right = match plant.anomaly() {
                Some(kind) => outcome.counts.contains_key(&kind),
                None => outcome.verdict == Verdict::Valid,
            };
            prop_assert!(is_right, "{}\n{plant:?}: {:?} {:#?}", lines.join("\n"), outcome.reasons, outcome.anomalies);
        }
    }

    #[test]
    fn names_and_offsets_change_nothing(
        kind in prop::option::of(select(plant::kinds())),
        is_own: bool,
        moves in moves(200),
        at: Index,
        naming in namings(),
    ) {
        let events = match kind {
            Some(kind) => planted(kind, 0, is_own, &moves, at),
            None => correct(is_own, &moves),
        };
        let [plain, renamed] = [Naming::default(), naming].map(|naming| {
            let outcome = judge(&naming.lines(&events));
            let mut findings: Vec<_> = (outcome.anomalies.iter())
                .map(|found| (found.kind, found.count, found.offset.map(|at| at - naming.shift)))
                .collect();
            findings.sort_unstable();
            (outcome.verdict, outcome.counts, outcome.allowed, outcome.stats, findings)
        });
        prop_assert_eq!(plain, renamed);
    }
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn a_planted_anomaly_is_found(key in 0..KEYS, is_own: bool, moves in moves(200), at: Index) {
        for kind in plant::kinds() {
            let lines = Naming::default().lines(&planted(kind, key, is_own, &moves, at));
            let outcome = judge(&lines);
            prop_assert!(outcome.counts.contains_key(&kind), "{}\nno {}", lines.join("\n"), kind);
            prop_assert_eq!(outcome.verdict, Verdict::Invalid);
        }
    }

    #[test]
    fn a_correct_run_that_is_cut_off_is_unknown(moves in moves(150)) {
        let lines = Naming::default().lines(&correct(true, &moves));
        for prefix in (1..lines.len()).map(|length| &lines[..length]) {
            let found = judge(prefix);
            prop_assert_eq!(found.verdict, Verdict::Unknown, "{}\n{:#?}", prefix.join("\n"), found);
        }
    }
}

/// Without this, a simulation that had stopped interleaving or rebalancing would pass unnoticed.
#[test]
fn the_simulation_does_what_kafka_allows() {
    let scramble = |n: u64| (n * n).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) / 7;
    let moves: Vec<u64> = (0..10_000).map(scramble).collect();
    let outcome = judge(&Naming::default().lines(&correct(false, &moves)));
    assert_eq!(outcome.verdict, Verdict::Valid, "{outcome:#?}");
    assert!(outcome.stats.failed > 0 && outcome.stats.indeterminate > 0);
    for kind in [Kind::G0, Kind::IntSendSkip, Kind::PollSkip, Kind::IntNonmonotonicPoll] {
        assert!(outcome.allowed.contains_key(&kind), "no {kind} in {:?}", outcome.allowed);
    }
}
