//! Reports `hanging-transaction`: an open transaction that no coordinator will end. Only a live
//! cluster can say what its coordinators will do, so the run finds these, and leaves an event for
//! each.

use floodmark_history::{HangingTransaction, Observation};

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    for (event, observation) in index.history.observations() {
        let Observation::HangingTransaction(hanging) = observation else { continue };
        findings.add(Kind::HangingTransaction, 1, || {
            let offset = hanging.first_offset;
            let leaders_log = index.final_logs.leader(&hanging.key);
            let record = leaders_log.and_then(|log| log.record_at(offset));
            Evidence {
                key: Some(hanging.key.clone()),
                offsets: Some((offset, offset)),
                values: record.iter().map(|record| record.value.clone()).collect(),
                nodes: Vec::from_iter(index.history.node(event).map(Into::into)),
                events: record.iter().map(|record| record.event).chain([event]).collect(),
                summary: describe(hanging),
                ..Evidence::default()
            }
        });
    }
}

fn describe(hanging: &HangingTransaction) -> String {
    let HangingTransaction { key, first_offset, producer_id, producer_epoch, .. } = hanging;
    let producer = format!("producer id {producer_id}, epoch {producer_epoch}");
    let owner = match &hanging.transactional_id {
        Some(id) => format!("{id} ({producer})"),
        None => producer,
    };
    let coordinator = match &hanging.coordinator_state {
        Some(state) => format!("its coordinator is at {state}, and owes that partition no marker"),
        None => "no coordinator knows that producer".to_owned(),
    };
    format!(
        "A transaction of {owner} is open on partition {key} from offset {first_offset}, and \
         nothing will end it: {coordinator}. Consumers under read_committed cannot get past it."
    )
}
