//! Tests the checks for records that are missing, misplaced or should not be there.

use floodmark_checker::{Kind, OffsetRange};
use floodmark_history::{Ending, Observation, Phase};

use crate::script::{Script, leader_log, log, polled, run_start, sent, unanswered};

#[test]
fn a_write_missing_from_the_leader_is_lost_even_if_it_was_read() {
    let script = Script::run(run_start()).sends(0, &[(0, 1)]).rewound_read(&[(0, 1)]);
    let outcome = (script.sends(1, &[(0, 2)]).close(&[(0, 2)]))
        .shows(&[(Kind::LostWrite, 1), (Kind::InconsistentOffsets, 1)]);
    let lost = serde_json::to_value(&outcome.anomalies[0]).unwrap();
    let expected = serde_json::json!({
        "cause": {
            "kind": "unknown",
            "summary": "The cause is not known: the history does not record what the replicas did.",
            "story": [{
                "time-ns": 1_000_000, "event": 1, "observed": true,
                "text": "value 1 sent, the first of those at offset 0",
            }],
        },
        "kind": "lost-write", "key": "0", "offset": 0, "value": 1, "count": 1, "acknowledged": true,
        "values": [1],
        "summary": "1 acknowledged record is missing from the final log of the leader, n1: \
                    value 1 at offset 0 of partition 0.",
        "events": [1, 2, 6, 14],
    });
    assert_eq!(lost, expected);
}

#[test]
fn without_logs_a_write_is_lost_once_a_poll_gets_past_it() {
    let script = Script::default().sends(0, &[(0, 1), (1, 2)]).poll(1, &[(1, 2)]);
    assert_eq!(script.shows(&[(Kind::LostWrite, 1)]).anomalies[0].value, Some(1.into()));
}

#[test]
fn one_truncation_is_one_finding_with_its_skip_under_it() {
    let records: Vec<_> = (0..1002).map(|n| (3 * n as u64, n)).collect();
    let script = Script::default().sends(0, &records).rewound_read(&[(0, 0), (3003, 1001)]);
    let outcome = script.shows(&[(Kind::LostWrite, 1000), (Kind::IntPollSkip, 1)]);
    let [lost] = &outcome.anomalies[..] else { panic!("{outcome:#?}") };
    assert_eq!((lost.count, lost.range), (1000, Some(OffsetRange { first: 3, last: 3000 })));
    assert_eq!(lost.consequences[0].kind, Kind::IntPollSkip);
}

#[test]
fn an_unacknowledged_record_does_not_split_a_truncation() {
    let heirs = [(0, 4), (1, 5), (2, 6)];
    let script = Script::run(run_start()).call(1, Phase::Info, &[unanswered(0, 2)]);
    // The old leader answers its last send only after the new one has filled those offsets.
    let late = [sent(0, 2, 3)];
    let script = script.sends(0, &[(0, 1)]).begin(0, &late).sends(2, &heirs);
    let outcome = script.end(0, Phase::Ok, &late).close(&heirs).check();
    let lost = &outcome.anomalies[0];
    assert_eq!((lost.count, lost.range), (2, Some(OffsetRange { first: 0, last: 2 })));
}

#[test]
fn counts_stay_complete_when_the_list_is_cut() {
    let records: Vec<_> = (0..300).map(|n| (n as u64, n)).collect();
    let kept: Vec<_> = records.iter().copied().skip(1).step_by(2).collect();
    let outcome = (Script::default().sends(0, &records).poll(1, &kept))
        .shows(&[(Kind::LostWrite, 150), (Kind::IntPollSkip, 149)]);
    assert_eq!(outcome.anomalies.len(), 100);
}

#[test]
fn a_served_value_that_was_never_acknowledged_is_a_lost_read_only() {
    let script = Script::run(run_start()).call(0, Phase::Info, &[unanswered(0, 1)]);
    let script = script.poll(1, &[(0, 1)]).call(2, Phase::Info, &[unanswered(0, 2)]);
    script.close(&[(0, 2)]).shows(&[(Kind::LostRead, 1), (Kind::InconsistentOffsets, 1)]);
}

#[test]
fn sends_of_unknown_outcome_may_be_there_or_not() {
    let script = Script::run(run_start()).call(0, Phase::Info, &[unanswered(0, 1)]);
    let script = script.call(1, Phase::Info, &[unanswered(0, 2)]).begin(2, &[unanswered(0, 3)]);
    script.close(&[(0, 3), (1, 1)]).is_valid();
}

#[test]
fn a_write_beyond_the_final_read_is_unseen() {
    let script = Script::default().sends(0, &[(0, 1), (1, 2)]).rewound_read(&[(0, 1)]);
    script.shows(&[(Kind::Unseen, 1)]);
}

#[test]
fn a_write_that_the_leader_holds_and_does_not_serve_is_unseen() {
    let script = Script::default().sends(0, &[(0, 1), (1, 2)]).rewound_read(&[(0, 1)]);
    script.log("n1", leader_log(&[(0, 1), (1, 2)])).shows(&[(Kind::Unseen, 1)]);
}

#[test]
fn half_of_a_transaction_is_torn_if_the_final_read_is_known_to_have_passed_it() {
    let sent = || Script::default().call(0, Phase::Info, &[unanswered(0, 1), unanswered(0, 2)]);
    let inside = [(0, 1)];
    let beyond = [(0, 1), (3, 3)];
    let doubt = "may have stopped inside a transaction";
    sent().rewound_read(&inside).is_unknown(doubt);
    sent().final_read(&inside).shows(&[(Kind::TornTransaction, 1)]);

    // Until it is seen, the transaction may still be open, and write after another's record.
    sent().sends(1, &beyond[1..]).rewound_read(&beyond).is_unknown(doubt);
    let seen_first = sent().poll(2, &inside).sends(1, &beyond[1..]);
    seen_first.rewound_read(&beyond).shows(&[(Kind::TornTransaction, 1)]);
}

#[test]
fn a_log_owes_a_transaction_from_when_it_was_first_seen_whenever_its_info_comes() {
    let steps = [unanswered(0, 1), unanswered(0, 2)];
    let begun = || Script::default().begin(0, &steps);
    let seen_first = || begun().poll(1, &[(0, 1)]).log("n1", leader_log(&[(0, 1)]));
    seen_first().shows(&[(Kind::LostWrite, 1)]);
    seen_first().end(0, Phase::Info, &steps).shows(&[(Kind::LostWrite, 1)]);
    begun().log("n1", leader_log(&[])).poll(1, &[(0, 1)]).is_unknown("no final read");
}

#[test]
fn a_retry_does_not_commit_the_transaction_that_it_repeats() {
    let script = Script::default().call(0, Phase::Info, &[unanswered(0, 1), unanswered(0, 2)]);
    script.sends(1, &[(0, 1)]).rewound_read(&[(0, 1)]).is_valid();
}

#[test]
fn a_value_at_two_offsets_is_a_duplicate() {
    let script = Script::default().sends(0, &[(4, 1)]).poll(1, &[(2, 1), (4, 1)]);
    let outcome = script.shows(&[(Kind::Duplicate, 1)]);
    assert_eq!(
        outcome.anomalies[0].summary,
        "Value 1 is in partition 0 more than once, at offsets 2 and 4."
    );
}

#[test]
fn values_are_unique_within_a_key_only() {
    let script = Script::default().call(0, Phase::Ok, &[sent(0, 0, 1), sent(1, 5, 1)]);
    script.call(1, Phase::Ok, &[polled(0, &[(0, 1)]), polled(1, &[(5, 1)])]).is_valid();
}

#[test]
fn a_failed_send_must_not_be_served_even_to_a_failed_poll() {
    let failed = || Script::default().call(0, Phase::Fail, &[unanswered(0, 1)]);
    failed().call(1, Phase::Fail, &[polled(0, &[(0, 1)])]).shows(&[(Kind::G1a, 1)]);
    failed().sends(0, &[(0, 1)]).poll(1, &[(0, 1)]).is_valid();
}

#[test]
fn a_value_sent_to_another_key_is_a_phantom() {
    let script = Script::default().call(0, Phase::Ok, &[sent(1, 0, 1)]).poll(1, &[(0, 1)]);
    script.shows(&[(Kind::Phantom, 1)]);
}

#[test]
fn a_read_may_precede_the_acknowledgement_but_not_the_send() {
    Script::default().poll(1, &[(0, 1)]).sends(0, &[(0, 1)]).shows(&[(Kind::FutureRead, 1)]);
    Script::default().overlap(&[polled(0, &[(0, 1)])], &[sent(0, 0, 1)]).is_valid();
}

#[test]
fn a_transaction_must_not_read_its_own_send() {
    let script = Script::default().call(0, Phase::Ok, &[sent(0, 0, 1), polled(0, &[(0, 1)])]);
    script.shows(&[(Kind::PrecommittedRead, 1)]);
}

#[test]
fn a_misordered_send_is_shown_under_the_loss_of_either_record() {
    for (process, kind) in [(0, Kind::NonmonotonicSend), (1, Kind::StaleAppend)] {
        for kept in [(5, 1), (2, 2)] {
            let script = Script::default().sends(0, &[(5, 1)]).sends(process, &[(2, 2)]);
            let script = script.poll(2, &[kept]).log("n1", leader_log(&[kept]));
            let outcome = script.shows(&[(Kind::LostWrite, 1), (kind, 1)]);
            assert_eq!(outcome.anomalies.len(), 1);
            assert_eq!(outcome.anomalies[0].consequences[0].kind, kind);
        }
    }
}

#[test]
fn only_a_lost_write_of_ok_sends_is_acknowledged() {
    // Reading a part of the `info` call commits the rest.
    let script = Script::default().call(0, Phase::Info, &[unanswered(0, 1), unanswered(0, 2)]);
    let script = script.poll(1, &[(0, 1)]).log("n1", leader_log(&[(0, 1)]));
    let lost = &script.shows(&[(Kind::LostWrite, 1)]).anomalies[0];
    assert!(lost.summary.starts_with("1 committed record") && !lost.acknowledged, "{lost:#?}");
    assert_eq!(serde_json::json!(lost).get("acknowledged"), None);

    let script = Script::default().sends(0, &[(0, 1)]).rewound_read(&[]);
    assert!(!script.shows(&[(Kind::Unseen, 1)]).anomalies[0].acknowledged);
}

#[test]
fn a_complete_final_read_proves_a_loss_whichever_logs_were_read() {
    let replaced =
        || Script::run(run_start()).sends(0, &[(0, 1)]).poll(1, &[(0, 1)]).sends(2, &[(0, 2)]);
    let read = || replaced().final_read(&[(0, 2)]);
    for script in [read(), read().log("n2", log(&[(0, 2)])), read().log("n2", log(&[(0, 1)]))] {
        let script = script.run_end(Ending::Complete);
        let outcome = script.shows(&[(Kind::LostWrite, 1), (Kind::InconsistentOffsets, 1)]);
        let lost = &outcome.anomalies[0];
        assert!(
            lost.summary.contains("missing from a complete final read") && lost.cause.is_some()
        );
    }
    // Only the last attempt counts, and only if it is marked complete.
    let restarted = replaced().rewound_read(&[(0, 1)]).final_read(&[(0, 2)]);
    restarted.shows(&[(Kind::LostWrite, 1), (Kind::InconsistentOffsets, 1)]);
    replaced().rewound_read(&[(0, 2)]).shows(&[(Kind::InconsistentOffsets, 1)]);
}

#[test]
fn a_final_read_does_not_owe_what_was_acknowledged_after_it_began() {
    let script = Script::run(run_start()).sends(0, &[(0, 1)]).rewound_read(&[(0, 1)]);
    let script = script.sends(0, &[(1, 2)]).poll(1, &[(0, 1), (1, 2)]);
    let script = script.observe("n1", Observation::FinalRead { key: 0.into(), complete: true });
    script.run_end(Ending::Complete).is_unknown("could not be read");
}
