//! A first look at a cluster, which changes nothing: its brokers, and the settings that bear on a run.

use floodmark_kafka_install::TruncationStrategy;
use floodmark_nemesis::connect_tcp;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use floodmark_system::{bad_input, refuse};
use futures_util::future::{select_ok, try_join_all};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, DescribeConfigsRequest, FetchRequest,
    InitProducerIdRequest, TopicName,
};
use kafka_protocol::protocol::Request;
use tokio::time::timeout;

use super::{health, new_topic_name, random_name, visibility};

use crate::protocol::connection::{BrokerConnection, TIMEOUT, address_of, within};
use crate::security::ClientSecurity;

const BROKER_RESOURCE: i8 = 4;
/// The version of `Fetch` that came with Kafka 1.0.
const FETCH_OF_1_0: i16 = 6;
pub(super) const REPLICATION_FACTOR: &str = "default.replication.factor";
pub(super) const PARTITIONS: &str = "num.partitions";
const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
const ZOOKEEPER_SESSION: &str = "zookeeper.session.timeout.ms";
const KRAFT_SESSION: &str = "broker.session.timeout.ms";
/// The broker properties that floodmark asks for. It names them, so that no secret is even sent.
const WANTED: [&str; 9] = [
    REPLICATION_FACTOR,
    PARTITIONS,
    MIN_ISR,
    UNCLEAN_ELECTION,
    "log.flush.interval.messages",
    "replica.lag.time.max.ms",
    "process.roles",
    KRAFT_SESSION,
    ZOOKEEPER_SESSION,
];

/// What a cluster shows of itself before any run.
pub(super) struct ClusterSurvey {
    pub(super) cluster_id: String,
    /// Each broker's address, by its id.
    pub(super) brokers: BTreeMap<i32, String>,
    /// The settings that the cluster shows, under the names of a broker's properties.
    pub(super) properties: BTreeMap<String, String>,
    pub(super) has_elr: bool,
    /// Whether the cluster is Kafka 1.0 or later, and its ACLs let the user be an idempotent
    /// producer.
    pub(super) allows_idempotence: bool,
    /// The ids of KRaft's voters, if the cluster has a quorum and describes it.
    pub(super) voters: Option<Vec<i32>>,
    /// Why floodmark cannot be sure that it sees every topic, if it cannot.
    pub(super) why_topics_may_be_hidden: Option<String>,
    pub(super) strategy: TruncationStrategy,
}

/// Connects straight to a broker, since a survey comes before any run has hosts.
async fn open(security: &ClientSecurity, address: &str) -> Result<BrokerConnection> {
    security.open(address, async { Ok(connect_tcp(address).await?) }).await
}

/// Looks at the cluster behind `bootstrap`. With `asks_controller`, the controller is also asked
/// for the defaults of a topic.
pub(super) async fn survey(
    bootstrap: &str,
    security: &ClientSecurity,
    asks_controller: bool,
) -> Result<ClusterSurvey> {
    let addresses: Vec<_> = bootstrap.split(',').map(str::trim).collect();
    let has_port =
        |it: &&str| it.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if !addresses.iter().all(has_port) || bootstrap.contains(['/', '@']) {
        refuse!(
            "give the cluster as HOST:PORT, with commas between several, or as a file that ends in .toml"
        );
    }
    let ask = |address: &str| {
        let address = address.to_owned();
        async move {
            let ask = async {
                let mut broker = open(security, &address).await?;
                let known = broker.metadata(&[]).await;
                anyhow::Ok((
                    known.context(
                        "it gave no metadata, and may want SASL; see --client-properties",
                    )?,
                    broker,
                ))
            };
            ask.await.map_err(|error| bad_input(format!("cannot attach to {address}: {error:#}")))
        }
    };
    let ((known, _), _) = select_ok(addresses.iter().map(|it| Box::pin(ask(it)))).await?;
    let brokers: BTreeMap<_, _> =
        known.brokers.iter().map(|it| (*it.node_id, address_of(&it.host, it.port))).collect();
    let reached = try_join_all(brokers.values().map(|it| ask(it))).await;
    let reached = reached.map_err(|error| {
        bad_input(format!(
            "the cluster tells its clients of a broker that they cannot use: {error}"
        ))
    })?;
    let ((_, mut first), &id) = reached
        .into_iter()
        .zip(brokers.keys())
        .next()
        .ok_or_else(|| bad_input("the cluster lists no broker"))?;
    // KIP-101, KIP-279 and KIP-595 each came in the release that added these versions.
    let strategy = match first.newest(FetchRequest::KEY)? {
        12.. => TruncationStrategy::Kip595,
        8.. => TruncationStrategy::Kip279,
        4.. => TruncationStrategy::Kip101,
        _ => TruncationStrategy::OwnHw,
    };
    // A broker may close the connection over a request that it refuses, so each gets its own.
    let connect = async || open(security, &brokers[&id]).await;
    let of_broker = within(TIMEOUT, async { properties(&mut connect().await?, id).await }).await;
    let of_topic = match asks_controller {
        true => within(TIMEOUT, async { topic_defaults(&mut connect().await?).await }).await,
        false => Ok(BTreeMap::new()),
    };
    let quorum = async { health::quorum(&mut connect().await?).await }.await;
    let visibility =
        async { visibility::confirm_all_topics_show(&mut connect().await?, &random_name()).await };
    let idempotence = within(TIMEOUT, async { allows_idempotence(&mut connect().await?).await });
    Ok(ClusterSurvey {
        allows_idempotence: idempotence.await.unwrap_or(false),
        why_topics_may_be_hidden: visibility.await.err().map(|error| format!("{error:#}")),
        voters: quorum.ok().map(|it| it.current_voters.iter().map(|it| *it.replica_id).collect()),
        cluster_id: known.cluster_id.as_deref().unwrap_or_default().into(),
        has_elr: matches!(timeout(TIMEOUT, has_elr(&mut first)).await, Ok(Ok(true))),
        properties: [of_broker, of_topic].into_iter().flat_map(Result::unwrap_or_default).collect(),
        brokers,
        strategy,
    })
}

async fn has_elr(broker: &mut BrokerConnection) -> Result<bool> {
    let request = ApiVersionsRequest::default().with_client_software_name("floodmark".into());
    let reply = broker.ask(&request.with_client_software_version("1".into()), 3).await?;
    let mut features = reply.finalized_features.iter();
    Ok(features
        .any(|it| *it.name == *"eligible.leader.replicas.version" && it.max_version_level > 0))
}

/// Asks for a producer id, as a producer would. A broker that has none to give yet has checked the ACLs.
async fn allows_idempotence(broker: &mut BrokerConnection) -> Result<bool> {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let error = broker.ask(&request, 1).await?.error_code.err();
    let is_recent = broker.newest(FetchRequest::KEY)? >= FETCH_OF_1_0;
    Ok(is_recent && error.is_none_or(|error| error.is_retriable()))
}

/// What a new topic would get, by a request that only validates. The controller answers it, and
/// the controller's own defaults are the ones that count.
async fn topic_defaults(broker: &mut BrokerConnection) -> Result<BTreeMap<String, String>> {
    let topic = CreatableTopic::default()
        .with_name(TopicName(new_topic_name().into()))
        .with_num_partitions(-1)
        .with_replication_factor(-1);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_validate_only(true);
    let result = broker.ask(&request, 5).await?.topics.pop().context("the reply names no topic")?;
    ensure!(result.error_code == 0 && result.replication_factor > 0);
    let mut defaults = BTreeMap::from([
        (REPLICATION_FACTOR.to_owned(), result.replication_factor.to_string()),
        (PARTITIONS.to_owned(), result.num_partitions.to_string()),
    ]);
    for config in result.configs.into_iter().flatten() {
        let name = match config.name.as_str() {
            name @ (MIN_ISR | UNCLEAN_ELECTION) => name,
            "flush.messages" => "log.flush.interval.messages",
            _ => continue,
        };
        defaults.extend(config.value.map(|value| (name.to_owned(), value.to_string())));
    }
    Ok(defaults)
}

async fn properties(broker: &mut BrokerConnection, id: i32) -> Result<BTreeMap<String, String>> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(BROKER_RESOURCE)
        .with_resource_name(id.to_string().into());
    let resource = resource.with_configuration_keys(Some(WANTED.map(Into::into).into()));
    let reply =
        broker.ask(&DescribeConfigsRequest::default().with_resources(vec![resource]), 4).await?;
    ensure!(reply.results.iter().all(|it| it.error_code == 0));
    let configs = reply
        .results
        .iter()
        .flat_map(|it| &it.configs)
        .filter(|it| WANTED.contains(&it.name.as_str()));
    let mut all: BTreeMap<_, _> = configs
        .filter_map(|it| Some((it.name.to_string(), it.value.as_ref()?.to_string())))
        .collect();
    // A release that has both modes shows the timeouts of both.
    let uses_kraft = all.remove("process.roles").is_some_and(|roles| !roles.is_empty());
    all.remove(if uses_kraft { ZOOKEEPER_SESSION } else { KRAFT_SESSION });
    Ok(all)
}
