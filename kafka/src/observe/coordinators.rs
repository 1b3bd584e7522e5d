//! Asks each broker who coordinates the group and the transactions.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::{Coordinated, Observation};
use floodmark_nemesis::Host;
use floodmark_system::client::TransactionalId;
use floodmark_system::{Ability, Nodes, Observer, Report};
use futures_util::future::join_all;
use kafka_protocol::messages::FindCoordinatorRequest;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::LOOK_PAUSE;
use super::observer::keep_following;
use crate::client::GROUP;
use crate::protocol::connection::{BrokerConnection, TIMEOUT, node_at};

/// The last version of `FindCoordinator` that asks about a single key.
const VERSION: i16 = 3;

/// The observer that reports which broker is the group coordinator, and which the transaction
/// coordinator.
#[derive(Default)]
pub(crate) struct Coordinators {
    /// This is notified once the coordinators' logs exist. To ask before then would have Kafka make
    /// logs of its own.
    pub(crate) has_logs: Notify,
}

/// The coordinators that each broker last named. A broker that is cut off keeps its old answer, so
/// only a change is reported.
#[derive(Default)]
struct Answers {
    by_broker: BTreeMap<(Host, Coordinated), Host>,
    reported: BTreeMap<Coordinated, Host>,
}

#[async_trait(?Send)]
impl Observer for Coordinators {
    fn shows(&self, _ability: Ability) -> bool {
        false
    }

    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let keys = [
            (Coordinated::Group, 0, GROUP.to_owned()),
            (Coordinated::Transactions, 1, TransactionalId(0).to_string()),
        ];
        let keys: Vec<_> =
            keys.into_iter().filter(|it| nodes.description.workload.needs(it.0)).collect();
        let answers = RefCell::new(Answers::default());
        let follow = async |broker: &Host| -> Result<()> {
            let mut connection =
                timeout(TIMEOUT, BrokerConnection::open(nodes, nodes.direct(broker)?)).await??;
            loop {
                for (of, kind, key) in &keys {
                    let request = FindCoordinatorRequest::default().with_key_type(*kind);
                    let request = request.with_key(key.clone().into());
                    let reply = timeout(TIMEOUT, connection.ask(&request, VERSION)).await??;
                    let Some(node) =
                        node_at(nodes, &reply.host, reply.port).filter(|_| reply.error_code == 0)
                    else {
                        continue;
                    };
                    let Answers { by_broker, reported } = &mut *answers.borrow_mut();
                    if by_broker.insert((broker.clone(), *of), node.clone()).as_ref() != Some(&node)
                        && reported.insert(*of, node.clone()).as_ref() != Some(&node)
                    {
                        report(&node, Observation::Coordinator { of: *of });
                    }
                }
                sleep(LOOK_PAUSE * 4).await;
            }
        };
        self.has_logs.notified().await;
        let brokers = nodes.description.topology.replicas().iter().filter(|_| !keys.is_empty());
        join_all(brokers.map(|broker| keep_following(async || follow(broker).await))).await;
    }
}
