//! Runs the controller's process: a loop that feeds requests to its state machine, stores its
//! decisions and sends its replies.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::clock::Clock;
use super::controller_api;
use super::http::{Api, Server};
use super::inbox::{self, WakeReason, answer};
use super::output::EventPrinter;
use crate::config::Config;
use crate::controller::{Controller, ControllerState, Effect, Input, Order};
use crate::error::Fatal;
use crate::event::NodeEvent;
use crate::ids::RequestId;
use crate::protocol::{ControllerReply, ControllerRequest};
use crate::storage::{CONTROLLER_STATE, Durability, Folder};

/// The running controller: its state machine, its data folder, and the requests that await replies.
pub(super) struct ControllerProcess {
    pub(super) core: Controller,
    pub(super) output: EventPrinter,
    folder: Folder,
    clock: Clock,
    inputs: Vec<Input>,
    last_request_id: u64,
    requests: HashMap<RequestId, oneshot::Sender<ControllerReply>>,
    orders: HashMap<RequestId, oneshot::Sender<Result<(), String>>>,
}

pub(crate) async fn run(config: Config, data: &Path, listen: SocketAddr) -> Result<(), Fatal> {
    let (handle, mut inbox) = inbox::open(&config)?;
    let folder = Folder::open(data, "controller", &config)?;
    let stored: Option<ControllerState> = folder.load(CONTROLLER_STATE)?;
    if stored.as_ref().is_some_and(|state| !state.fits(&config)) {
        return Err(folder.corrupt(CONTROLLER_STATE, "it describes another cluster"));
    }
    let mut node = ControllerProcess {
        core: Controller::new(config.clone(), stored),
        output: EventPrinter::default(),
        folder,
        clock: Clock::start(),
        inputs: Vec::new(),
        last_request_id: 0,
        requests: HashMap::new(),
        orders: HashMap::new(),
    };
    let router = controller_api::router(Api { config: Arc::new(config), node: handle });
    let server = Server::start(listen, router, controller_api::ROUTES).await?;
    node.step()?;
    node.output.print(&[NodeEvent::Listening { address: server.address }])?;
    loop {
        match inbox.next(&mut node).await {
            WakeReason::Jobs => {}
            WakeReason::Tick => node.inputs.push(Input::Tick),
            // Every decision was synced when it was made, so there is nothing to finish.
            WakeReason::Terminate => break,
        }
        node.step()?;
    }
    drop((node, inbox));
    server.stop().await;
    Ok(())
}

impl ControllerProcess {
    pub(super) fn request(
        &mut self,
        request: ControllerRequest,
        reply: oneshot::Sender<ControllerReply>,
    ) {
        let request_id = self.next_request_id();
        self.requests.insert(request_id, reply);
        self.inputs.push(Input::Request(request_id, request));
    }

    pub(super) fn order(&mut self, order: Order, outcome: oneshot::Sender<Result<(), String>>) {
        let request_id = self.next_request_id();
        self.orders.insert(request_id, outcome);
        self.inputs.push(Input::Order(request_id, order));
    }

    fn next_request_id(&mut self) -> RequestId {
        self.last_request_id += 1;
        RequestId(self.last_request_id)
    }

    fn step(&mut self) -> Result<(), Fatal> {
        for effect in self.core.step(self.clock.now(), self.inputs.drain(..)) {
            match effect {
                Effect::Commit(state, events) => {
                    // The events go out at the last moment before the decision is durable. A kill
                    // then cannot hide a decision, and can hardly report one that was never made.
                    self.folder.stage(CONTROLLER_STATE, &state, Durability::Synced)?;
                    self.output.print(&events)?;
                    self.folder.commit(CONTROLLER_STATE, Durability::Synced)?;
                }
                Effect::Reply(request_id, reply) => answer(
                    self.requests.remove(&request_id).expect("one reply for each request"),
                    reply,
                ),
                Effect::Outcome(request_id, outcome) => answer(
                    self.orders.remove(&request_id).expect("one outcome for each order"),
                    outcome,
                ),
            }
        }
        Ok(())
    }
}
