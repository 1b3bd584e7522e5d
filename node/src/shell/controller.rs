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
use super::inbox::{self, Wake, answer};
use super::output::Output;
use crate::config::Config;
use crate::controller::{Controller, Effect, Input, Order, State};
use crate::error::Fatal;
use crate::event::Event;
use crate::ids::Ticket;
use crate::protocol::{ControllerReply, ControllerRequest};
use crate::storage::{CONTROLLER_STATE, Durability, Folder};

/// The running controller: its state machine, its data folder, and the requests that await replies.
pub(super) struct Node {
    pub(super) core: Controller,
    pub(super) output: Output,
    folder: Folder,
    clock: Clock,
    inputs: Vec<Input>,
    tickets: u64,
    requests: HashMap<Ticket, oneshot::Sender<ControllerReply>>,
    orders: HashMap<Ticket, oneshot::Sender<Result<(), String>>>,
}

pub(crate) async fn run(config: Config, data: &Path, listen: SocketAddr) -> Result<(), Fatal> {
    let (handle, mut inbox) = inbox::open(&config)?;
    let folder = Folder::open(data, "controller", &config)?;
    let stored: Option<State> = folder.load(CONTROLLER_STATE)?;
    if stored.as_ref().is_some_and(|state| !state.fits(&config)) {
        return Err(folder.corrupt(CONTROLLER_STATE, "it describes another cluster"));
    }
    let mut node = Node {
        core: Controller::new(config.clone(), stored),
        output: Output::default(),
        folder,
        clock: Clock::start(),
        inputs: Vec::new(),
        tickets: 0,
        requests: HashMap::new(),
        orders: HashMap::new(),
    };
    let router = controller_api::router(Api { config: Arc::new(config), node: handle });
    let server = Server::start(listen, router, controller_api::ROUTES).await?;
    node.step()?;
    node.output.print(&[Event::Listening { address: server.address }])?;
    loop {
        match inbox.next(&mut node).await {
            Wake::Jobs => {}
            Wake::Tick => node.inputs.push(Input::Tick),
            // Every decision was synced when it was made, so there is nothing to finish.
            Wake::Terminate => break,
        }
        node.step()?;
    }
    drop((node, inbox));
    server.stop().await;
    Ok(())
}

impl Node {
    pub(super) fn request(
        &mut self,
        request: ControllerRequest,
        reply: oneshot::Sender<ControllerReply>,
    ) {
        let ticket = self.ticket();
        self.requests.insert(ticket, reply);
        self.inputs.push(Input::Request(ticket, request));
    }

    pub(super) fn order(&mut self, order: Order, outcome: oneshot::Sender<Result<(), String>>) {
        let ticket = self.ticket();
        self.orders.insert(ticket, outcome);
        self.inputs.push(Input::Order(ticket, order));
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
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
                Effect::Reply(ticket, reply) => answer(
                    self.requests.remove(&ticket).expect("one reply for each request"),
                    reply,
                ),
                Effect::Outcome(ticket, outcome) => answer(
                    self.orders.remove(&ticket).expect("one outcome for each order"),
                    outcome,
                ),
            }
        }
        Ok(())
    }
}
