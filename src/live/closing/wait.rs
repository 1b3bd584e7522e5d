//! A wait for progress, and the evidence that tells a broken cluster from a slow one.

use std::time::Duration;

use floodmark_history::{Observation, Stall, Stalled};
use floodmark_nemesis::{Host, State};
use floodmark_system::TopicPartition;
use tokio::time::{Instant, sleep};

use super::{Closing, ReadBackError, node_output};
use crate::live::starvation::StarvationWatch;
use crate::workload::Obstacle;

/// A wait ends after this many times the run's slowest start or failover, with no progress.
const TIMES_USUAL: u32 = 15;
/// A wait also outlasts this many of the system's longest timer.
const TIMERS: u32 = 3;
const SHORTEST: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(300);
const LEAST_PAUSE: Duration = Duration::from_millis(5);

/// A wait that ends when the cluster or a client has made no progress for too long.
pub(super) struct Wait<'a> {
    closing: &'a Closing<'a>,
    usual: Duration,
    pub(super) limit: Duration,
    /// The least limit that makes a stall evidence. A shorter one could not tell broken from slow.
    least_limit: Duration,
    /// The time that was spent watching since the last progress.
    quiet: Duration,
    looked: Instant,
    /// The machine's counters, which are taken only once a wait has got long.
    baseline: Option<Baseline>,
}

/// The state of the machine early in a wait, from which a busy machine can be told later.
struct Baseline {
    starts: u64,
    machine: StarvationWatch,
}

impl<'a> Wait<'a> {
    /// A wait for the cluster.
    pub(super) fn new(closing: &'a Closing<'a>) -> Self {
        let system = closing.cluster.describe();
        let usual = closing.cluster.view().slowest.max(system.timing.failover);
        let limit = (usual * TIMES_USUAL)
            .max(system.timing.longest_timer * TIMERS)
            .clamp(SHORTEST, LONGEST);
        Wait {
            closing,
            usual,
            limit,
            least_limit: (usual * TIMES_USUAL / 3).max(system.timing.longest_timer * 2),
            quiet: Duration::ZERO,
            looked: Instant::now(),
            baseline: None,
        }
    }

    /// A wait for a client of a cluster that works. It outlasts twice the client's own timeouts.
    pub(super) fn for_client(closing: &'a Closing<'a>, timeouts: Duration) -> Self {
        let limit = (timeouts * 2).clamp(SHORTEST, LONGEST);
        Wait { limit, least_limit: timeouts, ..Wait::new(closing) }
    }

    pub(super) fn progressed(&mut self) {
        self.quiet = Duration::ZERO;
        self.looked = Instant::now();
        self.baseline = None;
    }

    /// Pauses before the next look, for longer as the wait goes on. Returns false once the wait has
    /// run out.
    pub(super) async fn pause(&mut self) -> bool {
        let goes_on = self.goes_on();
        if goes_on {
            sleep((self.quiet / 20).clamp(LEAST_PAUSE, self.limit / 50)).await;
        }
        goes_on
    }

    /// Counts the time since the last look. Returns false once the wait has run out.
    pub(super) fn goes_on(&mut self) -> bool {
        // A leap of the clock, as when the machine was suspended, is no evidence.
        self.quiet += self.looked.elapsed().min(self.limit / 4);
        self.looked = Instant::now();
        if self.baseline.is_none() && self.quiet >= self.limit / 10 {
            let cluster = self.closing.cluster;
            let starts = cluster.view().starts.count;
            self.baseline = Some(Baseline { starts, machine: StarvationWatch::begin(cluster) });
        }
        self.quiet < self.limit
    }

    /// Records that a wait for the cluster has run out as a stall, unless something else may
    /// explain it.
    pub(super) async fn stalled(
        &self,
        what: Stalled,
        node: Option<&Host>,
        partition: Option<TopicPartition>,
        detail: String,
    ) -> ReadBackError {
        let place = node.map(Host::to_string).or(partition.map(|it| format!("partition {it}")));
        let place = place.unwrap_or("a coordinator".into());
        let story = format!("{place} made no progress in {:.0?} ({detail})", self.limit);
        if let Some(doubt) = self.doubt() {
            return ReadBackError::Unproved(format!("{story}, but {doubt}"));
        }
        let Closing { cluster, stalls, .. } = self.closing;
        let is_first = stalls.borrow().is_empty();
        if stalls.borrow_mut().insert((what, node.cloned(), partition)) {
            let outputs = if is_first { node_output::gather(cluster).await } else { Vec::new() };
            self.record(node, Stall { outputs, ..self.stall(what, partition, detail) });
        }
        ReadBackError::Unproved(story)
    }

    /// Records that a wait for a client has run out as a stall, or else why the run cannot tell.
    pub(super) fn client_stalled(&self, obstacle: Obstacle) {
        let Obstacle { role, partition, error } = obstacle;
        if let Some(doubt) = self.doubt() {
            let why =
                format!("a client made no progress in {:.0?} ({error}), but {doubt}", self.limit);
            self.closing.cluster.recorder.doubt(why);
        } else if self.closing.stalls.borrow_mut().insert((role, None, partition)) {
            self.record(None, self.stall(role, partition, error));
        }
    }

    fn stall(&self, what: Stalled, partition: Option<TopicPartition>, detail: String) -> Stall {
        Stall {
            what,
            key: partition.map(Into::into),
            waited_ms: self.quiet.as_millis() as u64,
            usual_ms: self.usual.as_millis() as u64,
            detail,
            outputs: Vec::new(),
        }
    }

    fn record(&self, node: Option<&Host>, stall: Stall) {
        self.closing.cluster.recorder.observe(node, Observation::Stall(Box::new(stall)));
    }

    fn doubt(&self) -> Option<String> {
        let cluster = self.closing.cluster;
        let system = cluster.describe();
        if !cluster.nodes.hosts.see_their_nodes() {
            return Some(
                "floodmark cannot see what else is being done to an attached cluster".into(),
            );
        }
        if let Some(node) = cluster.in_state(system.hosts(), |it| it != State::Running).first() {
            return Some(format!("{node} was not running"));
        }
        if self.limit < self.least_limit {
            return Some("its settings or its starts are too slow for that to tell".into());
        }
        if !self.closing.had_worked {
            return Some("it had not worked before the faults either".into());
        }
        let Some(Baseline { starts, machine }) = &self.baseline else {
            return Some("the machine was not watched in that time".into());
        };
        if cluster.view().starts.count > *starts {
            return Some("a node was starting in that time".into());
        }
        machine.doubt(cluster).map(Into::into)
    }
}
