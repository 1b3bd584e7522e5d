//! Runs a replica's process: a loop that feeds requests to its state machine, and carries out the
//! writes, replies and calls that result.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::clock::Clock;
use super::http::{Api, Server};
use super::inbox::{self, Inbox, InboxHandle, WakeReason, answer};
use super::output::EventPrinter;
use super::peers::{Addresses, PeerClient};
use super::replica_api;
use super::replica_lockstep::LockstepState;
use crate::config::Config;
use crate::error::Fatal;
use crate::event::NodeEvent;
use crate::ids::{NodeId, Offset, RequestId};
use crate::protocol::{ControllerReply, Fetched};
use crate::record::Record;
use crate::replica::{Ack, Effect, Input, Refusal, Replica, Reply, UnreadPart};
use crate::storage::{Folder, ReplicaStore};

/// How long a replica that is told to stop waits for the controller to take over its duties.
const HANDOVER: Duration = Duration::from_millis(250);
/// The limit on the bytes of records in one reply. A partition's first record may exceed it.
pub(super) const REPLY_BYTES: u64 = 1 << 20;

/// A running replica: its state machine, its storage, its client for other nodes, and the requests
/// that await replies.
pub(super) struct ReplicaProcess {
    pub(super) core: Replica,
    pub(super) store: ReplicaStore,
    pub(super) output: EventPrinter,
    pub(super) lockstep: LockstepState,
    pub(super) inputs: Vec<Input>,
    pub(super) waiting: HashMap<RequestId, Waiter>,
    /// A fatal error that a job ran into. It ends the process before the next step.
    pub(super) failure: Option<Fatal>,
    config: Arc<Config>,
    handle: InboxHandle<ReplicaProcess>,
    peers: PeerClient,
    clock: Clock,
    last_request_id: u64,
    has_handed_over: bool,
}

/// The channel to an HTTP handler that waits for the replica's reply to a producer, a consumer or a
/// follower.
pub(super) enum Waiter {
    Producer(oneshot::Sender<Result<Ack, Refusal>>),
    /// A consumer gets the records and the HW.
    Consumer(oneshot::Sender<Result<(Vec<Record>, Offset), Refusal>>),
    Follower(oneshot::Sender<Vec<Fetched<Vec<Record>>>>),
}

pub(crate) async fn run(
    config: Config,
    me: NodeId,
    data: &Path,
    listen: SocketAddr,
    addresses: Addresses,
) -> Result<(), Fatal> {
    let (handle, mut inbox) = inbox::open(&config)?;
    let (store, recovered) =
        ReplicaStore::open(Folder::open(data, &config.name(me), &config)?, &config)?;
    let boot = RandomState::new().hash_one(std::process::id());
    let mut node = ReplicaProcess {
        core: Replica::new(config.clone(), me, boot, recovered),
        store,
        output: EventPrinter::default(),
        lockstep: LockstepState::default(),
        inputs: Vec::new(),
        waiting: HashMap::new(),
        failure: None,
        peers: PeerClient::new(&config, addresses)?,
        config: Arc::new(config),
        handle,
        clock: Clock::start(),
        last_request_id: 0,
        has_handed_over: false,
    };
    let router =
        replica_api::router(Api { config: node.config.clone(), node: node.handle.clone() }, me);
    let server = Server::start(listen, router, replica_api::ROUTES).await?;
    node.step()?;
    node.output.print(&[NodeEvent::Listening { address: server.address }])?;
    node.serve(&mut inbox).await?;
    drop(inbox);
    node.close()?;
    server.stop().await;
    Ok(())
}

impl ReplicaProcess {
    /// Queues a request for the next step.
    pub(super) fn submit(
        &mut self,
        waiter: Waiter,
        input: impl FnOnce(RequestId) -> Input,
    ) -> RequestId {
        self.last_request_id += 1;
        let request_id = RequestId(self.last_request_id);
        self.waiting.insert(request_id, waiter);
        self.inputs.push(input(request_id));
        request_id
    }

    async fn serve(&mut self, inbox: &mut Inbox<ReplicaProcess>) -> Result<(), Fatal> {
        let mut deadline = None;
        while !self.has_handed_over && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            match inbox.next(self).await {
                WakeReason::Jobs => {}
                WakeReason::Tick => self.inputs.push(Input::Tick),
                WakeReason::Terminate => {
                    deadline.get_or_insert(Instant::now() + HANDOVER);
                    self.inputs.push(Input::Stop);
                }
            }
            self.failure.take().map_or(Ok(()), Err)?;
            self.step()?;
        }
        Ok(())
    }

    fn close(mut self) -> Result<(), Fatal> {
        self.store.sync_all()?;
        self.output.print(&self.store.take_syncs())?;
        self.store.checkpoint(&self.core.high_watermarks())?;
        self.core.marker().map_or(Ok(()), |incarnation| self.store.mark_clean(incarnation))
    }

    /// Steps the core and carries out its effects. Replies and calls are put off until the step's
    /// appends are done, so that those can share one write and one sync.
    fn step(&mut self) -> Result<(), Fatal> {
        let mut events = Vec::new();
        let mut deferred = Vec::new();
        for effect in self.core.step(self.clock.now(), self.inputs.drain(..)) {
            match effect {
                Effect::Report(event) => events.push(event),
                Effect::Append(partition, records) => self.store.append(partition, &records),
                Effect::SaveEpochs(partition, epochs) => self.store.set_epochs(partition, epochs),
                Effect::Truncate(partition, to) => {
                    // An earlier reply may name records that are about to go.
                    self.release(mem::take(&mut events), mem::take(&mut deferred))?;
                    self.store.truncate(partition, to)?;
                }
                effect => deferred.push(effect),
            }
        }
        self.release(events, deferred)?;
        self.answer_lockstep();
        Ok(())
    }

    /// Prints the events, flushes the store, and then carries out the effects that were put off.
    fn release(&mut self, events: Vec<NodeEvent>, deferred: Vec<Effect>) -> Result<(), Fatal> {
        self.output.print(&events)?;
        self.store.flush()?;
        self.output.print(&self.store.take_syncs())?;
        for effect in deferred {
            match effect {
                Effect::Checkpoint(hws) => self.store.checkpoint(&hws)?,
                Effect::Reply(request_id, reply) => self.reply(request_id, reply)?,
                Effect::Fetch(request_id, leader, fetch) => {
                    self.spawn(self.peers.fetch(leader, &fetch), move |node, reply| {
                        node.inputs.push(Input::Fetched(request_id, reply))
                    });
                }
                Effect::CallController(request_id, request) => {
                    self.spawn(self.peers.call_controller(&request), move |node, reply| {
                        node.controller_replied(request_id, reply)
                    });
                }
                Effect::Stopped => self.has_handed_over = true,
                Effect::Report(_)
                | Effect::Append(..)
                | Effect::SaveEpochs(..)
                | Effect::Truncate(..) => {
                    unreachable!("these are never put off")
                }
            }
        }
        Ok(())
    }

    fn spawn<T: Send + 'static>(
        &self,
        call: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut ReplicaProcess, T) + Send + 'static,
    ) {
        let handle = self.handle.clone();
        tokio::spawn(async move {
            let reply = call.await;
            handle.tell(|node| then(node, reply)).await;
        });
    }

    fn controller_replied(&mut self, request_id: RequestId, reply: Option<ControllerReply>) {
        if let Some(ControllerReply::Metadata(metadata)) = &reply
            && !metadata.fits(&self.config)
        {
            let message = "the controller runs another cluster; give every node the same \
                           --nodes and --set partitions";
            self.failure = Some(Fatal::Usage(message.to_owned()));
        } else {
            self.inputs.push(Input::ControllerReplied(request_id, reply));
        }
    }

    fn reply(&mut self, request_id: RequestId, reply: Reply) -> Result<(), Fatal> {
        match (self.waiting.remove(&request_id), reply) {
            (Some(Waiter::Producer(sender)), Reply::Produced(outcome)) => answer(sender, outcome),
            (Some(Waiter::Consumer(sender)), Reply::Consumed(Err(refusal))) => {
                answer(sender, Err(refusal))
            }
            (Some(Waiter::Consumer(sender)), Reply::Consumed(Ok(visible))) => {
                let records = self.store.read(visible.partition, visible.records, REPLY_BYTES)?;
                answer(sender, Ok((records, visible.hw)));
            }
            (Some(Waiter::Follower(sender)), Reply::Fetched(parts)) => {
                answer(sender, self.load(parts)?)
            }
            _ => unreachable!("each request gets one reply, of its own kind"),
        }
        Ok(())
    }

    /// Reads the records of a fetch reply, sharing its bytes among the partitions that have any.
    fn load(&self, parts: Vec<UnreadPart>) -> Result<Vec<Fetched<Vec<Record>>>, Fatal> {
        let behind = parts.iter().filter(
            |(_, part)| matches!(part, Fetched::Records { records, .. } if !records.is_empty()),
        );
        let share = REPLY_BYTES / behind.count().max(1) as u64;
        parts
            .into_iter()
            .map(|(partition, part)| part.load(|range| self.store.read(partition, range, share)))
            .collect()
    }
}
