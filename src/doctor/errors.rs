//! Checks that a target words its errors as the HTTP API does.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::Host;
use serde::Deserialize;

use crate::cluster::Cluster;
use crate::system::http::{direct, exchange};

/// How much of a reply to show.
const SHOWN: usize = 80;

/// An error as the HTTP API words it.
#[derive(Deserialize)]
struct Refusal {
    error: String,
    definite: bool,
    leader: Option<String>,
}

/// Sends single HTTP requests to a target's nodes, to see how they refuse them.
pub(super) struct HttpProber<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) timeout: Duration,
}

impl HttpProber<'_> {
    /// Sends `body` to a node, and returns its refusal, or `None` if it succeeds.
    async fn produce(&self, host: &Host, body: String) -> Result<Option<Refusal>> {
        let request = self.cluster.nodes.http.post(direct(&self.cluster.nodes, host, "produce")?);
        let request = request.header("content-type", "application/json").body(body);
        let (status, reply) = exchange(request, self.timeout).await?;
        if status.is_success() {
            return Ok(None);
        }
        serde_json::from_slice(&reply).map(Some).ok().with_context(|| {
            let shown = String::from_utf8_lossy(&reply[..reply.len().min(SHOWN)]);
            format!("an error must be JSON with `error` and `definite`, not {status} {shown:?}")
        })
    }

    pub(super) async fn bad_request(&self, leader: &Host) -> Result<String> {
        match self.produce(leader, "not JSON".into()).await? {
            Some(Refusal { error, definite: true, .. }) => {
                Ok(format!("a bad request gets a definite `{error:.SHOWN$}`"))
            }
            Some(_) => bail!("a bad request has no effect, so its error can be `definite`"),
            None => bail!("a body that is not JSON was accepted"),
        }
    }

    /// Whether `follower` refuses a write of `value`, in a way that lets a client move on.
    pub(super) async fn refuses(&self, follower: &Host, value: i64) -> Result<bool> {
        let timeout_ms = self.timeout.as_millis() as u64;
        let body =
            serde_json::json!({ "partition": 0, "values": [value], "timeout-ms": timeout_ms });
        let Some(refusal) = self.produce(follower, body.to_string()).await? else {
            return Ok(false);
        };
        ensure!(refusal.definite, "it refuses a write, but does not call that `definite`");
        if let Some(hint) = refusal.leader {
            let replicas = self.cluster.describe().topology.replicas();
            let is_node = replicas.iter().any(|replica| replica.as_str() == hint);
            ensure!(is_node, "it names the leader `{hint:.SHOWN$}`; give a name such as `n1`");
        }
        Ok(true)
    }
}
