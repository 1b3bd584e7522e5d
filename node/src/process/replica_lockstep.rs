//! Serves a replica's `/lockstep/` routes, by which the runner of a scenario gives it one command
//! at a time and learns when it has finished.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::http::{ApiError, ApiResult, Body, Json, Params};
use super::inbox::answer;
use super::replica::ReplicaProcess;
use super::replica_api::Api;
use crate::ids::{Offset, PartitionId, RequestId};
use crate::replica::{Cue, Input};
use crate::storage::ReplicaStore;

/// What a replica's process tracks in lockstep: the sends that it has received, and the runner's
/// requests that await a reply.
#[derive(Default)]
pub(super) struct LockstepState {
    /// How many sends this process has received.
    sends: u64,
    /// The sends that have no answer yet, each with its number, counting from 1.
    open_sends: Vec<(u64, RequestId)>,
    cue: Option<oneshot::Sender<Result<(), String>>>,
    /// The requests for progress, each with the number of sends that must be received first.
    watchers: Vec<(u64, oneshot::Sender<ReplicaProgress>)>,
}

/// A replica's reply on its lockstep routes, which tells the runner which printed events and which
/// answers to sends it should wait for.
#[derive(Serialize)]
struct ReplicaProgress {
    /// The number of the last printed event that belongs in a history.
    seq: u64,
    /// The numbers of the sends that wait for the HW. The answers to all others are on their way.
    waiting: Vec<u64>,
}

impl LockstepState {
    pub(super) fn note_send(&mut self, request_id: RequestId) {
        self.sends += 1;
        self.open_sends.push((self.sends, request_id));
    }
}

impl ReplicaProcess {
    /// Answers the runner's requests that are now complete. It must be called after each step.
    pub(super) fn answer_lockstep(&mut self) {
        let lockstep = &mut self.lockstep;
        if let Some(outcome) = self.core.cue_outcome()
            && let Some(sender) = lockstep.cue.take()
        {
            answer(sender, outcome);
        }
        lockstep.open_sends.retain(|(_, request_id)| self.waiting.contains_key(request_id));
        for (_, sender) in lockstep
            .watchers
            .extract_if(.., |(sends, sender)| *sends <= lockstep.sends || sender.is_closed())
        {
            let waiting = lockstep.open_sends.iter().map(|(number, _)| *number).collect();
            answer(sender, ReplicaProgress { seq: self.output.last_observation(), waiting });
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
async fn cue(State(api): State<Api>, Body(cue): Body<Cue>) -> ApiResult<ReplicaProgress> {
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

/// The query string of `GET /lockstep/progress`: how many sends the replica must have received
/// before it answers.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProgressQuery {
    sends: u64,
}

/// Answers once the given number of sends have been appended or refused.
async fn progress(
    State(api): State<Api>,
    Params(query): Params<ProgressQuery>,
) -> ApiResult<ReplicaProgress> {
    api.node
        .ask(move |node, sender| node.lockstep.watchers.push((query.sends, sender)))
        .await
        .map(Json)
}

/// The query string of `GET /lockstep/prefix`: how many of the log's first records to measure.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrefixQuery {
    records: Offset,
}

/// The reply to `GET /lockstep/prefix`: a log's file, and the bytes that its first records take.
#[derive(Serialize)]
struct LogPrefix {
    file: String,
    length: u64,
}

/// Says where partition 0's first records end, so that a runner can cut off the rest without
/// knowing the file's format.
async fn prefix(
    State(api): State<Api>,
    Params(query): Params<PrefixQuery>,
) -> ApiResult<LogPrefix> {
    let length =
        api.node.inspect(move |node| node.store.bytes_below(PartitionId(0), query.records)).await?;
    Ok(Json(LogPrefix { file: ReplicaStore::file_name(PartitionId(0)), length }))
}
