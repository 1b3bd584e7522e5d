//! The routes by which a runner moves a replica in lockstep, and learns that it has come to rest.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::http::{ApiError, ApiResult, Body, Json, Params};
use super::inbox::answer;
use super::replica::Node;
use super::replica_api::Api;
use crate::ids::{Offset, PartitionId, Ticket};
use crate::replica::{Cue, Input};
use crate::storage::ReplicaStore;

#[derive(Default)]
pub(super) struct Lockstep {
    /// How many sends this process has received.
    sends: u64,
    /// Those not yet answered, each with its number, counting from 1.
    open_sends: Vec<(u64, Ticket)>,
    cue: Option<oneshot::Sender<Result<(), String>>>,
    /// Each waits until that many sends have been received.
    watchers: Vec<(u64, oneshot::Sender<Progress>)>,
}

#[derive(Serialize)]
struct Progress {
    /// The number of the last observation printed.
    seq: u64,
    /// The numbers of the sends that wait for the HW. The answers to all others are on their way.
    waiting: Vec<u64>,
}

impl Lockstep {
    pub(super) fn note_send(&mut self, ticket: Ticket) {
        self.sends += 1;
        self.open_sends.push((self.sends, ticket));
    }
}

impl Node {
    /// To be called after each step.
    pub(super) fn answer_lockstep(&mut self) {
        let lockstep = &mut self.lockstep;
        if let Some(outcome) = self.core.cue_outcome()
            && let Some(sender) = lockstep.cue.take()
        {
            answer(sender, outcome);
        }
        lockstep.open_sends.retain(|(_, ticket)| self.waiting.contains_key(ticket));
        for (_, sender) in lockstep
            .watchers
            .extract_if(.., |(sends, sender)| *sends <= lockstep.sends || sender.is_closed())
        {
            let waiting = lockstep.open_sends.iter().map(|(number, _)| *number).collect();
            answer(sender, Progress { seq: self.output.last_observation(), waiting });
        }
    }
}

pub(super) fn router() -> Router<Api> {
    Router::new()
        .route("/lockstep/cue", post(cue))
        .route("/lockstep/progress", get(progress))
        .route("/lockstep/prefix", get(prefix))
}

/// Answers once the cue has been carried out to its end.
async fn cue(State(api): State<Api>, Body(cue): Body<Cue>) -> ApiResult<Progress> {
    let outcome = api.node.ask(move |node, sender| {
        if node.lockstep.cue.is_some() {
            return answer(sender, Err("the last cue has not ended".to_owned()));
        }
        node.lockstep.cue = Some(sender);
        node.inputs.push(Input::Cue(cue));
    });
    outcome.await?.map_err(ApiError::refused)?;
    progress(State(api), Params(ProgressQuery::default())).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProgressQuery {
    sends: u64,
}

/// Answers once that many sends have been appended or refused.
async fn progress(
    State(api): State<Api>,
    Params(query): Params<ProgressQuery>,
) -> ApiResult<Progress> {
    api.node
        .ask(move |node, sender| node.lockstep.watchers.push((query.sends, sender)))
        .await
        .map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrefixQuery {
    records: Offset,
}

#[derive(Serialize)]
struct Prefix {
    file: String,
    length: u64,
}

/// Where partition 0's first records lie, so that a runner can cut off the rest without knowing the format.
async fn prefix(State(api): State<Api>, Params(query): Params<PrefixQuery>) -> ApiResult<Prefix> {
    let length =
        api.node.inspect(move |node| node.store.bytes_below(PartitionId(0), query.records)).await?;
    Ok(Json(Prefix { file: ReplicaStore::file_name(PartitionId(0)), length }))
}
