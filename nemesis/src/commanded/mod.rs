//! Hosts that already run, and that faults reach only through their owner's commands.
//!
//! One thread runs the commands in turn, so an undo never overtakes its fault, and a caller that
//! stops waiting interrupts none. The [`journal`] has each fault from before it is done until it is undone.

mod command;
mod journal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

pub use journal::{Healed, heal, is_any_open};

use self::journal::Journal;
use crate::{
    Disks, Exit, Healing, Host, HostError, Hosts, Link, Links, Processes, Program, Rule, State,
    Watcher, lock,
};

const NOWHERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// A fault that has commands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum CommandedFault {
    #[display("kill {_0}")]
    Kill(Host),
    #[display("stop {_0}")]
    Stop(Host),
    #[display("pause {_0}")]
    Pause(Host),
    #[display("partition {_0}")]
    Cut(Link),
}

impl CommandedFault {
    pub fn kind(&self) -> &'static str {
        match self {
            CommandedFault::Kill(_) => "kill",
            CommandedFault::Stop(_) => "stop",
            CommandedFault::Pause(_) => "pause",
            CommandedFault::Cut(_) => "partition",
        }
    }
}

/// Each is a program and its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commands {
    pub r#do: Vec<String>,
    pub undo: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct CommandPlan {
    /// What clients dial, for the hosts that serve them.
    pub addresses: BTreeMap<Host, String>,
    pub faults: BTreeMap<CommandedFault, Commands>,
    /// Where the commands run.
    pub folder: PathBuf,
    /// For each command.
    pub limit: Duration,
    /// What else a run that is killed leaves behind, as a sentence.
    pub leftover: String,
}

type Errand = Box<dyn FnOnce(&mut Journal) + Send>;

pub struct CommandedHosts {
    orders: CommandPlan,
    watcher: Arc<dyn Watcher>,
    /// Those that are in force, or will be once the thread has caught up.
    open: Mutex<BTreeSet<CommandedFault>>,
    /// It holds at most two for each fault, since callers wait until the hosts have settled.
    errands: Mutex<Option<mpsc::Sender<Errand>>>,
    thread: Option<JoinHandle<()>>,
}

impl CommandedHosts {
    /// `folder` gets the journal, and the commands' output.
    pub fn new(
        orders: CommandPlan,
        folder: &Path,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Self, HostError> {
        let mut journal = Journal::begin(folder, &orders)?;
        let (errands, queue) = mpsc::channel::<Errand>();
        let work = move || {
            queue.into_iter().for_each(|errand| errand(&mut journal));
            journal.undo_all();
        };
        let thread = std::thread::Builder::new()
            .spawn(work)
            .map_err(HostError::on_path("start a thread for", folder))?;
        let open = Mutex::default();
        let errands = Mutex::new(Some(errands));
        Ok(CommandedHosts { orders, watcher, open, errands, thread: Some(thread) })
    }

    pub fn has_cuts(&self) -> bool {
        lock(&self.open).iter().any(|fault| matches!(fault, CommandedFault::Cut(_)))
    }

    fn send(&self, errand: impl FnOnce(&mut Journal) + Send + 'static) {
        lock(&self.errands).as_ref().map(|errands| errands.send(Box::new(errand)));
    }

    fn deal(&self, fault: CommandedFault) {
        if let Some(commands) = self.orders.faults.get(&fault).cloned()
            && lock(&self.open).insert(fault.clone())
        {
            self.send(move |journal| journal.deal(&fault, commands));
        }
    }

    fn undo(&self, is_meant: impl Fn(&CommandedFault) -> bool) {
        let (meant, kept): (BTreeSet<_>, _) =
            std::mem::take(&mut *lock(&self.open)).into_iter().partition(is_meant);
        lock(&self.open).extend(kept);
        for fault in meant {
            self.send(move |journal| journal.undo(&fault.to_string()));
        }
    }

    async fn end(&self, host: &Host, fault: CommandedFault, exit: Exit) -> Result<(), HostError> {
        if self.state(host) != State::Down {
            // A command that resumes may fail once there is no process.
            self.resume(host).await?;
            self.deal(fault);
            self.settled().await?;
            self.watcher.exited(host, exit);
        }
        Ok(())
    }
}

fn asked(code: Option<i32>, signal: Option<i32>) -> Exit {
    Exit { asked: true, code, signal, stderr_tail: String::new() }
}

#[async_trait]
impl Hosts for CommandedHosts {
    fn listen_address(&self, _host: &Host) -> SocketAddr {
        NOWHERE
    }

    fn announce(&self, _host: &Host, _address: SocketAddr) {}

    fn address(&self, _from: &Host, _to: &Host) -> SocketAddr {
        NOWHERE
    }

    fn direct_address(&self, _host: &Host) -> Option<SocketAddr> {
        None
    }

    fn remote_address(&self, host: &Host) -> Option<String> {
        self.orders.addresses.get(host).cloned()
    }

    fn see_their_nodes(&self) -> bool {
        false
    }

    /// As far as its own commands go.
    fn state(&self, host: &Host) -> State {
        let has =
            |fault: fn(Host) -> CommandedFault| lock(&self.open).contains(&fault(host.clone()));
        match (has(CommandedFault::Kill) || has(CommandedFault::Stop), has(CommandedFault::Pause)) {
            (true, _) => State::Down,
            (false, true) => State::Paused,
            (false, false) => State::Running,
        }
    }

    async fn settled(&self) -> Result<(), HostError> {
        let (answer, answered) = oneshot::channel();
        self.send(move |journal| drop(answer.send(journal.trouble())));
        answered
            .await
            .map_err(|_| HostError::ShutDown)?
            .map_or(Ok(()), |it| Err(HostError::Command(it)))
    }

    fn processes(&self) -> Option<&dyn Processes> {
        Some(self)
    }

    fn links(&self) -> Option<&dyn Links> {
        Some(self)
    }

    fn disks(&self) -> Option<&dyn Disks> {
        None
    }

    /// Undoes every fault, and leaves the nodes running. [`Hosts::settled`] then says how that went.
    async fn shutdown(&self) {
        lock(&self.open).clear();
        self.send(Journal::undo_all);
        self.settled().await.ok();
    }
}

/// A method returns once its command has, whatever the effect.
#[async_trait]
impl Processes for CommandedHosts {
    fn id(&self, _host: &Host) -> Option<u32> {
        None
    }

    async fn start(&self, host: &Host, _program: &Program) -> Result<(), HostError> {
        self.undo(|fault| matches!(fault, CommandedFault::Kill(it) | CommandedFault::Stop(it) if it == host));
        self.settled().await
    }

    async fn kill(&self, host: &Host) -> Result<(), HostError> {
        self.end(host, CommandedFault::Kill(host.clone()), asked(None, Some(nix::libc::SIGKILL)))
            .await
    }

    async fn stop(&self, host: &Host, _grace: Duration) -> Result<(), HostError> {
        self.end(host, CommandedFault::Stop(host.clone()), asked(Some(0), None)).await
    }

    async fn pause(&self, host: &Host) -> Result<(), HostError> {
        self.deal(CommandedFault::Pause(host.clone()));
        self.settled().await
    }

    async fn resume(&self, host: &Host) -> Result<(), HostError> {
        self.undo(|fault| matches!(fault, CommandedFault::Pause(it) if it == host));
        self.settled().await
    }
}

/// A rule holds once the hosts have settled. They can only cut, and see no traffic.
impl Links for CommandedHosts {
    fn set_rule(&self, link: &Link, rule: Rule) {
        match rule {
            Rule::Cut => self.deal(CommandedFault::Cut(link.clone())),
            _ => self.undo(|fault| matches!(fault, CommandedFault::Cut(it) if it == link)),
        }
    }

    fn heal(&self, _healing: Healing) {
        self.undo(|fault| matches!(fault, CommandedFault::Cut(_)));
    }

    fn affected(&self, _link: &Link) -> u64 {
        0
    }
}

/// Even a panic leaves no fault open.
impl Drop for CommandedHosts {
    fn drop(&mut self) {
        lock(&self.errands).take();
        self.thread.take().map(JoinHandle::join);
    }
}
