//! Hosts that are simulated in one JVM, on simulated time, so that a seed repeats a run exactly.
//!
//! Each process is a Java program. The JVM, whose sources are in `nemesis/java`, runs all of their
//! threads on one carrier, and supplies their network and their clocks. This side gives it commands,
//! and [`turns`] keeps its time in step with tokio's.

mod clock;
mod disk;
mod jvm;
mod mirror;
mod network;
mod processes;
mod simulator;
mod sources;
mod stream;
mod turns;
mod wire;
mod world;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::task::JoinSet;

pub use self::jvm::{JvmUse, end_idle_jvms};
pub use self::simulator::{JavaTools, Simulator};

use self::clock::SimClock;
use self::jvm::Jvm;
use self::processes::Slot;
use self::wire::Command;
use self::world::World;
use crate::process::EndRequest;
use crate::{
    ClientProcess, Connection, DiskKind, Disks, Host, HostError, Hosts, Links, Processes, State,
    WallClock, Watched, Watcher, lock,
};

/// The port that a host is told to listen on. It is free to use any other port too.
const PORT: u16 = 7000;
/// What the simulated processes call the run's folder. `RunFolder.java` has the same name.
const MOUNT: &str = "/floodmark";
/// The stream of the seed's random numbers that the hosts draw from. A run counts its own from 0.
const RANDOM_STREAM: u64 = u64::MAX;

/// How one simulation is set up.
pub struct SimOptions<'a> {
    pub simulator: &'a Simulator,
    pub jvm_use: JvmUse,
    pub seed: u64,
    pub disks: DiskKind,
    /// The folder that holds every file of the processes.
    pub folder: &'a Path,
}

/// [`Hosts`] whose processes, network and clocks are simulated.
///
/// They must be used on a runtime with one thread and a paused clock, and nothing else in it may
/// depend on real time or on chance.
pub struct SimHosts {
    world: Arc<World>,
    folder: PathBuf,
    disk_kind: DiskKind,
    slots: BTreeMap<Host, Arc<Watched<Slot>>>,
    random: Mutex<ChaCha8Rng>,
    /// A task for each node's process. This is `None` once the hosts have been shut down.
    supervisors: Mutex<Option<JoinSet<()>>>,
    /// The task that runs the JVM.
    turns: tokio::sync::Mutex<JoinSet<()>>,
}

impl SimHosts {
    /// Makes these hosts, all down, and [`Host::clients`].
    pub fn new(
        nodes: &[Host],
        options: SimOptions<'_>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<SimHosts, HostError> {
        let SimOptions { simulator, jvm_use, seed, disks, folder } = options;
        let folder = std::path::absolute(folder).map_err(HostError::on_path("find", folder))?;
        let mut hosts = vec![Host::clients()];
        let mut slots = BTreeMap::new();
        for node in nodes.iter().filter(|&node| *node != Host::clients()) {
            hosts.push(node.clone());
            if slots.insert(node.clone(), Arc::default()).is_some() {
                return Err(HostError::NameTaken(node.clone()));
            }
        }

        crate::file_limit::raise();
        let jvm = Jvm::get(simulator, jvm_use)?;
        let world = Arc::new(World::new(hosts, watcher));
        world.command(Command::Begin {
            seed,
            folder: &folder.to_string_lossy(),
            has_modelled_disks: disks != DiskKind::Plain,
            hosts: world.hosts.len(),
        });
        let mut turns = JoinSet::new();
        turns.spawn(turns::take_turns(world.clone(), jvm, jvm_use));

        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(RANDOM_STREAM);
        Ok(SimHosts {
            world,
            folder,
            disk_kind: disks,
            slots,
            random: Mutex::new(random),
            supervisors: Mutex::new(Some(JoinSet::new())),
            turns: turns.into(),
        })
    }

    /// What the processes call `path`. One that is outside the run's folder keeps its name.
    fn mounted(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.folder).map_or(path.into(), |rest| Path::new(MOUNT).join(rest))
    }

    /// Kills every node at once, and waits until the watcher has been told.
    async fn kill_all(&self) {
        let ends = self.slots.keys().flat_map(|host| self.end(host, EndRequest::Kill));
        for end in Vec::from_iter(ends) {
            end.await;
        }
    }
}

#[async_trait]
impl Hosts for SimHosts {
    fn listen_address(&self, host: &Host) -> SocketAddr {
        let number = self.world.number_of(host).unwrap_or_else(|error| panic!("{error}"));
        network::address_of((number, PORT), false)
    }

    fn announce(&self, host: &Host, address: SocketAddr) {
        if let Ok(slot) = self.slot(host) {
            slot.modify(|slot| slot.announce(address));
        }
    }

    fn address(&self, _from: &Host, to: &Host) -> SocketAddr {
        self.listen_address(to)
    }

    fn direct_address(&self, host: &Host) -> Option<SocketAddr> {
        let port = self.slot(host).ok()?.get().process.as_ref()?.address?.port();
        Some(network::address_of((self.world.number_of(host).ok()?, port), true))
    }

    fn path_for_processes(&self, path: &Path) -> PathBuf {
        self.mounted(path)
    }

    async fn connect(&self, address: &str) -> io::Result<Connection> {
        self.world.connect(address).await
    }

    /// Simulated time stands still while the work is done.
    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn start_client(&self, command: std::process::Command) -> io::Result<ClientProcess> {
        let (main, errors) = self.launch(0, Duration::ZERO, Path::new(""), command.get_args());
        Ok(ClientProcess {
            id: None,
            input: Box::new(main.clone()),
            output: Box::new(main.clone()),
            errors: Box::new(errors),
            exit: Box::pin(async move { Ok(main.exit().await) }),
        })
    }

    fn wall_clock(&self, host: &Host, _folder: &Path) -> Result<Arc<dyn WallClock>, HostError> {
        Ok(Arc::new(SimClock { world: self.world.clone(), host: self.world.number_of(host)? }))
    }

    fn are_simulated(&self) -> bool {
        true
    }

    fn state(&self, host: &Host) -> State {
        self.slot(host).map_or(State::Down, |slot| slot.get().state())
    }

    async fn failure(&self) -> HostError {
        HostError::Simulation(self.world.failure.find(Clone::clone).await)
    }

    async fn settled(&self) -> Result<(), HostError> {
        self.world.failure.get().clone().map_or(Ok(()), |why| Err(HostError::Simulation(why)))
    }

    fn processes(&self) -> Option<&dyn Processes> {
        Some(self)
    }

    fn links(&self) -> Option<&dyn Links> {
        Some(self)
    }

    fn disks(&self) -> Option<&dyn Disks> {
        Some(self)
    }

    async fn shutdown(&self) {
        let mut turns = self.turns.lock().await;
        let Some(_supervisors) = lock(&self.supervisors).take() else { return };
        let finish = async {
            self.kill_all().await;
            self.world.command(Command::Finish);
            turns.join_next().await;
        };
        tokio::select! {
            biased;
            _ = self.failure() => {}
            () = finish => {}
        }
        turns.shutdown().await;
    }
}
