//! A first look at a cluster, which changes nothing: its brokers, and the settings that bear on a run.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures_util::future::{select_ok, try_join_all};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{ApiVersionsRequest, DescribeConfigsRequest, FetchRequest};
use kafka_protocol::protocol::Request;
use tokio::time::timeout;

use crate::exit::{bad_input, refuse};
use crate::system::kafka::outside::metadata;
use crate::system::kafka::security::Security;
use crate::system::kafka::wire::{Broker, TIMEOUT, address_of};

const BROKER_RESOURCE: i8 = 4;
const ZOOKEEPER_SESSION: &str = "zookeeper.session.timeout.ms";
const KRAFT_SESSION: &str = "broker.session.timeout.ms";
/// Only these are asked for, so no secret is even sent.
const WANTED: [&str; 7] = [
    "min.insync.replicas",
    "unclean.leader.election.enable",
    "log.flush.interval.messages",
    "replica.lag.time.max.ms",
    "process.roles",
    KRAFT_SESSION,
    ZOOKEEPER_SESSION,
];

pub(super) struct Survey {
    pub(super) cluster_id: String,
    /// Each one's address, by its id.
    pub(super) brokers: BTreeMap<i32, String>,
    /// Of the first broker. Empty if it does not show them.
    pub(super) properties: BTreeMap<String, String>,
    pub(super) has_elr: bool,
    pub(super) strategy: &'static str,
}

pub(super) async fn survey(bootstrap: &str, security: &Security) -> Result<Survey> {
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
                let mut broker = security.open(&address, "").await?;
                let known = metadata(&mut broker, None).await;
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
        12.. => "kip595",
        8.. => "kip279",
        4.. => "kip101",
        _ => "own-hw",
    };
    Ok(Survey {
        cluster_id: known.cluster_id.as_deref().unwrap_or_default().into(),
        has_elr: matches!(timeout(TIMEOUT, has_elr(&mut first)).await, Ok(Ok(true))),
        properties: timeout(TIMEOUT, properties(&mut first, id))
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default(),
        brokers,
        strategy,
    })
}

async fn has_elr(broker: &mut Broker) -> Result<bool> {
    let request = ApiVersionsRequest::default().with_client_software_name("floodmark".into());
    let reply = broker.ask(&request.with_client_software_version("1".into()), 3).await?;
    let mut features = reply.finalized_features.iter();
    Ok(features
        .any(|it| *it.name == *"eligible.leader.replicas.version" && it.max_version_level > 0))
}

async fn properties(broker: &mut Broker, id: i32) -> Result<BTreeMap<String, String>> {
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
