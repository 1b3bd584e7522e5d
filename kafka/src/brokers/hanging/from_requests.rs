//! Asks for the open transactions and the coordinators' states, with the requests that came in
//! Kafka 3.0.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use floodmark_system::TransactionSurvey;
use futures_util::future::try_join_all;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ApiKey, DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest,
    TransactionalId,
};

use crate::protocol::connection::{BrokerConnection, topic_name};

/// The oldest version of each of these requests has all that is needed.
const VERSION: i16 = 0;

pub(super) fn are_taken_by(broker: &BrokerConnection) -> bool {
    [ApiKey::DescribeProducers, ApiKey::ListTransactions, ApiKey::DescribeTransactions]
        .into_iter()
        .all(|request| broker.newest(request as i16).is_ok())
}

/// The producers that have a transaction open on the partition.
pub(super) async fn open_transactions(
    leader: &mut BrokerConnection,
    topic: &str,
    partition: u32,
) -> Result<Vec<ProducerState>> {
    let topic = TopicRequest::default()
        .with_name(topic_name(topic))
        .with_partition_indexes(vec![partition.cast_signed()]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let reply = leader.ask(&request, VERSION).await?;
    let partition = reply.topics.into_iter().flat_map(|topic| topic.partitions).next();
    let partition = partition.context("the reply names no partition")?;
    ensure!(partition.error_code == 0, "DescribeProducers has error {}", partition.error_code);
    let is_open = |producer: &ProducerState| producer.current_txn_start_offset >= 0;
    Ok(partition.active_producers.into_iter().filter(is_open).collect())
}

/// Asks the coordinators for the state of the run's transactional ids, and of any other id that
/// belongs to one of `producers`.
pub(super) async fn coordinators_states(
    brokers: &mut [BrokerConnection],
    producers: &[ProducerState],
    survey: &TransactionSurvey,
) -> Result<Vec<TransactionState>> {
    let own_ids = survey.transactional_ids.iter().map(|id| TransactionalId(id.clone().into()));
    let mut ids: BTreeSet<_> = own_ids.collect();
    let producer_ids = producers.iter().map(|producer| producer.producer_id).collect();
    let list = ListTransactionsRequest::default().with_producer_id_filters(producer_ids);
    for reply in try_join_all(brokers.iter_mut().map(|broker| broker.ask(&list, VERSION))).await? {
        ensure!(reply.error_code == 0, "ListTransactions has error {}", reply.error_code);
        ids.extend(reply.transaction_states.into_iter().map(|state| state.transactional_id));
    }
    let describe =
        DescribeTransactionsRequest::default().with_transactional_ids(Vec::from_iter(ids.clone()));
    let replies = try_join_all(brokers.iter_mut().map(|it| it.ask(&describe, VERSION))).await?;
    answered(&ids, replies.into_iter().flat_map(|reply| reply.transaction_states).collect())
}

/// The states among `replies`. It fails unless a coordinator has answered for each of `ids`, since one
/// that is being elected, or is loading its log, may yet end a transaction.
fn answered(
    ids: &BTreeSet<TransactionalId>,
    mut replies: Vec<TransactionState>,
) -> Result<Vec<TransactionState>> {
    replies.retain(|reply| reply.error_code.err() != Some(ResponseError::NotCoordinator));
    for reply in &replies {
        let error =
            reply.error_code.err().filter(|&it| it != ResponseError::TransactionalIdNotFound);
        ensure!(error.is_none(), "DescribeTransactions has error {}", reply.error_code);
    }
    let is_answered =
        |id: &TransactionalId| replies.iter().any(|reply| reply.transactional_id == *id);
    ensure!(ids.iter().all(is_answered), "a transactional id has no coordinator");
    replies.retain(|reply| reply.error_code == 0);
    Ok(replies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_concluded_while_a_coordinator_is_missing_or_loading() {
        let id = || TransactionalId("t".into());
        let state = || TransactionState::default().with_transactional_id(id());
        let refusal = |error: ResponseError| state().with_error_code(error.code());
        let count = |replies| answered(&[id()].into(), replies).ok().map(|states| states.len());
        let elsewhere = || refusal(ResponseError::NotCoordinator);
        assert_eq!(count(vec![elsewhere(), state()]), Some(1));
        assert_eq!(count(vec![refusal(ResponseError::TransactionalIdNotFound)]), Some(0));
        assert_eq!(count(vec![elsewhere(), elsewhere()]), None);
        let loading = refusal(ResponseError::CoordinatorLoadInProgress);
        assert_eq!(count(vec![loading, state()]), None);
    }
}
