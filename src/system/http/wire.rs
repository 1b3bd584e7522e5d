//! Makes one request of the HTTP API, and reads its reply. A reply that makes no sense says nothing
//! about what happened.

use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_system::Record;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(super) const FETCH_RECORDS: usize = 5000;
/// The largest whole number that every JSON reader keeps exact.
const MAX_OFFSET: u64 = 1 << 53;
const MAX_REPLY: usize = 8 << 20;
/// How much of an error goes into the history.
const MAX_ERROR: usize = 160;

/// An HTTP client that goes straight to the address that it is given, once.
pub(crate) fn plain_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().tcp_nodelay(true);
    let builder =
        builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    builder.build().context("cannot make an HTTP client")
}

/// An error as the API words it. `definite` means that the request certainly had no effect.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{error}")]
pub(crate) struct ApiError {
    pub(crate) error: String,
    #[serde(default)]
    pub(crate) definite: bool,
    /// The node to ask instead.
    pub(crate) leader: Option<String>,
}

impl ApiError {
    fn unknown(error: String) -> Self {
        ApiError { error, definite: false, leader: None }
    }

    fn shortened(self) -> Self {
        ApiError { error: self.error.chars().take(MAX_ERROR).collect(), ..self }
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        let name = if error.is_connect() {
            "unreachable"
        } else if error.is_timeout() {
            "timeout"
        } else {
            "connection-lost"
        };
        ApiError { definite: error.is_connect(), ..ApiError::unknown(name.into()) }
    }
}

/// The reply to `/metadata`.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) partitions: Vec<PartitionMetadata>,
}

/// One partition's part of the reply to `/metadata`.
#[derive(Deserialize)]
pub(super) struct PartitionMetadata {
    pub(super) partition: u32,
    pub(super) leader: Option<String>,
    pub(super) epoch: Option<u64>,
    pub(super) isr: Option<Vec<String>>,
}

pub(crate) async fn exchange(
    request: RequestBuilder,
    limit: Duration,
) -> Result<(StatusCode, Vec<u8>), ApiError> {
    let mut response = request.timeout(limit).send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_REPLY {
            return Err(ApiError::unknown(format!("a reply of over {} MiB", MAX_REPLY >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok((response.status(), body))
}

pub(super) async fn call<T: DeserializeOwned>(
    request: RequestBuilder,
    limit: Duration,
) -> Result<T, ApiError> {
    let (status, body) = exchange(request, limit).await?;
    let unreadable =
        |why| ApiError::unknown(format!("unreadable reply with status {status}: {why}"));
    let reply = if status.is_success() {
        serde_json::from_slice(&body).map_err(unreadable)
    } else {
        Err(serde_json::from_slice(&body).unwrap_or_else(unreadable))
    };
    reply.map_err(ApiError::shortened)
}

/// Refuses an offset that arithmetic would overflow on.
pub(super) fn check_offset(offset: u64) -> Result<(), ApiError> {
    match offset {
        0..=MAX_OFFSET => Ok(()),
        _ => Err(ApiError::unknown(format!("the offset {offset} is out of range"))),
    }
}

pub(super) fn check_records(records: &[Record]) -> Result<(), ApiError> {
    records.iter().try_for_each(|record| check_offset(record.offset))
}
