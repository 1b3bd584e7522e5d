//! Tests the comparison of the replicas' final logs.

use floodmark_checker::{Kind, OffsetRange};
use floodmark_history::{Ending, ReplicaLog};

use crate::script::{Script, leader_log, log, run_start};

fn with_follower(follower: ReplicaLog) -> Script {
    let records = [(0, 1), (1, 2), (2, 3)];
    let script = Script::default().sends(0, &records).poll(1, &records);
    script.log("n1", leader_log(&records)).log("n2", follower)
}

#[test]
fn replicas_diverge_by_value_or_by_epoch() {
    let outcome =
        with_follower(log(&[(0, 1), (1, 8), (2, 9)])).shows(&[(Kind::ReplicaDivergence, 2)]);
    assert_eq!(outcome.anomalies[0].range, Some(OffsetRange { first: 1, last: 2 }));
    assert_eq!(outcome.anomalies[0].nodes, ["n1", "n2"]);

    let in_epoch = |epoch| ReplicaLog { records: vec![(0, 1.into(), epoch)], ..log(&[(0, 1)]) };
    with_follower(in_epoch(Some(4))).shows(&[(Kind::ReplicaDivergence, 1)]);
    with_follower(in_epoch(None)).is_valid();
}

#[test]
fn a_short_log_an_uncommitted_tail_and_a_snapshot_are_not_divergence() {
    with_follower(log(&[(0, 1)])).is_valid();
    with_follower(ReplicaLog { high_watermark: 1, ..log(&[(0, 1), (1, 8)]) }).is_valid();
    with_follower(ReplicaLog { is_final: false, ..log(&[(0, 8)]) }).is_valid();
}

#[test]
fn a_log_is_joined_from_its_pieces_and_a_second_attempt_replaces_the_first() {
    let records = [(0, 1), (1, 2)];
    let piece = |records| ReplicaLog { complete: false, ..leader_log(records) };
    let script = || Script::default().sends(0, &records).poll(1, &records);
    script().log("n1", piece(&records[..1])).log("n1", piece(&records[1..])).is_valid();
    (script().log("n1", piece(&records)).log("n1", leader_log(&records[..1])))
        .shows(&[(Kind::LostWrite, 1)]);
}

#[test]
fn a_follower_may_not_lack_a_record_below_its_own_high_watermark() {
    let outcome = with_follower(log(&[(0, 1), (2, 3)])).shows(&[(Kind::ReplicaDivergence, 1)]);
    let hole = &outcome.anomalies[0];
    assert!(hole.summary.ends_with("At offset 1, n1 has value 2 (epoch 0) and n2 has no record."));
    assert_eq!(hole.nodes, ["n1", "n2"]);
    assert_eq!(hole.events, [8, 9]);

    let claims_all = |records| with_follower(ReplicaLog { high_watermark: 3, ..log(records) });
    claims_all(&[(0, 1)]).shows(&[(Kind::ReplicaDivergence, 2)]);
    claims_all(&[]).shows(&[(Kind::ReplicaDivergence, 3)]);
}

#[test]
fn a_gap_must_be_in_every_log() {
    let records = [(0, 1), (2, 2)];
    let beside = |follower| {
        let script = Script::default().sends(0, &records).poll(1, &records);
        let leader = ReplicaLog { high_watermark: 4, ..leader_log(&records) };
        script.log("n1", leader).log("n2", ReplicaLog { high_watermark: 4, ..log(follower) })
    };
    beside(&records).is_valid();
    beside(&[(0, 1), (1, 9), (2, 2)]).shows(&[(Kind::ReplicaDivergence, 1)]);
    beside(&[(0, 1), (2, 2), (3, 9)]).shows(&[(Kind::ReplicaDivergence, 1)]);
    beside(&[(0, 1), (2, 2), (4, 9)]).is_valid();
}

#[test]
fn a_log_is_not_held_to_what_lies_before_its_start_or_was_not_read() {
    let outcome = with_follower(log(&[(2, 3)])).is_valid();
    let [warning] = &outcome.warnings[..] else { panic!("{outcome:#?}") };
    assert!(warning.starts_with("n2's log of partition 0 starts at offset 2"), "{warning}");

    let part = |records| ReplicaLog { high_watermark: 3, complete: false, ..log(records) };
    assert!(with_follower(part(&[(0, 1)])).is_valid().warnings.is_empty());
    with_follower(part(&[])).is_valid();
    with_follower(part(&[(0, 1), (2, 3)])).shows(&[(Kind::ReplicaDivergence, 1)]);
}

#[test]
fn a_log_is_held_to_everything_from_the_start_that_it_reports() {
    let starting_at =
        |start| with_follower(ReplicaLog { log_start: Some(start), ..log(&[(2, 3)]) });
    starting_at(0).shows(&[(Kind::ReplicaDivergence, 2)]);
    starting_at(1).shows(&[(Kind::ReplicaDivergence, 1)]);
    assert!(starting_at(2).is_valid().warnings[0].contains("starts at offset 2"));
}

#[test]
fn retention_does_not_explain_a_first_record_that_nobody_sent() {
    let records = [(1, 2), (2, 3)];
    let with_stray = |script: Script, log_start| {
        let script = script.sends(0, &records).final_read(&records);
        let script = script.log("n1", ReplicaLog { log_start, ..leader_log(&records) });
        script.log("n2", log(&[(0, 9), (1, 2), (2, 3)])).run_end(Ending::Complete)
    };
    for log_start in [None, Some(0), Some(1)] {
        let outcome =
            with_stray(Script::run(run_start()), log_start).shows(&[(Kind::ReplicaDivergence, 1)]);
        assert!(outcome.anomalies[0].summary.ends_with("value 9 (epoch 0) and n1 has no record."));
    }
    // Another tool's history may begin when the log already has records.
    with_stray(Script::default(), Some(1)).is_valid();
    with_stray(Script::default(), None).shows(&[(Kind::ReplicaDivergence, 1)]);
}
