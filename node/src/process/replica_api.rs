//! Serves a replica's HTTP routes, for producers, consumers, followers and operators.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use floodmark_words::setting::variant;
use serde::{Deserialize, Deserializer, Serialize};

use super::http::{self, ApiError, ApiResult, Body, Json, MetadataView, Params};
use super::peers::FETCH_ROUTE;
use super::replica::{REPLY_BYTES, ReplicaProcess, Waiter};
use super::replica_lockstep;
use crate::config::Config;
use crate::event::RoleName;
use crate::ids::{Epoch, NodeId, Offset, PartitionId};
use crate::protocol::{Fetch, Fetched};
use crate::record::{Origin, Record, Value};
use crate::replica::{Ack, Consume, Input, PartitionStatus, Produce, Refusal};
use crate::settings::Settings;

pub(super) const ROUTES: &str = "POST /produce, or GET /fetch, /status, /log or /metadata";

const DEFAULT_TIMEOUT_MS: u64 = 5_000;
const LONGEST_WAIT_MS: u64 = 60_000;
const DEFAULT_MAX_RECORDS: usize = 500;

/// The state that a replica's HTTP handlers share.
pub(super) type Api = http::Api<ReplicaProcess>;

pub(super) fn router(api: Api, me: NodeId) -> Router {
    let mut router = Router::new()
        .route("/produce", post(produce))
        .route("/fetch", get(fetch))
        .route("/status", get(move |api| status(api, me)))
        .route("/log", get(log))
        .route("/metadata", get(metadata))
        .route(FETCH_ROUTE, post(internal));
    if !api.config.is_live() {
        router = router.merge(replica_lockstep::router());
    }
    router.with_state(api)
}

/// The JSON body of `POST /produce`, before it is validated.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = r#"an object such as {"value": 1}"#)]
struct ProduceBody {
    #[serde(default)]
    partition: PartitionId,
    #[serde(default, deserialize_with = "even_null")]
    value: Option<Value>,
    values: Option<Vec<Value>>,
    acks: Option<serde_json::Value>,
    timeout_ms: Option<u64>,
    producer: Option<u64>,
    sequence: Option<u64>,
}

/// Reads a `null` as a record's value, where serde would take it for a missing field.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl ProduceBody {
    fn check(self, settings: &Settings) -> Result<Produce, String> {
        let values = match (self.value, self.values) {
            (Some(value), None) => vec![value],
            (None, Some(values)) if !values.is_empty() => values,
            _ => return Err("give either `value`, or `values` with at least one".into()),
        };
        let origin = match (self.producer, self.sequence) {
            (None, None) => None,
            _ if !settings.idempotence => {
                return Err("`producer` and `sequence` need the setting idempotence=true".into());
            }
            (Some(_), Some(sequence)) if sequence.checked_add(values.len() as u64).is_none() => {
                return Err("`sequence` is too large".into());
            }
            (Some(producer), Some(sequence)) => Some(Origin { producer, sequence }),
            _ => return Err("give both `producer` and `sequence`, or neither".into()),
        };
        let timeout = wait("timeout-ms", self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS))?;
        let acks = match self.acks {
            None => settings.acks,
            Some(serde_json::Value::String(text)) => variant("acks", &text)?,
            Some(other) => variant("acks", &other.to_string())?,
        };
        Ok(Produce { partition: self.partition, values, acks, origin, timeout })
    }
}

fn wait(field: &str, millis: u64) -> Result<Duration, String> {
    if millis > LONGEST_WAIT_MS {
        return Err(format!("`{field}` may be at most {LONGEST_WAIT_MS}"));
    }
    Ok(Duration::from_millis(millis))
}

async fn produce(State(api): State<Api>, Body(body): Body<ProduceBody>) -> ApiResult<Ack> {
    let send = body.check(&api.config.settings).map_err(ApiError::bad_request)?;
    api.partition(send.partition)?;
    let is_live = api.config.is_live();
    let outcome = api.node.ask(move |node, sender| {
        let request_id =
            node.submit(Waiter::Producer(sender), |request_id| Input::Produce(request_id, send));
        if !is_live {
            node.lockstep.note_send(request_id);
        }
    });
    outcome.await?.map(Json).map_err(|refusal| explain(&api.config, refusal))
}

fn explain(config: &Config, refusal: Refusal) -> ApiError {
    let (status, leader) = match refusal {
        Refusal::NotLeader(leader) => (StatusCode::CONFLICT, leader),
        Refusal::NotEnoughReplicas => (StatusCode::SERVICE_UNAVAILABLE, None),
        Refusal::Busy => (StatusCode::TOO_MANY_REQUESTS, None),
        Refusal::LeadershipLost(leader) => (StatusCode::SERVICE_UNAVAILABLE, leader),
        Refusal::Timeout => (StatusCode::GATEWAY_TIMEOUT, None),
        Refusal::OutOfSequence => (StatusCode::CONFLICT, None),
    };
    let leader = leader.map(|leader| config.name(leader));
    let definite = refusal.is_definite();
    ApiError { status, error: refusal.into(), message: refusal.to_string(), definite, leader }
}

/// One record in the JSON reply to `GET /fetch` or `GET /log`.
#[derive(Serialize)]
struct RecordView {
    offset: Offset,
    value: Value,
    epoch: Epoch,
}

fn views(first: Offset, records: Vec<Record>) -> Vec<RecordView> {
    let view = |(index, record): (usize, Record)| RecordView {
        offset: first.plus(index),
        value: record.value,
        epoch: record.epoch,
    };
    records.into_iter().enumerate().map(view).collect()
}

/// The query string of `GET /fetch`, by which a consumer reads committed records from the leader.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct FetchQuery {
    partition: PartitionId,
    offset: Offset,
    max: Option<usize>,
    wait_ms: u64,
}

/// The JSON reply to a consumer's `GET /fetch`.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct FetchView {
    records: Vec<RecordView>,
    high_watermark: Offset,
}

async fn fetch(State(api): State<Api>, Params(query): Params<FetchQuery>) -> ApiResult<FetchView> {
    let request = Consume {
        partition: api.partition(query.partition)?,
        offset: query.offset,
        max: query.max.unwrap_or(DEFAULT_MAX_RECORDS),
        wait: wait("wait-ms", query.wait_ms).map_err(ApiError::bad_request)?,
    };
    let outcome = api.node.ask(|node, sender| {
        node.submit(Waiter::Consumer(sender), |request_id| Input::Consume(request_id, request));
    });
    let (records, high_watermark) =
        outcome.await?.map_err(|refusal| explain(&api.config, refusal))?;
    Ok(Json(FetchView { records: views(query.offset, records), high_watermark }))
}

/// The query string of `GET /log`, which reads any replica's own log, even above its HW.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LogQuery {
    partition: PartitionId,
    offset: Offset,
    max: Option<usize>,
}

/// The JSON reply to `GET /log`: a range of one replica's records, and its offsets and role.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct LogView {
    records: Vec<RecordView>,
    log_start: Offset,
    high_watermark: Offset,
    leo: Offset,
    epoch: Option<Epoch>,
    leader: bool,
}

async fn log(State(api): State<Api>, Params(query): Params<LogQuery>) -> ApiResult<LogView> {
    let partition = api.partition(query.partition)?;
    let range = query.offset..query.offset.plus(query.max.unwrap_or(DEFAULT_MAX_RECORDS));
    let view = api.node.inspect(move |node| {
        let read = node.store.read(partition, range, REPLY_BYTES);
        let records = read.map_err(|fatal| node.failure = Some(fatal)).ok()?;
        let status = node.core.status(partition);
        Some(LogView {
            records: views(query.offset, records),
            // The log has no retention.
            log_start: Offset::default(),
            high_watermark: status.hw,
            leo: status.leo,
            epoch: status.epoch,
            leader: status.role == RoleName::Leader,
        })
    });
    view.await?.map(Json).ok_or_else(ApiError::stopping)
}

/// The JSON reply to `GET /status`: a replica's name, and its view of each partition.
#[derive(Serialize)]
struct StatusView {
    node: String,
    partitions: Vec<PartitionStatus>,
}

async fn status(State(api): State<Api>, me: NodeId) -> ApiResult<StatusView> {
    let view = api.node.inspect(move |node| {
        let partitions =
            api.config.partitions().map(|partition| node.core.status(partition)).collect();
        StatusView { node: api.config.name(me), partitions }
    });
    view.await.map(Json)
}

async fn metadata(State(api): State<Api>) -> ApiResult<MetadataView> {
    let view = api.node.inspect(move |node| {
        node.core.metadata().map(|metadata| MetadataView::of(&api.config, metadata))
    });
    view.await?.map(Json).ok_or_else(|| {
        let message = "this replica has not heard from the controller yet";
        ApiError::definite(StatusCode::SERVICE_UNAVAILABLE, "no-metadata", message)
    })
}

async fn internal(
    State(api): State<Api>,
    Body(fetch): Body<Fetch>,
) -> ApiResult<Vec<Fetched<Vec<Record>>>> {
    if fetch.parts.len() > api.config.partitions().count() {
        return Err(ApiError::bad_request("the fetch has more parts than there are partitions"));
    }
    let reply = api.node.ask(|node, sender| {
        node.submit(Waiter::Follower(sender), |request_id| Input::Fetch(request_id, fetch));
    });
    reply.await.map(Json)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A test over HTTP would need too many requests to fill the queue.
    #[test]
    fn a_full_queue_is_busy() {
        let error = explain(&Config::of(1, &[]), Refusal::Busy);
        assert_eq!((error.status.as_u16(), error.error, error.definite), (429, "busy", true));
    }
}
