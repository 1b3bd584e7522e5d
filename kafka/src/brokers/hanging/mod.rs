//! Transactions that are open on a partition, and that no coordinator will end.
//!
//! The test is that of `kafka-transactions.sh find-hanging` (KIP-664). A coordinator lists a partition
//! for a transaction from before the first write to it, until that partition has acknowledged the
//! marker. So a transaction that is open both before and after its coordinator is seen not to list the
//! partition will never get a marker. One that a crashed producer left open is still listed.

mod from_logs;
mod from_requests;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use floodmark_history::HangingTransaction;
use floodmark_nemesis::Host;
use floodmark_system::{Nodes, TopicPartition, TransactionSurvey, Transactions};
use futures_util::future::try_join_all;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::describe_transactions_response::TransactionState;

use super::Brokers;
use crate::protocol::connection::{BrokerConnection, TIMEOUT, within};
use crate::protocol::fetch::Fetcher;

#[async_trait(?Send)]
impl Transactions for Brokers {
    async fn hanging(
        &self,
        nodes: &Nodes,
        survey: &TransactionSurvey,
    ) -> Result<Option<(Host, Vec<HangingTransaction>)>> {
        let hosts = nodes.description.topology.replicas();
        let topic = self.catalog.name(survey.partition.topic);
        let look = async {
            let mut brokers = try_join_all(hosts.iter().map(|host| self.open(nodes, host))).await?;
            let leader = current_leader(&mut brokers, topic, survey).await?;
            let before = blocking_transactions(&mut brokers[leader], topic, survey).await?;
            if before.is_empty() {
                return Ok(None);
            }
            let states = match brokers.iter().all(from_requests::are_taken_by) {
                true => from_requests::coordinators_states(&mut brokers, &before, survey).await?,
                false => from_logs::coordinators_states(&mut brokers).await?,
            };
            let after = blocking_transactions(&mut brokers[leader], topic, survey).await?;
            ensure!(
                current_leader(&mut brokers, topic, survey).await? == leader,
                "the leader changed"
            );
            let hanging = hanging([&before, &after], &states, topic, survey.partition);
            Ok((!hanging.is_empty()).then(|| (hosts[leader].clone(), hanging)))
        };
        within(TIMEOUT, look).await
    }
}

/// The place among `brokers` of the partition's leader. A follower or a deposed leader may not have a
/// marker yet.
async fn current_leader(
    brokers: &mut [BrokerConnection],
    topic: &str,
    survey: &TransactionSurvey,
) -> Result<usize> {
    let (leader, high_watermark) =
        only_leader(brokers, topic, survey.partition.number, survey.committed_offset).await?;
    ensure!(high_watermark > survey.committed_offset, "the leader is behind");
    Ok(leader)
}

/// The place among `brokers` of the only one that serves consumers from `offset`, and its high watermark.
async fn only_leader(
    brokers: &mut [BrokerConnection],
    topic: &str,
    partition: u32,
    offset: u64,
) -> Result<(usize, u64)> {
    let from = [(partition, offset)];
    let fetches = brokers.iter_mut().map(|it| it.fetch(topic, Fetcher::Consumer, &from, 1));
    let replies = try_join_all(fetches).await?;
    let mut serving = replies.iter().enumerate().filter_map(|(at, it)| Some((at, it.first()?)));
    let (leader, part) = serving.next().context("no broker leads the partition")?;
    ensure!(serving.next().is_none(), "two brokers lead the partition");
    Ok((leader, part.high_watermark))
}

/// The producers whose open transactions keep consumers from the survey's offset.
async fn blocking_transactions(
    leader: &mut BrokerConnection,
    topic: &str,
    survey: &TransactionSurvey,
) -> Result<Vec<ProducerState>> {
    let mut open = match from_requests::are_taken_by(leader) {
        true => from_requests::open_transactions(leader, topic, survey.partition.number).await?,
        false => from_logs::open_transactions(leader, topic, survey.partition.number).await?,
    };
    open.retain(|it| it.current_txn_start_offset.cast_unsigned() < survey.committed_offset);
    Ok(open)
}

/// Picks out the transactions that hang. `before` and `after` are the partition's open transactions
/// on either side of the reading of `states`.
fn hanging(
    [before, after]: [&[ProducerState]; 2],
    states: &[TransactionState],
    topic: &str,
    partition: TopicPartition,
) -> Vec<HangingTransaction> {
    let identity = |it: &ProducerState| (it.producer_id, it.current_txn_start_offset);
    let lists_partition = |state: &TransactionState| {
        let mut topics = state.topics.iter().filter(|it| it.topic.as_str() == topic);
        topics.any(|it| it.partitions.contains(&partition.number.cast_signed()))
    };
    let mut hanging = Vec::new();
    for open in before.iter().filter(|open| after.iter().any(|it| identity(it) == identity(open))) {
        let mut own_states = states.iter().filter(|state| state.producer_id == open.producer_id);
        if own_states.clone().any(lists_partition) {
            continue;
        }
        let state = own_states.next();
        hanging.push(HangingTransaction {
            key: partition.into(),
            first_offset: open.current_txn_start_offset.cast_unsigned(),
            producer_id: open.producer_id.0,
            producer_epoch: open.producer_epoch,
            transactional_id: state.map(|state| state.transactional_id.to_string()),
            coordinator_state: state.map(|state| state.transaction_state.to_string()),
        });
    }
    hanging.sort_by_key(|transaction| transaction.first_offset);
    hanging
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::describe_transactions_response::TopicData;
    use kafka_protocol::messages::{TopicName, TransactionalId};

    use super::*;

    fn open(first_offset: i64) -> ProducerState {
        ProducerState::default()
            .with_producer_id(7.into())
            .with_current_txn_start_offset(first_offset)
    }

    fn state(name: &'static str, partitions: &[i32]) -> TransactionState {
        let topic = TopicData::default().with_topic(TopicName("log".into()));
        TransactionState::default()
            .with_transactional_id(TransactionalId("t".into()))
            .with_producer_id(7.into())
            .with_transaction_state(name.into())
            .with_topics(vec![topic.with_partitions(partitions.into())])
    }

    fn found(after: &[ProducerState], states: &[TransactionState]) -> Vec<HangingTransaction> {
        hanging([&[open(5)], after], states, "log", TopicPartition::numbered(0))
    }

    #[test]
    fn a_transaction_hangs_if_its_coordinator_owes_the_partition_no_marker() {
        for (name, partitions) in [("CompleteAbort", &[][..]), ("Ongoing", &[1])] {
            let [hanging] = &found(&[open(5)], &[state(name, partitions)])[..] else { panic!() };
            assert_eq!((hanging.first_offset, hanging.producer_id), (5, 7));
            assert_eq!(hanging.transactional_id.as_deref(), Some("t"));
            assert_eq!(hanging.coordinator_state.as_deref(), Some(name));
        }
        assert_eq!(found(&[open(5)], &[])[0].transactional_id, None);
    }

    #[test]
    fn one_that_a_coordinator_will_end_or_has_just_ended_does_not() {
        let ended = || state("CompleteAbort", &[]);
        assert_eq!(found(&[open(5)], &[state("Ongoing", &[1, 0])]), []);
        assert_eq!(found(&[open(5)], &[ended(), state("PrepareAbort", &[0])]), []);
        assert_eq!(found(&[], &[ended()]), []);
        assert_eq!(found(&[open(8)], &[ended()]), []);
    }
}
