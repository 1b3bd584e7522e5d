//! Hosts that are child processes on loopback, with a proxy for each ordered pair.
//!
//! A connection from `a` to `b` obeys two links: `a -> b` for what the dialler sends, and `b -> a`
//! for what it gets back.

mod disk;
mod lane;
pub(crate) mod network;
mod proxy;
mod slot;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;

use self::network::{Callee, Network};
use self::slot::Slot;
use crate::process::Process;
use crate::{
    FaultKind, Healing, Host, HostError, Hosts, Link, Program, Rule, State, Watcher, lock,
};

const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// [`Hosts`] on this machine. They need no privileges.
///
/// A proxy accepts every dial, so a host that is down shows as a reset rather than a refusal.
/// A cut keeps a few dozen connections per pair that their dialler has closed, to deliver late; it
/// resets any more. A process that moves to a process group of its own still gets its signals, but
/// would survive a SIGKILL of floodmark.
pub struct LocalHosts {
    slots: BTreeMap<Host, Arc<Slot>>,
    network: Network,
    /// `None` once shut down.
    live: Mutex<Option<Live>>,
    /// Makes a second shutdown wait for the first.
    shutting_down: tokio::sync::Mutex<()>,
}

struct Live {
    watcher: Arc<dyn Watcher>,
    supervisors: JoinSet<()>,
}

impl LocalHosts {
    /// Makes these hosts, all down, and [`Host::clients`], whether or not it is listed.
    ///
    /// Also raises this process's limit on open files, as every connection costs a proxy two.
    pub async fn new(hosts: &[Host], watcher: Arc<dyn Watcher>) -> Result<Self, HostError> {
        let clients = Host::clients();
        let mut slots = BTreeMap::<Host, Arc<Slot>>::new();
        for host in hosts.iter().filter(|&host| *host != clients) {
            if slots.insert(host.clone(), Arc::default()).is_some() {
                return Err(HostError::NameTaken(host.clone()));
            }
        }

        let network = Network::new(ANY_PORT.ip(), &slots)?;
        let live = Live { watcher, supervisors: JoinSet::new() };
        let (live, shutting_down) = (Mutex::new(Some(live)), tokio::sync::Mutex::new(()));
        Ok(Self { slots, network, live, shutting_down })
    }

    fn slot(&self, host: &Host) -> Result<&Arc<Slot>, HostError> {
        self.slots.get(host).ok_or_else(|| HostError::Unknown(host.clone()))
    }

    fn process(&self, host: &Host, action: &'static str) -> Result<Arc<Process>, HostError> {
        let down = || HostError::WrongState { host: host.clone(), action, state: State::Down };
        self.slot(host)?.process().ok_or_else(down)
    }

    fn processes(&self) -> impl Iterator<Item = Arc<Process>> {
        self.slots.values().filter_map(|slot| slot.process())
    }
}

#[async_trait]
impl Hosts for LocalHosts {
    fn faults(&self) -> &[FaultKind] {
        FaultKind::ALL
    }

    fn listen_address(&self, _host: &Host) -> SocketAddr {
        ANY_PORT
    }

    fn announce(&self, host: &Host, address: SocketAddr) {
        if let Some(process) = self.slots.get(host).and_then(|slot| slot.process()) {
            process.announce(address);
        }
    }

    fn address(&self, from: &Host, to: &Host) -> SocketAddr {
        self.network.address(from, to)
    }

    fn direct_address(&self, host: &Host) -> Option<SocketAddr> {
        self.slots.get(host)?.address()
    }

    fn state(&self, host: &Host) -> State {
        self.slots.get(host).map_or(State::Down, |slot| slot.state())
    }

    async fn start(&self, host: &Host, program: &Program) -> Result<(), HostError> {
        let slot = self.slot(host)?;
        let mut data = slot.vacancy(host, "start").await?;
        // Held to the end, so that a shutdown cannot miss the new process.
        let mut live = lock(&self.live);
        let live = live.as_mut().ok_or(HostError::ShutDown)?;
        std::fs::create_dir_all(&program.data)
            .map_err(HostError::on_path("make the data folder", &program.data))?;
        let (process, supervisor) = Process::spawn(host, program, Arc::clone(&live.watcher))?;
        *data = Some(program.data.clone());
        // Installed before its first line is heard, which may well be an announcement.
        slot.install(process);
        while live.supervisors.try_join_next().is_some() {}
        live.supervisors.spawn(supervisor);
        Ok(())
    }

    async fn kill(&self, host: &Host) -> Result<(), HostError> {
        let Some(process) = self.slot(host)?.process() else { return Ok(()) };
        process.kill().await
    }

    async fn stop(&self, host: &Host, grace: Duration) -> Result<(), HostError> {
        let Some(process) = self.slot(host)?.process() else { return Ok(()) };
        process.stop(grace).await
    }

    async fn pause(&self, host: &Host) -> Result<(), HostError> {
        self.process(host, "pause")?.pause().await
    }

    async fn resume(&self, host: &Host) -> Result<(), HostError> {
        self.process(host, "resume")?.resume().await
    }

    async fn cut_files(&self, host: &Host, lengths: &[(PathBuf, u64)]) -> Result<u64, HostError> {
        let data = self.slot(host)?.vacancy(host, "cut the files of").await?;
        data.as_ref().map_or(Ok(0), |data| disk::cut(host, data, lengths))
    }

    async fn wipe(&self, host: &Host) -> Result<(), HostError> {
        let data = self.slot(host)?.vacancy(host, "wipe").await?;
        let Some(data) = data.as_ref() else { return Ok(()) };
        disk::wipe(data).map_err(HostError::on_path("empty", data))
    }

    fn set_rule(&self, link: &Link, rule: Rule) {
        self.network.set_rule(link, rule);
    }

    fn heal(&self, healing: Healing) {
        self.network.heal(healing);
    }

    fn affected(&self, link: &Link) -> u64 {
        self.network.affected(link)
    }

    async fn shutdown(&self) {
        let _alone = self.shutting_down.lock().await;
        let Some(mut live) = lock(&self.live).take() else { return };
        // All at once, so that none has time to react to the death of another.
        self.processes().for_each(|process| process.begin_kill());
        let closed = self.network.close();
        for process in self.processes() {
            // One that SIGKILL does not end is beyond help, and must not keep the rest open.
            let _ = process.reported().await;
        }
        live.supervisors.shutdown().await;
        closed.await;
    }
}

impl Drop for LocalHosts {
    fn drop(&mut self) {
        // Dropping its tasks aborts them, which closes their sockets and pipes.
        drop(lock(&self.live).take());
        self.processes().for_each(|process| process.destroy());
    }
}
