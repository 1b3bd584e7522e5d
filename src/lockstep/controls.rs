//! A client of the built-in nodes' lockstep controls. It goes straight to each node, past the links.
//!
//! A node that says no yields [`Halt::Refused`] with its reason.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use floodmark_nemesis::Host;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Halt, View};
use crate::system::http::direct;

/// How long a call may take. No wait here is for a timer, so only a node that hangs gets near this.
pub(super) const LIMIT: Duration = Duration::from_secs(30);
/// How long a failed call waits for word that its node has ended.
const EXIT_NOTICE: Duration = Duration::from_secs(1);

/// Calls the lockstep controls of a built-in cluster's replicas and controller.
pub(super) struct Controls<'a> {
    pub(super) cluster: &'a Cluster,
    controller: Host,
}

/// One thing that a replica does when it is told to in lockstep, and would do unasked in a live
/// run.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ReplicaControl {
    Register,
    /// The replica hears the controller's decisions.
    Hear,
    Reconcile,
    Fetch,
    FetchOne,
    FetchAndDropReply,
    /// The leader lets the follower with this place in node order into the ISR, if it may enter.
    Admit(usize),
}

/// A decision for the controller to make.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ControllerDecision<'a> {
    Elect(&'a str),
    ElectUnclean(&'a str),
    /// The controller elects one of these running replicas, each of which has its log end.
    ElectAmong(BTreeMap<String, u64>),
    Evict(&'a str),
    /// The controller drops this node from the ISR, and takes it for dead.
    Expire(&'a str),
}

/// A node's answer to a control: the number of its last line of output, and the sends that it has
/// not answered.
#[derive(Deserialize)]
struct ControlReply {
    seq: u64,
    #[serde(default)]
    waiting: Vec<u64>,
}

/// A node's status as it is served, with its one partition.
#[derive(Deserialize)]
struct Partitions<T> {
    partitions: (T,),
}

/// The partition's leader and ISR, as the controller has them.
#[derive(Deserialize, PartialEq)]
pub(super) struct Assignment {
    pub(super) leader: Option<String>,
    isr: Vec<String>,
}

/// A replica's own view of the partition.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Status {
    epoch: Option<u64>,
    pub(super) leo: u64,
    high_watermark: u64,
    isr: Vec<String>,
}

impl<'a> Controls<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Result<Self, Halt> {
        let controller = cluster.describe().topology.controllers().first().cloned();
        let controller = controller.ok_or_else(|| anyhow!("lockstep needs a controller"))?;
        Ok(Controls { cluster, controller })
    }

    pub(super) fn replicas(&self) -> &'a [Host] {
        self.cluster.describe().topology.replicas()
    }

    /// The replicas that have been started and not killed, in node order.
    pub(super) fn running(&self) -> Vec<Host> {
        self.replicas().iter().filter(|replica| self.is_running(replica)).cloned().collect()
    }

    pub(super) fn is_running(&self, host: &Host) -> bool {
        self.cluster.nodes.hosts.direct_address(host).is_some()
    }

    /// Has a replica do one thing. Returns once it has, and what it reported is in the history.
    pub(super) async fn cue(&self, replica: &Host, cue: ReplicaControl) -> Result<(), Halt> {
        let request = self.request(Method::POST, replica, "lockstep/cue")?.json(&cue);
        self.follow(replica, request).await.map(drop)
    }

    /// Has the controller make a decision. Returns once it has, and what it reported is in the
    /// history.
    pub(super) async fn order(&self, order: ControllerDecision<'_>) -> Result<(), Halt> {
        let request = self.request(Method::POST, &self.controller, "lockstep/order")?.json(&order);
        self.follow(&self.controller, request).await.map(drop)
    }

    /// Waits until the replica has taken `sends` sends since it started, and all that it has
    /// reported is in the history. Returns the numbers, from 1, of the sends that it has not answered.
    pub(super) async fn catch_up(&self, replica: &Host, sends: u64) -> Result<Vec<u64>, Halt> {
        let path = format!("lockstep/progress?sends={sends}");
        self.follow(replica, self.request(Method::GET, replica, &path)?).await
    }

    pub(super) async fn catch_up_with_controller(&self) -> Result<(), Halt> {
        let request = self.request(Method::GET, &self.controller, "lockstep/progress")?;
        self.follow(&self.controller, request).await.map(drop)
    }

    pub(super) async fn assignment(&self) -> Result<Assignment, Halt> {
        Ok(self.get::<Partitions<_>>(&self.controller, "metadata").await?.partitions.0)
    }

    /// The controller's leader, which may have died unnoticed.
    pub(super) async fn leader(&self) -> Result<Option<Host>, Halt> {
        Ok(self.assignment().await?.leader.as_deref().map(Host::new))
    }

    pub(super) async fn running_leader(&self) -> Result<Option<Host>, Halt> {
        Ok(self.leader().await?.filter(|leader| self.is_running(leader)))
    }

    pub(super) async fn status(&self, replica: &Host) -> Result<Status, Halt> {
        Ok(self.get::<Partitions<_>>(replica, "status").await?.partitions.0)
    }

    /// The file that holds the replica's log, and the size of its first `records` records.
    pub(super) async fn prefix(
        &self,
        replica: &Host,
        records: u64,
    ) -> Result<(PathBuf, u64), Halt> {
        #[derive(Deserialize)]
        struct Prefix {
            file: PathBuf,
            length: u64,
        }
        let prefix: Prefix =
            self.get(replica, &format!("lockstep/prefix?records={records}")).await?;
        Ok((prefix.file, prefix.length))
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        host: &Host,
        path: &str,
    ) -> Result<T, Halt> {
        self.call(host, self.request(Method::GET, host, path)?).await
    }

    pub(super) fn request(
        &self,
        method: Method,
        host: &Host,
        path: &str,
    ) -> Result<RequestBuilder, Halt> {
        let url = direct(&self.cluster.nodes, host, path);
        let url = url.map_err(|_| Halt::Refused(format!("{host} is not running")))?;
        Ok(self.cluster.nodes.http.request(method, url))
    }

    async fn follow(&self, host: &Host, request: RequestBuilder) -> Result<Vec<u64>, Halt> {
        let ControlReply { seq, waiting } = self.call(host, request).await?;
        let is_recorded = |view: &View| (view.node(host)?.seq >= seq).then_some(());
        let recorded = self.cluster.wait_for(LIMIT, is_recorded).await;
        recorded.ok_or_else(|| anyhow!("line {seq} of {host}'s output never arrived"))?;
        Ok(waiting)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        host: &Host,
        request: RequestBuilder,
    ) -> Result<T, Halt> {
        #[derive(Deserialize)]
        struct Refusal {
            message: String,
        }
        let exchange = async {
            let response = request.timeout(LIMIT).send().await?;
            if response.status() == StatusCode::CONFLICT {
                response.json::<Refusal>().await.map(Err)
            } else {
                response.error_for_status()?.json().await.map(Ok)
            }
        };
        match exchange.await {
            Ok(reply) => reply.map_err(|refusal| Halt::Refused(refusal.message)),
            // A node that crashed is a finding, and anything else is floodmark's own failure.
            Err(error) => {
                match self.cluster.wait_for(EXIT_NOTICE, |view| view.node(host)?.exit.clone()).await
                {
                    Some(story) => Err(Halt::Unrecovered(story)),
                    None => Err(anyhow!(error).context(format!("{host} did not answer")).into()),
                }
            }
        }
    }
}
