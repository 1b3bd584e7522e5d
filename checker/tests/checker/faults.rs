//! Tests which faults count as proved and tested, so that a pass can rest on them.

use floodmark_history::{Fault, Mode, Nemesis, Observation, Proof, RunStart};

use crate::script::{Script, run_start};

const LOG: [(u64, i64); 2] = [(0, 1), (1, 2)];

impl Script {
    fn asking_for(faults: &[&str], mode: Mode) -> Self {
        let faults = faults.iter().map(ToString::to_string).collect();
        Script::run(RunStart { faults, mode, ..run_start() })
    }

    fn tried(self, kind: &str, id: u64) -> Self {
        self.nemesis(Nemesis::Fault(Fault { kind: kind.into(), id, ..Fault::default() }))
    }

    fn proof(self, id: u64) -> Self {
        self.nemesis(Nemesis::Proof(Proof { id, evidence: "n1 is gone".into() }))
    }

    fn proved(self, kind: &str, id: u64) -> Self {
        self.tried(kind, id).proof(id)
    }

    fn closing(self) -> Self {
        self.observe("n1", Observation::Step { number: 1, text: "probe".into(), closing: true })
    }
}

#[test]
fn a_fault_counts_once_it_is_proved() {
    let killed = || {
        let script = Script::asking_for(&["kill"], Mode::Random).sends(0, &LOG[..1]);
        script.tried("kill", 1).sends(0, &LOG[1..])
    };
    killed().close(&LOG).is_unknown("none took effect");
    killed().proof(2).close(&LOG).is_unknown("none took effect");
    let outcome = killed().proof(1).proof(1).close(&LOG).is_valid();
    assert_eq!((outcome.stats.faults, outcome.warnings.len()), (1, 0));
}

#[test]
fn faults_are_counted_by_kind_and_a_kind_that_was_never_proved_is_named() {
    let script = Script::asking_for(&["kill", "pause", "wipe"], Mode::Random).proved("kill", 1);
    let script = script.sends(0, &LOG[..1]).proved("kill", 2).tried("kill", 3).tried("pause", 4);
    let outcome = script.sends(0, &LOG[1..]).proved("kill", 5).close(&LOG).is_valid();
    let kinds = outcome.stats.faults_by_kind.iter();
    assert_eq!(
        kinds.map(|(kind, it)| (kind.as_str(), it.tried, it.proved, it.tested)).collect::<Vec<_>>(),
        [("kill", 4, 3, 1), ("pause", 1, 0, 0), ("wipe", 0, 0, 0)]
    );
    assert_eq!((outcome.stats.faults, outcome.stats.faults_tested), (3, 1));
    assert_eq!(outcome.warnings, ["asked for and never proved, so not tested: pause and wipe"]);
}

#[test]
fn random_faults_need_acknowledgements_on_both_sides_and_the_probe_is_none() {
    let reason = "no fault had records acknowledged both before and after it";
    let run = |mode| Script::asking_for(&["kill"], mode);
    run(Mode::Random).proved("kill", 1).sends(0, &LOG).close(&LOG).is_unknown(reason);
    let only_the_probe_follows = |mode| {
        let script = run(mode).sends(0, &LOG[..1]).proved("kill", 1);
        script.closing().sends(0, &LOG[1..]).close(&LOG)
    };
    only_the_probe_follows(Mode::Random).is_unknown(reason);
    assert_eq!(only_the_probe_follows(Mode::Live).is_valid().stats.faults_tested, 1);
}
