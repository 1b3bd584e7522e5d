//! Tests what an idempotent producer must keep within a batch that was acknowledged whole, and only
//! there.

use floodmark_checker::Kind;
use floodmark_history::{Observation, Phase};

use crate::script::{Script, run_start, sent, unanswered};

/// One batch of values 1 and 2 at these offsets. A value with no offset is in doubt.
fn batch(offsets: [Option<u64>; 2]) -> Script {
    let producer = Observation::IdempotentProducer { processes: vec![0, 1] };
    let script = Script::run(run_start()).observe("n1", producer);
    let mut script = script.begin(0, &[unanswered(0, 1)]).begin(1, &[unanswered(0, 2)]);
    for ((process, value), offset) in [(0, 1), (1, 2)].into_iter().zip(offsets) {
        script = match offset {
            Some(offset) => script.end(process, Phase::Ok, &[sent(0, offset, value)]),
            None => script.end(process, Phase::Info, &[unanswered(0, value)]),
        };
    }
    script
}

#[test]
fn a_batch_that_was_acknowledged_whole_is_in_order_and_once() {
    batch([Some(0), Some(1)]).close(&[(0, 1), (1, 2)]).is_valid();
    batch([Some(1), Some(0)]).close(&[(0, 2), (1, 1)]).shows(&[(Kind::IntNonmonotonicSend, 1)]);
    batch([Some(0), Some(1)]).close(&[(0, 1), (1, 2), (2, 2)]).shows(&[(Kind::Duplicate, 1)]);
}

#[test]
fn a_producer_that_gave_up_on_a_send_may_have_taken_a_new_epoch() {
    batch([None, Some(0)]).close(&[(0, 2), (1, 1)]).is_valid();
    let outcome = batch([None, Some(2)]).close(&[(0, 1), (1, 2), (2, 2)]).is_valid();
    assert_eq!(outcome.allowed, [(Kind::Duplicate, 1)].into());
}

#[test]
fn a_doubt_of_the_run_keeps_it_from_passing() {
    let doubt = Observation::Doubt { why: "the client left every send in doubt".into() };
    batch([Some(0), Some(1)]).observe("n1", doubt).close(&[(0, 1), (1, 2)]).is_unknown("in doubt");
}
