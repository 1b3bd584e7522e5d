//! Follows a host's container from one start to the next.
//!
//! It is started by `docker start --attach`, which runs as a child process and relays its output.
//! That client ends only after the container's last line, so an exit is never reported ahead of
//! one.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::engine::DOCKER;
use super::project::Project;
use crate::local::network::ProxyTarget;
use crate::process::Process;
use crate::{Exit, Host, HostError, Keep, Program, State, Watcher, lock};

/// How long the engine may take to start or end a container.
const CHANGE_LIMIT: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// How long the report of an exit may lag behind the engine's refusal that it caused.
const REPORT_LIMIT: Duration = Duration::from_secs(5);
/// Docker reports a death by a signal as a shell does: as this number plus the signal's.
const SIGNALLED: i32 = 128;

/// The Docker container of one host.
pub(super) struct Container {
    host: Host,
    name: String,
    project: Arc<Project>,
    watcher: Arc<dyn Watcher>,
    life: watch::Sender<ContainerState>,
    /// The program that the container was made to run. The lock is held throughout a start, a pause
    /// or a resumption.
    made_for: tokio::sync::Mutex<Option<Program>>,
}

/// What is known of a container since it was last started.
#[derive(Clone, Copy)]
struct ContainerState {
    state: State,
    ip: Option<IpAddr>,
    port: Option<u16>,
    request: Option<EndRequest>,
    /// Whether the watcher has been told of the exit. It is also true before the first start.
    reported: bool,
}

/// How floodmark has asked a container to end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EndRequest {
    Stop,
    Kill,
    /// A kill that ends the run. Containers die one by one, and what the last make of the first
    /// one's death is no part of the test, so it goes only to their logs.
    Shutdown,
}

impl ContainerState {
    const DOWN: ContainerState =
        ContainerState { state: State::Down, ip: None, port: None, request: None, reported: true };
}

impl ProxyTarget for Container {
    fn address(&self) -> Option<SocketAddr> {
        let life = self.life();
        life.request.is_none().then_some(SocketAddr::new(life.ip?, life.port?))
    }
}

impl Container {
    pub(super) fn new(host: &Host, project: Arc<Project>, watcher: Arc<dyn Watcher>) -> Self {
        let name = project.container(host);
        let life = watch::Sender::new(ContainerState::DOWN);
        Self { host: host.clone(), name, project, watcher, life, made_for: Default::default() }
    }

    pub(super) fn state(&self) -> State {
        self.life().state
    }

    pub(super) fn announce(&self, port: u16) {
        self.while_up(|life| life.port = Some(port));
    }

    /// Returns once the container has an address, or has already ended.
    pub(super) async fn start(self: &Arc<Self>, program: &Program) -> Result<(), HostError> {
        let mut made_for = self.made_for.lock().await;
        if self.state() != State::Down {
            return Err(self.wrong_state("start"));
        }
        if !self.ends_within(CHANGE_LIMIT).await {
            return Err(self.stuck("end"));
        }
        if made_for.as_ref() != Some(program) {
            self.project.create(&self.host, program).await?;
            *made_for = Some(program.clone());
        }
        self.attach(program)?;

        let deadline = Instant::now() + CHANGE_LIMIT;
        while !self.ends_within(LOOK_AGAIN).await {
            let format = "{{if .State.Running}}{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}{{end}}";
            if let Ok(ip) = self.docker("inspect", &["--format", format]).await?.parse() {
                self.while_up(|life| life.ip = Some(ip));
                break;
            }
            if Instant::now() >= deadline {
                return Err(self.stuck("start"));
            }
        }
        Ok(())
    }

    pub(super) async fn kill(&self) -> Result<(), HostError> {
        self.ask(EndRequest::Kill);
        let deadline = Instant::now() + CHANGE_LIMIT;
        while !self.life().reported {
            // The engine refuses if the container has just ended, or has not quite started.
            let killed = self.docker("kill", &[]).await;
            let limit = if killed.is_ok() { CHANGE_LIMIT } else { LOOK_AGAIN };
            if !self.ends_within(limit).await && Instant::now() >= deadline {
                return killed.and(Err(self.stuck("end")));
            }
        }
        Ok(())
    }

    pub(super) fn begin_shutdown(&self) {
        self.while_up(|life| life.request = Some(EndRequest::Shutdown));
    }

    pub(super) async fn stop(&self, grace: Duration) -> Result<(), HostError> {
        if self.state() != State::Down {
            self.ask(EndRequest::Stop);
            // Given the container's own stop signal, the engine thaws it too.
            let signalled = self.docker("kill", &["--signal", "TERM"]).await;
            self.unless_ended(signalled).await?;
            self.while_up(|life| life.state = State::Running);
            self.ends_within(grace).await;
        }
        self.kill().await
    }

    pub(super) async fn pause(&self) -> Result<(), HostError> {
        self.turn(State::Paused, "pause", "pause").await
    }

    pub(super) async fn resume(&self) -> Result<(), HostError> {
        self.turn(State::Running, "resume", "unpause").await
    }

    /// Pauses or resumes the container. The engine answers only once the kernel's freezer shows the
    /// new state.
    async fn turn(&self, to: State, action: &'static str, verb: &str) -> Result<(), HostError> {
        let _turn = self.made_for.lock().await;
        if ![to, State::Down].contains(&self.state()) {
            self.unless_ended(self.docker(verb, &[]).await).await?;
            self.while_up(|life| life.state = to);
        }
        if self.state() == to { Ok(()) } else { Err(self.wrong_state(action)) }
    }

    fn attach(self: &Arc<Self>, program: &Program) -> Result<(), HostError> {
        let client = Program {
            executable: DOCKER.into(),
            args: ["start", "--attach", &self.name].map(Into::into).into(),
            env: Vec::new(),
            ..program.clone()
        };
        let relay = Arc::new(Relay {
            watcher: Arc::clone(&self.watcher),
            life: self.life.subscribe(),
            exit: Mutex::new(None),
        });
        let (_, relaying) = Process::spawn(&self.host, &client, relay.clone())?;
        self.life.send_replace(ContainerState {
            state: State::Running,
            reported: false,
            ..ContainerState::DOWN
        });
        // The reference is weak, so that dropping the hosts sets the janitor to work, which ends
        // the client.
        let container = Arc::downgrade(self);
        tokio::spawn(async move {
            relaying.await;
            let exit = lock(&relay.exit).take();
            if let Some((container, exit)) = container.upgrade().zip(exit) {
                container.report(exit).await;
            }
        });
        Ok(())
    }

    /// The client passes on the container's status, but can also fail by itself. So a status counts
    /// only if the engine confirms it, and the exit has none otherwise.
    async fn report(&self, client: Exit) {
        self.life.send_modify(|life| life.ip = None);
        let format = "{{.State.Status}} {{.State.ExitCode}} {{.State.Error}}";
        let seen = self.docker("inspect", &["--format", format]).await.unwrap_or_default();
        let status = client.code.filter(|code| seen == format!("exited {code}"));
        let signal = status.map(|code| code - SIGNALLED).filter(|&n| Signal::try_from(n).is_ok());
        let code = status.filter(|_| signal.is_none());

        let by = |expected: Signal| signal == Some(expected as i32);
        let asked = match self.life().request {
            None => false,
            Some(EndRequest::Kill | EndRequest::Shutdown) => by(Signal::SIGKILL),
            Some(EndRequest::Stop) => code.is_some() || by(Signal::SIGTERM) || by(Signal::SIGKILL),
        };
        let mut stderr_tail = client.stderr_tail;
        if status.is_none() {
            stderr_tail += "\nDocker failed to run the container, or lost sight of it";
        }
        self.life.send_replace(ContainerState { reported: false, ..ContainerState::DOWN });
        self.watcher.exited(&self.host, Exit { asked, code, signal, stderr_tail });
        self.life.send_replace(ContainerState::DOWN);
    }

    async fn docker(&self, verb: &str, flags: &[&str]) -> Result<String, HostError> {
        let args = [&["container", verb], flags, &[self.name.as_str()]].concat();
        self.project.engine.docker(&format!("{verb} the container of {}", self.host), &args).await
    }

    /// Ignores a refusal by the engine if the container has ended, since that explains it.
    async fn unless_ended(&self, answer: Result<String, HostError>) -> Result<(), HostError> {
        match answer {
            Err(error) if !self.ends_within(REPORT_LIMIT).await => Err(error),
            _ => Ok(()),
        }
    }

    async fn ends_within(&self, limit: Duration) -> bool {
        timeout(limit, self.life.subscribe().wait_for(|life| life.reported)).await.is_ok()
    }

    fn ask(&self, request: EndRequest) {
        self.while_up(|life| life.request = life.request.or(Some(request)));
    }

    fn while_up(&self, change: impl FnOnce(&mut ContainerState)) {
        self.life.send_modify(|life| {
            if life.state != State::Down {
                change(life);
            }
        });
    }

    fn life(&self) -> ContainerState {
        *self.life.borrow()
    }

    fn wrong_state(&self, action: &'static str) -> HostError {
        HostError::WrongState { host: self.host.clone(), action, state: self.state() }
    }

    fn stuck(&self, action: &'static str) -> HostError {
        HostError::Stuck { host: self.host.clone(), action }
    }
}

/// The watcher of a `docker start` client. It passes on the client's lines, and keeps its exit
/// back.
struct Relay {
    watcher: Arc<dyn Watcher>,
    life: watch::Receiver<ContainerState>,
    exit: Mutex<Option<Exit>>,
}

impl Watcher for Relay {
    fn line(&self, host: &Host, line: &str) -> Keep {
        let over = self.life.borrow().request == Some(EndRequest::Shutdown);
        if over { Keep::Yes } else { self.watcher.line(host, line) }
    }

    fn exited(&self, _host: &Host, exit: Exit) {
        *lock(&self.exit) = Some(exit);
    }
}
