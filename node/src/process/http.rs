//! Holds what the HTTP APIs of a replica and the controller share: the server, the parsing of
//! requests, the form of an error and the reply to `GET /metadata`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use floodmark_words::unknown_word;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::inbox::InboxHandle;
use crate::config::Config;
use crate::error::Fatal;
use crate::ids::{Epoch, NodeId, PartitionId};
use crate::metadata::Metadata;

const HEAD_LIMIT: usize = 64 << 10;
/// How long a request's line and headers may take. An idle connection is closed after this too.
const HEAD_TIME: Duration = Duration::from_secs(30);
const BODY_LIMIT: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(5);
/// How long a node that is stopping gives its last replies to leave.
const LINGER: Duration = Duration::from_millis(50);

/// A node's running HTTP server.
pub(super) struct Server {
    pub(super) address: SocketAddr,
    /// Each connection has a receiver for as long as it lasts.
    stop: watch::Sender<()>,
    task: JoinHandle<()>,
}

impl Server {
    /// Starts to serve `router`. `routes` lists the routes, for the error that a wrong path gets.
    pub(super) async fn start(
        listen: SocketAddr,
        router: Router,
        routes: &'static str,
    ) -> Result<Server, Fatal> {
        let action = format!("listen on {listen}");
        let listener = TcpListener::bind(listen).await.map_err(Fatal::machine(&action))?;
        let address = listener.local_addr().map_err(Fatal::machine(&action))?;
        let unknown = move |status, code| {
            move |method: Method, uri: Uri| async move {
                let message = format!("there is no {method} {}; try {routes}", uri.path());
                ApiError::definite(status, code, message)
            }
        };
        let wrong_method = unknown(StatusCode::METHOD_NOT_ALLOWED, "method-not-allowed");
        let router = router
            .fallback(unknown(StatusCode::NOT_FOUND, "not-found"))
            .method_not_allowed_fallback(wrong_method)
            .layer(DefaultBodyLimit::max(BODY_LIMIT));
        let (stop, stopped) = watch::channel(());
        Ok(Server { address, stop, task: tokio::spawn(serve(listener, router, stopped)) })
    }

    pub(super) async fn stop(self) {
        self.task.abort();
        self.stop.send_replace(());
        drop(tokio::time::timeout(LINGER, self.stop.closed()).await);
    }
}

/// Accepts and serves connections. `axum::serve` would do, but it sets no limit on the time that a
/// request's headers may take.
async fn serve(mut listener: TcpListener, router: Router, stopped: watch::Receiver<()>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(HEAD_LIMIT);
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        // Setting the option fails only on a connection that is already dead.
        drop(stream.set_nodelay(true));
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        let mut stopped = stopped.clone();
        tokio::spawn(async move {
            let mut connection = std::pin::pin!(connection);
            tokio::select! {
                _ = &mut connection => return,
                _ = stopped.changed() => connection.as_mut().graceful_shutdown(),
            }
            drop(connection.await);
        });
    }
}

/// The state that a node's HTTP handlers share: the configuration, and a handle to the event loop
/// of the process `N`.
pub(super) struct Api<N> {
    pub(super) config: Arc<Config>,
    pub(super) node: InboxHandle<N>,
}

impl<N> Clone for Api<N> {
    fn clone(&self) -> Self {
        Api { config: self.config.clone(), node: self.node.clone() }
    }
}

impl<N> Api<N> {
    pub(super) fn partition(&self, partition: PartitionId) -> Result<PartitionId, ApiError> {
        let last = self.config.settings.partitions - 1;
        if partition.0 > last {
            let message = format!("there is no partition {partition}; the last is {last}");
            return Err(ApiError::definite(StatusCode::NOT_FOUND, "unknown-partition", message));
        }
        Ok(partition)
    }

    pub(super) fn replica(&self, name: &str) -> Result<NodeId, ApiError> {
        self.config.node(name).ok_or_else(|| {
            let known = self.config.names.iter().map(String::as_str);
            ApiError::bad_request(unknown_word("replica", name, known))
        })
    }
}

/// An HTTP error response of a node, with its status and the fields of its JSON body.
#[derive(Debug, Serialize)]
pub(super) struct ApiError {
    #[serde(skip)]
    pub(super) status: StatusCode,
    pub(super) error: &'static str,
    pub(super) message: String,
    /// Whether the request certainly had no effect, and never will.
    pub(super) definite: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) leader: Option<String>,
}

impl ApiError {
    pub(super) fn definite(status: StatusCode, error: &'static str, why: impl ToString) -> Self {
        ApiError { status, error, message: why.to_string(), definite: true, leader: None }
    }

    pub(super) fn bad_request(message: impl ToString) -> ApiError {
        ApiError::definite(StatusCode::BAD_REQUEST, "bad-request", message)
    }

    pub(super) fn refused(reason: String) -> ApiError {
        ApiError::definite(StatusCode::CONFLICT, "refused", reason)
    }

    pub(super) fn stopping() -> ApiError {
        let message = "the node stopped before it could answer";
        let error = ApiError::definite(StatusCode::SERVICE_UNAVAILABLE, "stopping", message);
        ApiError { definite: false, ..error }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

/// A JSON reply. It ends in a newline, so that the prompt after curl starts a line of its own.
pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let mut body = serde_json::to_vec(&self.0).expect("every reply has a JSON form");
        body.push(b'\n');
        ([(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}

/// What an HTTP handler returns: a JSON reply or an error response.
pub(super) type ApiResult<T> = Result<Json<T>, ApiError>;

/// Extracts a request's body as JSON, whatever its Content-Type says.
pub(super) struct Body<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        // Ignoring `?partition=1` would send the request to the wrong partition.
        if request.uri().query().is_some_and(|query| !query.is_empty()) {
            return Err(ApiError::bad_request(
                "a POST takes its fields in the JSON body, not after `?`",
            ));
        }
        let late = |_| {
            let message = format!("the body did not arrive within {BODY_TIME:?}");
            ApiError::definite(StatusCode::REQUEST_TIMEOUT, "too-slow", message)
        };
        let read = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, state));
        let bytes = read.await.map_err(late)?.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => ApiError::definite(
                status,
                "too-large",
                format!("a body may have at most {BODY_LIMIT} bytes"),
            ),
            _ => ApiError::bad_request(rejection.body_text()),
        })?;
        serde_json::from_slice(&bytes)
            .map(Body)
            .map_err(|error| ApiError::bad_request(format!("bad JSON body: {error}")))
    }
}

/// Extracts a request's query string, and rejects a bad one with an [`ApiError`].
pub(super) struct Params<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        Ok(Params(query.0))
    }
}

/// The JSON reply to `GET /metadata`, which lists each partition's leader and ISR.
#[derive(Serialize)]
pub(super) struct MetadataView {
    partitions: Vec<AssignmentView>,
}

/// One partition's leader, epoch, ISR and ELR in an HTTP reply, with replicas given by name.
#[derive(Serialize)]
pub(super) struct AssignmentView {
    partition: PartitionId,
    leader: Option<String>,
    epoch: Epoch,
    isr: Vec<String>,
    elr: Vec<String>,
}

impl MetadataView {
    pub(super) fn of(config: &Config, metadata: &Metadata) -> MetadataView {
        MetadataView {
            partitions: config
                .partitions()
                .map(|partition| AssignmentView::of(config, metadata, partition))
                .collect(),
        }
    }
}

impl AssignmentView {
    pub(super) fn of(config: &Config, metadata: &Metadata, partition: PartitionId) -> Self {
        let assignment = metadata.partitions[partition.index()];
        AssignmentView {
            partition,
            leader: assignment.leader.map(|leader| config.name(leader)),
            epoch: assignment.epoch,
            isr: config.names_of(assignment.isr),
            elr: config.names_of(assignment.elr),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::time::{Instant, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn headers_that_never_end_lose_their_connection() {
        let server = Server::start(([127, 0, 0, 1], 0).into(), Router::new(), "").await.unwrap();
        let mut stream = TcpStream::connect(server.address).await.unwrap();
        let began = Instant::now();
        stream.write_all(b"GET /health HTTP/1.1\r\nHost: n1\r\n").await.unwrap();
        // The paused clock leaps to the next timer whenever nothing is ready, so each wait is
        // short.
        while timeout(LINGER, stream.read(&mut [0; 512])).await.is_err() {
            assert!(began.elapsed() < HEAD_TIME * 100, "the connection is still open");
        }
        assert!(began.elapsed() >= HEAD_TIME);
    }
}
