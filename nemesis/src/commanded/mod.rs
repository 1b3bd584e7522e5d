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

/// A fault on one node or link, for which the cluster's owner can give commands.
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

/// The command that injects a fault, and the one that undoes it. Each is a program and its
/// arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commands {
    pub r#do: Vec<String>,
    pub undo: Vec<String>,
}

/// All that floodmark needs to inject faults into a cluster through its owner's commands.
#[derive(Clone, Debug, Default)]
pub struct CommandPlan {
    /// What clients dial, for the hosts that serve them.
    pub addresses: BTreeMap<Host, String>,
    pub faults: BTreeMap<CommandedFault, Commands>,
    /// Where the commands run.
    pub folder: PathBuf,
    /// How long each command may take.
    pub limit: Duration,
    /// What else a run that is killed leaves behind, as a sentence.
    pub leftover: String,
}

/// A piece of work for the thread that owns the journal and runs the commands.
type JournalJob = Box<dyn FnOnce(&mut Journal) + Send>;

/// [`Hosts`] that belong to someone else, and whose faults are that owner's commands.
pub struct CommandedHosts {
    plan: CommandPlan,
    watcher: Arc<dyn Watcher>,
    /// The faults that are in force, or will be once the thread has caught up.
    open: Mutex<BTreeSet<CommandedFault>>,
    /// The queue holds at most two jobs for each fault, since callers wait until the hosts have
    /// settled.
    jobs: Mutex<Option<mpsc::Sender<JournalJob>>>,
    thread: Option<JoinHandle<()>>,
}

impl CommandedHosts {
    /// Starts the thread that runs the commands. `folder` gets the journal, and the commands'
    /// output.
    pub fn new(
        plan: CommandPlan,
        folder: &Path,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Self, HostError> {
        let mut journal = Journal::begin(folder, &plan)?;
        let (jobs, queue) = mpsc::channel::<JournalJob>();
        let work = move || {
            queue.into_iter().for_each(|job| job(&mut journal));
            journal.undo_all();
        };
        let thread = std::thread::Builder::new()
            .spawn(work)
            .map_err(HostError::on_path("start a thread for", folder))?;
        let open = Mutex::default();
        let jobs = Mutex::new(Some(jobs));
        Ok(CommandedHosts { plan, watcher, open, jobs, thread: Some(thread) })
    }

    pub fn has_cuts(&self) -> bool {
        lock(&self.open).iter().any(|fault| matches!(fault, CommandedFault::Cut(_)))
    }

    fn send(&self, job: impl FnOnce(&mut Journal) + Send + 'static) {
        lock(&self.jobs).as_ref().map(|jobs| jobs.send(Box::new(job)));
    }

    fn inject(&self, fault: CommandedFault) {
        if let Some(commands) = self.plan.faults.get(&fault).cloned()
            && lock(&self.open).insert(fault.clone())
        {
            self.send(move |journal| journal.inject(&fault, commands));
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
            self.inject(fault);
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
        self.plan.addresses.get(host).cloned()
    }

    fn see_their_nodes(&self) -> bool {
        false
    }

    /// The state that floodmark's own commands have put the host in. Others may have changed it
    /// since.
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

/// Each method returns once its command has ended, whatever the effect was.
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
        self.inject(CommandedFault::Pause(host.clone()));
        self.settled().await
    }

    async fn resume(&self, host: &Host) -> Result<(), HostError> {
        self.undo(|fault| matches!(fault, CommandedFault::Pause(it) if it == host));
        self.settled().await
    }
}

/// A rule holds once the hosts have settled. These hosts can only cut a link, and see no traffic.
impl Links for CommandedHosts {
    fn set_rule(&self, link: &Link, rule: Rule) {
        match rule {
            Rule::Cut => self.inject(CommandedFault::Cut(link.clone())),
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
        lock(&self.jobs).take();
        self.thread.take().map(JoinHandle::join);
    }
}
