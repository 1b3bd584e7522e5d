//! Tests the checks of the order of polls, sends and transactions.

use floodmark_checker::Kind;
use floodmark_history::Phase;

use crate::script::{Script, polled, sent, unanswered};

/// A log with holes, and with offsets on both sides of 2^63.
const LOG: [(u64, i64); 3] = [(5, 1), ((1 << 63) - 1, 2), ((1 << 63) + 7, 3)];

/// A log that has been written and read whole.
fn written() -> Script {
    Script::default().sends(0, &LOG).poll(9, &LOG)
}

#[test]
fn holes_are_not_skips() {
    written().poll(1, &LOG[..1]).poll(1, &[]).poll(1, &LOG[1..]).is_valid();
}

#[test]
fn skips_and_rewinds_within_a_call() {
    written().poll(1, &[LOG[0], LOG[2]]).shows(&[(Kind::IntPollSkip, 1)]);
    written().poll(1, &[LOG[1], LOG[1]]).shows(&[(Kind::IntNonmonotonicPoll, 1)]);
    let two_polls = [polled(0, &LOG[..1]), polled(0, &LOG[2..])];
    written().call(1, Phase::Ok, &two_polls).shows(&[(Kind::IntPollSkip, 1)]);
}

#[test]
fn skips_and_rewinds_between_calls() {
    let skip = written().poll(1, &LOG[..1]).poll(1, &[]).poll(1, &LOG[2..]);
    assert_eq!(skip.shows(&[(Kind::PollSkip, 1)]).anomalies[0].value, Some(2.into()));
    written().poll(1, &LOG).poll(1, &LOG[2..]).shows(&[(Kind::NonmonotonicPoll, 1)]);
}

#[test]
fn a_failed_poll_is_checked_and_moves_nothing() {
    let failed = |records| written().poll(1, &LOG[..1]).call(1, Phase::Fail, &[polled(0, records)]);
    failed(&LOG[1..]).poll(1, &LOG[1..]).is_valid();
    failed(&LOG[2..]).shows(&[(Kind::PollSkip, 1)]);
}

#[test]
fn an_assign_keeps_forgets_or_rewinds_a_position() {
    let read = || written().poll(1, &LOG);
    read().assign(1, &[0], false).poll(1, &LOG).shows(&[(Kind::NonmonotonicPoll, 1)]);
    read().assign(1, &[], false).assign(1, &[0], false).poll(1, &LOG[1..]).is_valid();
    read().assign(1, &[0], true).poll(1, &LOG).is_valid();
    read().assign(1, &[0], true).poll(1, &LOG[1..]).shows(&[(Kind::PollSkip, 1)]);
}

#[test]
fn a_key_outside_the_assignment_is_an_unassigned_read() {
    written().assign(1, &[1], false).poll(1, &LOG).shows(&[(Kind::UnassignedRead, 1)]);
}

#[test]
fn a_group_may_move_a_consumer_between_calls_only() {
    let subscribed = || {
        written()
            .line(r#"{"type":"invoke","process":1,"f":"subscribe","value":[4]}"#)
            .line(r#"{"type":"ok","process":1,"f":"subscribe","value":[4]}"#)
    };
    let outcome = subscribed().poll(1, &LOG).poll(1, &LOG).is_valid();
    assert_eq!(outcome.allowed, [(Kind::NonmonotonicPoll, 1)].into());
    subscribed().poll(1, &[LOG[0], LOG[2]]).shows(&[(Kind::IntPollSkip, 1)]);
}

#[test]
fn a_rebalance_excuses_its_own_keys() {
    let rebalanced = |key: u32| {
        written().begin(1, &[polled(0, &[])]).line(&format!(
            r#"{{"type":"ok","process":1,"f":"poll","value":[["poll",{{"0":[[5,1],[5,1]]}}]],
                "rebalance-log":[{{"type":"assigned","keys":[{key}]}}]}}"#
        ))
    };
    assert_eq!(rebalanced(0).is_valid().allowed, [(Kind::IntNonmonotonicPoll, 1)].into());
    rebalanced(1).shows(&[(Kind::IntNonmonotonicPoll, 1)]);
}

#[test]
fn a_misplaced_send_is_named_by_what_came_before_it() {
    let low = sent(0, 0, 1);
    let high = sent(0, 1, 2);
    let read = |script: Script| script.poll(9, &[(0, 1), (1, 2)]);
    read(Script::default().call(0, Phase::Ok, &[high.clone(), low.clone()]))
        .shows(&[(Kind::IntNonmonotonicSend, 1)]);
    read(Script::default().sends(0, &[(1, 2), (0, 1)])).shows(&[(Kind::NonmonotonicSend, 1)]);
    read(Script::default().sends(0, &[(1, 2)]).sends(1, &[(0, 1)]))
        .shows(&[(Kind::StaleAppend, 1)]);
    read(Script::default().overlap(&[high], &[low])).is_valid();
}

#[test]
fn a_send_that_timed_out_may_land_late() {
    let script = Script::default().call(0, Phase::Info, &[sent(0, 1, 1)]).sends(1, &[(0, 2)]);
    script.poll(9, &[(0, 2), (1, 1)]).is_valid();
}

#[test]
fn interleaved_transactions_are_allowed() {
    let script = Script::default().overlap(&[sent(0, 0, 1), sent(0, 2, 3)], &[sent(0, 1, 2)]);
    let outcome = script.poll(9, &[(0, 1), (1, 2), (2, 3)]).is_valid();
    assert_eq!(outcome.allowed, [(Kind::IntSendSkip, 1), (Kind::G0, 1)].into());
}

#[test]
fn a_cycle_fails_only_if_it_is_all_reads() {
    let reads = Script::default()
        .overlap(&[sent(0, 0, 1), polled(1, &[(0, 2)])], &[sent(1, 0, 2), polled(0, &[(0, 1)])]);
    assert_eq!(reads.shows(&[(Kind::G1c, 1)]).anomalies[0].events, [0, 1, 2, 3]);

    let mixed = Script::default()
        .overlap(&[sent(0, 0, 1), polled(1, &[(0, 3)])], &[sent(0, 1, 2), sent(1, 0, 3)]);
    assert_eq!(mixed.poll(9, &[(0, 1), (1, 2)]).is_valid().allowed, [(Kind::G1c, 1)].into());
}

/// Process 2 sends value 2 and reads value 1 in one call. Value 1 is sent during that call, and
/// `first` comes before that send.
fn around_a_send(first: impl Fn(Script) -> Script) -> Script {
    let steps = [sent(1, 0, 2), polled(0, &[(0, 1)])];
    first(Script::default().begin(2, &steps)).sends(1, &[(0, 1)]).end(2, Phase::Ok, &steps)
}

#[test]
fn a_cycle_of_reads_may_pass_through_real_time_or_a_process() {
    let read = [polled(1, &[(0, 2)])];
    for reader in [0, 1] {
        let outcome =
            around_a_send(|it| it.call(reader, Phase::Ok, &read)).shows(&[(Kind::G1c, 1)]);
        assert_eq!(
            outcome.anomalies[0].summary,
            "2 calls each come after another of them, so none can have committed first: process 2 \
             read value 1 of partition 0 from process 1 and a consumer read value 2 of partition 1 \
             from process 2 before the call of process 1 began."
        );
        assert_eq!(outcome.anomalies[0].events, [0, 2, 3, 4, 5]);
        assert!(outcome.allowed.is_empty());
    }
    let overlapping = around_a_send(|it| it.begin(0, &read)).end(0, Phase::Ok, &read);
    assert!(overlapping.is_valid().allowed.is_empty());
    around_a_send(|it| it.call(0, Phase::Fail, &read)).call(0, Phase::Ok, &read).is_valid();
}

#[test]
fn only_an_ok_puts_a_transaction_before_the_calls_that_begin_later() {
    let relayed = |outcome| {
        let script =
            around_a_send(|it| it.call(0, outcome, &[polled(1, &[(0, 2)]), sent(2, 0, 3)]));
        script.call(9, Phase::Ok, &[polled(1, &[(0, 2)]), polled(2, &[(0, 3)])])
    };
    relayed(Phase::Ok).shows(&[(Kind::G1c, 1)]);
    relayed(Phase::Info).is_valid();
}

#[test]
fn writes_that_interleave_in_real_time_are_allowed() {
    let steps = [sent(0, 1, 2), sent(1, 0, 2)];
    let between = |outcome, first| {
        let script = Script::default().begin(2, &steps).call(0, outcome, &[first]);
        let script = script.sends(1, &[(0, 1)]).end(2, Phase::Ok, &steps);
        let both = [polled(0, &[(0, 1), (1, 2)]), polled(1, &[(0, 2), (1, 1)])];
        script.call(9, Phase::Ok, &both).is_valid().allowed
    };
    assert_eq!(between(Phase::Ok, sent(1, 1, 1)), [(Kind::G0, 1)].into());
    assert!(between(Phase::Info, unanswered(1, 1)).is_empty());
}
