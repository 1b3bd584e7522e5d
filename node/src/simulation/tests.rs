//! Runs the simulation over many seeds: the safe strategies must pass them all, and the unsafe ones
//! must be caught.
//!
//! With `FLOODMARK_SEED` set, the test of a safe strategy runs only that seed, and prints its every
//! event.

use std::env;
use std::panic::{self, AssertUnwindSafe};

use strum::VariantArray;

use super::Simulation;
use super::coverage::Coverage;
use super::disk_faults::DiskFault;
use super::oracle::Violation;

const QUICK_SEEDS: u64 = 200;
const LONG_SEEDS: u64 = 100_000;
/// How many seeds an unsafe strategy may survive.
const SEEDS_TO_CATCH: u64 = 3_000;

/// Runs one seed and returns its coverage. It panics if the run fails.
fn run(strategy: &str, seed: u64, is_traced: bool) -> Coverage {
    let mut simulation =
        Simulation { is_traced, ..Simulation::new(strategy.parse().unwrap(), seed) };
    let problem = match panic::catch_unwind(AssertUnwindSafe(|| simulation.run())) {
        Ok(Ok(())) => return simulation.coverage,
        Ok(Err(violation)) => violation.to_string(),
        Err(_) => "the panic above".to_owned(),
    };
    panic!(
        "{strategy} fails with seed {seed} at {:?}: {problem}\nTo run it again with a trace:\n  \
         FLOODMARK_SEED={seed} cargo test -p floodmark-node --lib {strategy}_is_safe \
         -- --nocapture",
        simulation.now
    );
}

fn assert_safe(strategy: &str, seeds: u64) {
    if let Ok(seed) = env::var("FLOODMARK_SEED") {
        run(strategy, seed.parse().expect("FLOODMARK_SEED must be a whole number"), true);
        return;
    }
    let mut total = Coverage::default();
    (0..seeds).for_each(|seed| total.add(&run(strategy, seed, false)));
    println!("{strategy}, {seeds} seeds: {:?}", total.counts().collect::<Vec<_>>());
    for (point, count) in total.counts() {
        assert!(count > 0, "{seeds} seeds of {strategy} never reached {point:?}");
    }
}

/// Asserts that some seed makes the strategy lose committed records or diverge from them.
fn assert_caught(strategy: &str) {
    let harm = |seed| match Simulation::new(strategy.parse().unwrap(), seed).run() {
        Err(harm @ (Violation::Lost(..) | Violation::Diverged(..))) => Some((seed, harm)),
        _ => None,
    };
    let (seed, harm) = (0..SEEDS_TO_CATCH).find_map(harm).expect("no seed shows any harm");
    println!("{strategy} fails with seed {seed}: {harm}");
}

#[test]
fn kip279_is_safe() {
    assert_safe("kip279", QUICK_SEEDS);
}

#[test]
fn kip595_is_safe() {
    assert_safe("kip595", QUICK_SEEDS);
}

#[test]
#[ignore = "takes minutes even with --release"]
fn both_safe_strategies_pass_100_000_seeds() {
    assert_safe("kip279", LONG_SEEDS);
    assert_safe("kip595", LONG_SEEDS);
}

#[test]
fn one_failing_disk_at_a_time_loses_nothing() {
    let mut met = Vec::new();
    for (seed, strategy) in (0..QUICK_SEEDS * 2).zip(["kip279", "kip595"].into_iter().cycle()) {
        let simulation = Simulation::new(strategy.parse().unwrap(), seed);
        let Some(mut simulation) = simulation.with_failing_disks() else { continue };
        if let Err(violation) = simulation.run() {
            panic!("{strategy} fails with seed {seed} after {:?}: {violation}", simulation.damage);
        }
        met.extend(simulation.damage.unwrap());
    }
    for damage in DiskFault::VARIANTS {
        assert!(met.iter().filter(|&it| it == damage).count() > 20, "{damage:?} is too rare");
    }
}

#[test]
fn own_hw_is_caught() {
    assert_caught("own-hw");
}

#[test]
fn leader_hw_is_caught() {
    assert_caught("leader-hw");
}

#[test]
fn epoch_start_is_caught() {
    assert_caught("epoch-start");
}

#[test]
fn kip101_is_caught() {
    assert_caught("kip101");
}

#[test]
fn a_seed_repeats_its_run() {
    assert_eq!(run("kip595", 1, false), run("kip595", 1, false));
    assert_ne!(run("kip595", 1, false), run("kip595", 2, false));
}
