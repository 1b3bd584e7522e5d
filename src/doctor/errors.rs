//! Whether a target words its errors as the HTTP API does.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::Host;
use serde::Deserialize;

use crate::cluster::Cluster;
use crate::system::http::{exchange, plain_client};

/// How much of a reply to show.
const SHOWN: usize = 80;

#[derive(Deserialize)]
struct Refusal {
    error: String,
    definite: bool,
    leader: Option<String>,
}

pub(super) struct Caller<'a> {
    cluster: &'a Cluster,
    http: reqwest::Client,
    patience: Duration,
}

impl<'a> Caller<'a> {
    pub(super) fn new(cluster: &'a Cluster, patience: Duration) -> Result<Self> {
        Ok(Caller { cluster, http: plain_client()?, patience })
    }

    /// None if it succeeds.
    async fn produce(&self, host: &Host, body: String) -> Result<Option<Refusal>> {
        let address = self.cluster.hosts.direct_address(host).context("it is down")?;
        let request = self.http.post(format!("http://{address}/produce"));
        let request = request.header("content-type", "application/json").body(body);
        let (status, reply) = exchange(request, self.patience).await?;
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
        let timeout_ms = self.patience.as_millis() as u64;
        let body =
            serde_json::json!({ "partition": 0, "values": [value], "timeout-ms": timeout_ms });
        let Some(refusal) = self.produce(follower, body.to_string()).await? else {
            return Ok(false);
        };
        ensure!(refusal.definite, "it refuses a write, but does not call that `definite`");
        if let Some(hint) = refusal.leader {
            let replicas = &self.cluster.target.describe().replicas;
            let is_node = replicas.iter().any(|replica| replica.as_str() == hint);
            ensure!(is_node, "it names the leader `{hint:.SHOWN$}`; give a name such as `n1`");
        }
        Ok(true)
    }
}
