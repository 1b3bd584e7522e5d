//! Runs any program as the client. It reads calls and writes completions, as `docs/clients.md` lays
//! down.
//!
//! A call that it does not answer is `info`. If it exits, prints anything else, or no longer opens
//! a client, the run fails, and so has no verdict.

mod command;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod reply;
mod session;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::{Op, Step};
use floodmark_nemesis::ClientProcess;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

pub use self::command::Command;
use self::reply::ClusterAddresses;
use self::session::Session;
use super::{
    Client, ClientBehaviour, ClientOptions, Completion, Driver, Durability, Failure, NO_OFFSET,
    failed,
};
use crate::Nodes;

const FORMAT: u32 = 1;
/// How long a program may take to start, and later to show that it is alive.
const OPEN_LIMIT: Duration = Duration::from_secs(60);

/// The settings that a system passes to a client program, in that system's own terms.
pub trait ProgramSettings: Send + Sync {
    /// The fields of the first line, besides `format`, `brokers` and `partitions`.
    fn cluster(&self) -> Json;

    /// The fields of an `open`, besides `limit-ms` and `first-offset`.
    fn client(&self, options: ClientOptions) -> Json;

    /// The longest that a call may take.
    fn limit(&self, options: ClientOptions) -> Duration;

    fn behaviour(&self, options: ClientOptions) -> ClientBehaviour;
}

/// The [`Driver`] whose clients all live in one external program.
pub struct Program {
    command: Command,
    settings: Box<dyn ProgramSettings>,
    open_limit: Duration,
    /// The session with the program once it has started, and the task that ends the process when it
    /// is dropped.
    running: OnceLock<(Arc<Session>, Mutex<JoinSet<()>>)>,
    failure: Failure,
}

impl Program {
    pub fn new(command: Command, settings: impl ProgramSettings + 'static) -> Self {
        Program {
            command,
            settings: Box::new(settings),
            open_limit: OPEN_LIMIT,
            running: OnceLock::new(),
            failure: Failure::default(),
        }
    }

    fn session(&self) -> Result<&Arc<Session>> {
        self.running.get().map(|(session, _)| session).context("the client has not been started")
    }

    fn opening(&self, options: ClientOptions) -> Json {
        let mut value = self.settings.client(options);
        value["limit-ms"] = json!(self.settings.limit(options).as_millis() as u64);
        value["first-offset"] = json!(options.first_offset);
        value
    }

    async fn launch(
        &self,
        process: ClientProcess,
        cluster: ClusterAddresses,
        folder: &Path,
    ) -> Result<()> {
        let mut first = self.settings.cluster();
        first["format"] = json!(FORMAT);
        first["brokers"] = cluster.nodes.iter().map(|(address, _)| address.as_str()).collect();
        first["partitions"] = json!(cluster.logs.topics[0].partition_count);
        let plain = ClientOptions::new(Duration::from_secs(1), Durability::Configured);
        let ping = (self.opening(plain), self.open_limit);
        let failure = self.failure.clone();
        let (session, task) =
            Session::start(&self.command.name, process, folder, &first, cluster, ping, failure)?;
        self.running.set((session, Mutex::new(task))).ok();
        self.check().await
    }

    fn client(&self, options: ClientOptions) -> Result<Box<dyn Client>> {
        let session = self.session()?.clone();
        let process = session.open(self.opening(options));
        // The program has a limit of its own, and gets as long again to say that this has run out.
        let answer_limit = self.settings.limit(options) * 2;
        let never_hears = self.settings.behaviour(options).never_hears;
        Ok(Box::new(ProgramClient { session, process, answer_limit, never_hears }))
    }
}

#[async_trait(?Send)]
impl Driver for Program {
    fn name(&self) -> &str {
        &self.command.name
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn is_under_test(&self) -> bool {
        true
    }

    fn behaviour(&self, options: ClientOptions) -> ClientBehaviour {
        self.settings.behaviour(options)
    }

    fn process_id(&self) -> Option<u32> {
        self.session().ok()?.process_id
    }

    async fn start(&self, nodes: &Nodes, folder: &Path) -> Result<()> {
        let addresses = nodes.advertised().map(|(host, address)| (address, host.clone()));
        let cluster =
            ClusterAddresses { nodes: addresses.collect(), logs: nodes.description.logs.clone() };
        let process = self.command.spawn(folder, |command| nodes.hosts.start_client(command))?;
        self.launch(process, cluster, folder).await
    }

    async fn check(&self) -> Result<()> {
        self.session()?.ping().await;
        self.failure.get().clone().map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))
    }

    async fn stop(&self) {
        if let Some((_, task)) = self.running.get() {
            task.lock().await.shutdown().await;
        }
    }

    fn open(&self, _nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>> {
        self.client(options)
    }

    async fn failure(&self) -> anyhow::Error {
        anyhow::Error::msg(failed(&self.failure).await)
    }
}

/// One of the program's clients.
struct ProgramClient {
    session: Arc<Session>,
    process: u64,
    answer_limit: Duration,
    never_hears: bool,
}

#[async_trait]
impl Client for ProgramClient {
    async fn invoke(&mut self, call: &Op) -> Completion {
        if let Some(completion) = self.session.call(self.process, call, self.answer_limit).await {
            // Under acks=0 a client says `ok` once the record has left, which acknowledges nothing.
            let lacks_offset = |step: &Step| matches!(step, Step::Sent { offset: None, .. });
            if self.never_hears && completion.op.steps().iter().any(lacks_offset) {
                return Completion::unknown(call, NO_OFFSET);
            }
            return completion;
        }
        self.session.ping().await;
        Completion::unknown(call, "the client program did not answer")
    }
}

impl Drop for ProgramClient {
    fn drop(&mut self) {
        self.session.close(self.process);
    }
}
