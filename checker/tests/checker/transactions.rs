//! The story of a transaction that consumers got a part of.

use floodmark_checker::Kind;
use floodmark_history::{Observation, Op, Phase, Request, RunStart, Stage};

use crate::script::{Script, run_start, sent, unanswered};

/// The cause of an aborted read, when an `EndTxn` of `sender` was answered with `error` in its transaction.
fn signature(sender: &str, error: Option<&str>) -> String {
    let request = |stage| {
        Observation::Request(Box::new(Request {
            fault: 1,
            stage,
            api: "EndTxn".into(),
            from: "clients".into(),
            transactional_id: Some(sender.into()),
            asks: Some("commit".into()),
            error: error.filter(|_| stage == Stage::Answered).map(Into::into),
        }))
    };
    let script = Script::run(run_start())
        .observe("n1", Observation::TransactionalId { process: 1, id: "own".into() })
        .observe("n1", request(Stage::Held))
        .client(1, Phase::Invoke, Op::Transaction(vec![unanswered(0, 5)]))
        .observe("n1", request(Stage::Delivered))
        .observe("n1", request(Stage::Answered))
        .client(1, Phase::Fail, Op::Transaction(vec![sent(0, 0, 5)]))
        .close(&[(0, 5)]);
    script.shows(&[(Kind::G1a, 1)]).anomalies[0].cause.as_ref().unwrap().signature()
}

#[test]
fn only_a_late_request_of_its_own_producer_that_was_accepted_is_blamed() {
    assert_eq!(signature("own", None), "late-request/EndTxn");
    assert_eq!(signature("other", None), "unknown");
    assert_eq!(signature("own", Some("ProducerFenced")), "unknown");
}

#[test]
fn a_run_of_transactions_in_which_none_committed_proves_nothing() {
    let script = Script::run(RunStart { workload: "txn".into(), ..run_start() });
    script.sends(0, &[(0, 5)]).close(&[(0, 5)]).is_unknown("no transaction committed");
}
