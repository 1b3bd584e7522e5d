//! Tests the causes given for a transaction that consumers got a part of, or that hangs.

use floodmark_checker::{Anomaly, Kind};
use floodmark_history::{
    Append, Ending, HangingTransaction, Observation, Op, Phase, Request, RunStart, Stage, Step,
};

use crate::script::{Script, leader_log, run_start, sent, unanswered};

fn request(api: &str, appends: Vec<Append>) -> Request {
    Request {
        fault: 1,
        stage: Stage::Held,
        api: api.into(),
        from: "clients".into(),
        transactional_id: None,
        asks: None,
        error: None,
        appends,
    }
}

fn end_txn(sender: &str, asks: &str) -> Request {
    let transactional_id = Some(sender.into());
    Request { transactional_id, asks: Some(asks.into()), ..request("EndTxn", Vec::new()) }
}

/// Records of the producer `own`, accepted at `offset` of partition 0.
fn records_at(offset: u64) -> Append {
    Append {
        key: 0.into(),
        transactional_id: Some("own".into()),
        marker: None,
        accepted: true,
        offset: Some(offset),
    }
}

fn commit_marker() -> Append {
    Append { marker: Some("commit".into()), offset: None, ..records_at(0) }
}

impl Script {
    /// A run in which process 1 has the transactional id `own`.
    fn transactional() -> Self {
        let id = Observation::TransactionalId { process: 1, id: "own".into() };
        Script::run(run_start()).observe("n1", id)
    }

    fn stages(self, request: &Request, stages: &[Stage]) -> Self {
        stages.iter().fold(self, |script, &stage| {
            script
                .observe("n1", Observation::Request(Box::new(Request { stage, ..request.clone() })))
        })
    }

    fn transaction(self, phase: Phase, steps: &[Step]) -> Self {
        self.client(1, phase, Op::Transaction(steps.into()))
    }
}

/// Values 5 and 6 are acknowledged and aborted, and `late` arrives meanwhile. Consumers get value
/// 5.
fn aborted_read(late: &Request) -> Anomaly {
    let script = Script::transactional()
        .stages(late, &[Stage::Held])
        .transaction(Phase::Invoke, &[unanswered(0, 5), unanswered(0, 6)])
        .stages(late, &[Stage::Delivered, Stage::Answered])
        .transaction(Phase::Fail, &[sent(0, 0, 5), sent(0, 2, 6)])
        .close(&[(0, 5)]);
    script.shows(&[(Kind::G1a, 1)]).anomalies.remove(0)
}

fn signature(anomaly: &Anomaly) -> String {
    anomaly.cause.as_ref().unwrap().signature()
}

#[test]
fn only_a_late_request_of_its_own_producer_that_was_accepted_is_blamed() {
    let blamed = |late| signature(&aborted_read(&late));
    assert_eq!(blamed(end_txn("own", "commit")), "late-request/EndTxn");
    assert_eq!(blamed(end_txn("own", "abort")), "unknown");
    assert_eq!(blamed(end_txn("other", "commit")), "unknown");
    let error = Some("ProducerFenced".into());
    assert_eq!(blamed(Request { error, ..end_txn("own", "commit") }), "unknown");
}

#[test]
fn a_late_marker_is_blamed_if_it_was_written_to_the_records_partition() {
    let blamed = |marker| signature(&aborted_read(&request("WriteTxnMarkers", vec![marker])));
    assert_eq!(blamed(commit_marker()), "late-request/WriteTxnMarkers");
    assert_eq!(blamed(Append { key: 1.into(), ..commit_marker() }), "unknown");
    assert_eq!(blamed(Append { accepted: false, ..commit_marker() }), "unknown");
    assert_eq!(blamed(Append { transactional_id: None, ..commit_marker() }), "unknown");
}

#[test]
fn an_aborted_read_is_not_told_as_a_failed_send() {
    let anomaly = aborted_read(&end_txn("own", "commit"));
    assert!(anomaly.summary.ends_with("The send was acknowledged, and the producer then aborted."));
    let last = anomaly.cause.unwrap().story.pop().unwrap();
    assert_eq!(last.text, "value 6 was sent after the late commit, and was never served");
    assert!(!last.observed);
}

/// The `Produce` of value 5 is held until its transaction has been aborted.
fn late_produce(append: Append) -> Script {
    let late = request("Produce", vec![append]);
    Script::transactional()
        .transaction(Phase::Invoke, &[unanswered(0, 5)])
        .stages(&late, &[Stage::Held])
        .transaction(Phase::Fail, &[unanswered(0, 5)])
        .stages(&late, &[Stage::Delivered, Stage::Answered])
}

#[test]
fn a_late_produce_is_blamed_for_the_transaction_that_it_opened() {
    let hangs = |append| {
        let hanging = HangingTransaction {
            key: 0.into(),
            first_offset: 1,
            producer_id: 7,
            producer_epoch: 0,
            transactional_id: Some("own".into()),
            coordinator_state: Some("CompleteAbort".into()),
        };
        let script = late_produce(append)
            .observe("n1", Observation::HangingTransaction(Box::new(hanging)))
            .log("n1", leader_log(&[(1, 5)]))
            .run_end(Ending::Complete);
        script.shows(&[(Kind::HangingTransaction, 1)]).anomalies.remove(0)
    };
    let anomaly = hangs(records_at(1));
    assert_eq!(signature(&anomaly), "late-request/Produce");
    assert_eq!((anomaly.offset, anomaly.value), (Some(1), Some(5.into())));
    assert!(anomaly.summary.starts_with("A transaction of own (producer id 7, epoch 0)"));
    assert_eq!(signature(&hangs(records_at(0))), "unknown");
}

#[test]
fn a_late_produce_is_blamed_for_an_aborted_record_that_the_next_commit_took_along() {
    let blamed = |append| {
        signature(&late_produce(append).close(&[(1, 5)]).shows(&[(Kind::G1a, 1)]).anomalies[0])
    };
    assert_eq!(blamed(records_at(1)), "late-request/Produce");
    assert_eq!(blamed(Append { accepted: false, ..records_at(1) }), "unknown");
}

#[test]
fn a_run_of_transactions_in_which_none_committed_proves_nothing() {
    let script = Script::run(RunStart { workload: "txn".into(), ..run_start() });
    script.sends(0, &[(0, 5)]).close(&[(0, 5)]).is_unknown("no transaction committed");
}
