//! Delivers work to a node's event loop: jobs from HTTP handlers, timer ticks and signals.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{self, Interval, MissedTickBehavior};

use super::clock::TICK;
use super::http::ApiError;
use crate::config::Config;
use crate::error::Fatal;

const CAPACITY: usize = 1024;

/// A closure that the event loop runs with exclusive access to the process's state `N`.
type Job<N> = Box<dyn FnOnce(&mut N) + Send>;

/// The sources that a node's event loop waits on: queued jobs, timer ticks and signals.
pub(super) struct Inbox<N> {
    jobs: mpsc::Receiver<Job<N>>,
    ticks: Option<Interval>,
    terminate: Signal,
    interrupt: Signal,
}

/// The sending end of a node's [`Inbox`], through which other tasks run jobs in its event loop.
pub(super) struct InboxHandle<N>(mpsc::Sender<Job<N>>);

/// The reason why a node's event loop woke up.
pub(super) enum WakeReason {
    Jobs,
    Tick,
    Terminate,
}

pub(super) fn open<N>(config: &Config) -> Result<(InboxHandle<N>, Inbox<N>), Fatal> {
    let (sender, jobs) = mpsc::channel(CAPACITY);
    let terminate =
        signal(SignalKind::terminate()).map_err(Fatal::machine("listen for SIGTERM"))?;
    let interrupt = signal(SignalKind::interrupt()).map_err(Fatal::machine("listen for SIGINT"))?;
    // With a handler, a write past the file size limit is an error to report, not a silent death.
    let too_large = SignalKind::from_raw(nix::sys::signal::Signal::SIGXFSZ as i32);
    drop(signal(too_large).map_err(Fatal::machine("listen for SIGXFSZ"))?);
    let ticks = config.is_live().then(|| {
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks
    });
    Ok((InboxHandle(sender), Inbox { jobs, ticks, terminate, interrupt }))
}

impl<N> Inbox<N> {
    /// Waits for something to happen. If that is jobs, runs all that are queued.
    pub(super) async fn next(&mut self, node: &mut N) -> WakeReason {
        let mut jobs = Vec::new();
        tokio::select! {
            biased;
            _ = self.terminate.recv() => WakeReason::Terminate,
            _ = self.interrupt.recv() => WakeReason::Terminate,
            Some(_) = async { Some(self.ticks.as_mut()?.tick().await) } => WakeReason::Tick,
            1.. = self.jobs.recv_many(&mut jobs, CAPACITY) => {
                jobs.into_iter().for_each(|job| job(node));
                WakeReason::Jobs
            }
        }
    }
}

impl<N> InboxHandle<N> {
    /// Has the loop run `job`, which may keep the sender to answer later.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut N, oneshot::Sender<T>) + Send + 'static,
    ) -> Result<T, ApiError> {
        let (sender, answer) = oneshot::channel();
        self.tell(move |node| job(node, sender)).await;
        answer.await.map_err(|_| ApiError::stopping())
    }

    /// Has the loop run `look` between two steps, when the disk agrees with the core.
    pub(super) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut N) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        self.ask(|node, sender| answer(sender, look(node))).await
    }

    /// Has the loop run `job`, without waiting for a result. It does nothing once the loop has
    /// ended.
    pub(super) async fn tell(&self, job: impl FnOnce(&mut N) + Send + 'static) {
        drop(self.0.send(Box::new(job)).await);
    }
}

impl<N> Clone for InboxHandle<N> {
    fn clone(&self) -> Self {
        InboxHandle(self.0.clone())
    }
}

/// Sends `value` to a waiting caller, unless the caller has hung up.
pub(super) fn answer<T>(sender: oneshot::Sender<T>, value: T) {
    drop(sender.send(value));
}
