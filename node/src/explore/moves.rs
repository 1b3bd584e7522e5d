//! Defines the moves of the exhaustive search, which are the steps of lockstep scenarios, and
//! decides which states of the cluster hold an anomaly.
//!
//! Each step gives the cues and orders that the runner of a scenario gives to real processes.

use std::fmt;

use super::hosts::SendSet;
use super::transitions::{
    Action, HostSummary, NO_STATE, ReplyDelivery, StateId, Transition, TransitionTables,
};
use super::{AnomalyKind, Bounds, MAX_RECORDS, Reached};
use crate::config::Config;
use crate::ids::NodeId;
use crate::metadata::Assignment;
use crate::settings::MAX_NODES;

/// One state of the whole cluster in the search, with each node's state given by its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ClusterState {
    pub(super) hosts: [StateId; MAX_NODES],
    pub(super) controller: StateId,
    pub(super) tally: ScenarioTally,
}

/// What a scenario has done so far: its sends, kills and power losses, and which sends are
/// committed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ScenarioTally {
    sent: u8,
    /// The sends that were acknowledged, or served to the consumer.
    committed: SendSet,
    /// The number of kills. It stays zero if kills are unbounded, so that it adds no states.
    kills: u8,
    power_offs: u8,
}

impl ScenarioTally {
    pub(super) fn pack(self) -> u32 {
        u32::from_le_bytes([self.sent, self.committed, self.kills, self.power_offs])
    }

    pub(super) fn unpack(word: u32) -> ScenarioTally {
        let [sent, committed, kills, power_offs] = word.to_le_bytes();
        ScenarioTally { sent, committed, kills, power_offs }
    }
}

/// One step of a lockstep scenario, such as `fetch n2`. It prints as a scenario file spells it.
#[derive(Clone, Copy)]
pub(super) struct LockstepStep {
    verb: Verb,
    node: NodeId,
}

/// What a lockstep step does to its node.
#[derive(Clone, Copy)]
enum Verb {
    Produce,
    ProduceTo,
    Fetch(ReplyDelivery),
    Reconcile,
    Admit,
    Kill,
    Evict,
    KillUnnoticed,
    PowerOff(u8),
    Start,
    Elect,
    ElectUnclean,
}

impl fmt::Display for LockstepStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = format!("n{}", self.node.index() + 1);
        match self.verb {
            Verb::Produce => write!(f, "produce"),
            Verb::ProduceTo => write!(f, "produce to {node}"),
            Verb::Fetch(ReplyDelivery::One) => write!(f, "fetch {node} one"),
            Verb::Fetch(ReplyDelivery::Nothing) => write!(f, "fetch {node} drop-reply"),
            Verb::Fetch(_) => write!(f, "fetch {node}"),
            Verb::Reconcile => write!(f, "reconcile {node}"),
            Verb::Admit => write!(f, "admit {node}"),
            Verb::Kill => write!(f, "kill {node}"),
            Verb::Evict => write!(f, "evict {node}"),
            Verb::KillUnnoticed => write!(f, "kill {node} unnoticed"),
            Verb::PowerOff(kept) => write!(f, "power-off {node} keep {kept}"),
            Verb::Start => write!(f, "start {node}"),
            Verb::Elect => write!(f, "elect {node}"),
            Verb::ElectUnclean => write!(f, "elect {node} unclean"),
        }
    }
}

/// The model that the search explores. It lists the moves from each state of the cluster, and
/// checks a state for anomalies.
pub(super) struct ClusterModel {
    pub(super) tables: TransitionTables,
    pub(super) nodes: Vec<NodeId>,
    pub(super) reached: Reached,
    bounds: Bounds,
    /// Whether an action of the move that is being made has truncated a log.
    has_truncated: bool,
}

impl ClusterModel {
    pub(super) fn new(config: &Config, mut bounds: Bounds) -> ClusterModel {
        bounds.records = bounds.records.min(MAX_RECORDS);
        ClusterModel {
            tables: TransitionTables::new(config),
            nodes: config.nodes().iter().collect(),
            reached: Reached::default(),
            bounds,
            has_truncated: false,
        }
    }

    /// Returns the state in which scenarios start: `n1` leads, and the others have reconciled.
    pub(super) fn opening(&mut self) -> ClusterState {
        let (host, controller) = self.tables.blanks();
        let mut state =
            ClusterState { hosts: [0; MAX_NODES], controller, tally: ScenarioTally::default() };
        let nodes = self.nodes.clone();
        for &node in &nodes {
            state.hosts[node.index()] = host;
            self.with_controller(&mut state, node, Action::Start(node));
        }
        self.tell_leader(&mut state, None);
        for &node in &nodes[1..] {
            self.reconcile(&mut state, node);
        }
        state
    }

    /// Adds to `moves` each step that the cluster accepts and that changes anything. Where several
    /// lead to one state, the simplest comes first.
    pub(super) fn moves_from(
        &mut self,
        state: &ClusterState,
        moves: &mut Vec<(LockstepStep, ClusterState)>,
    ) {
        let ScenarioTally { sent, kills, power_offs, .. } = state.tally;
        let bounds = self.bounds;
        let leader = self.leader(state);
        let assignment = *self.tables.assignment(state.controller);
        let may_elect = assignment.epoch.0 < bounds.elections.into();
        let settings = &self.tables.config.settings;
        let fsync = settings.fsync;
        let may_be_unclean = settings.unclean_election;
        for place in 0..self.nodes.len() {
            let node = self.nodes[place];
            let HostSummary { runs, believed_leader, holds, .. } = self.summary(state, node);
            let on_offer =
                believed_leader.map_or(0, |it| self.summary(state, it).holds.count_ones());
            let mut offer = |verb, is_offered: bool| {
                if is_offered && let Some(next) = self.make(state, LockstepStep { verb, node }) {
                    moves.push((LockstepStep { verb, node }, next));
                }
            };
            offer(Verb::Start, !runs);
            offer(Verb::Admit, leader.is_some());
            if runs {
                let is_leader = leader == Some(node);
                let leads = believed_leader == Some(node);
                let follows = believed_leader.is_some() && !leads;
                let produce = if is_leader { Verb::Produce } else { Verb::ProduceTo };
                offer(produce, leads && sent < bounds.records);
                offer(Verb::Fetch(ReplyDelivery::All), follows);
                offer(Verb::Fetch(ReplyDelivery::Nothing), follows);
                offer(
                    Verb::Fetch(ReplyDelivery::One),
                    follows && on_offer > holds.count_ones() + 1,
                );
                offer(Verb::Reconcile, !is_leader);
                offer(Verb::Elect, may_elect);
                offer(Verb::ElectUnclean, may_elect && may_be_unclean);
                for kill in [Verb::Kill, Verb::KillUnnoticed] {
                    offer(kill, bounds.kills.is_none_or(|most| kills < most));
                }
                let length = holds.count_ones() as u8;
                for kept in if fsync { length } else { 0 }..=length {
                    offer(Verb::PowerOff(kept), power_offs < bounds.power_offs);
                }
            }
            offer(Verb::Evict, true);
        }
    }

    /// Returns the anomaly that the checker would find if a scenario ended here. A state without a
    /// leader has none: the closing steps would need an election, which is a move of its own.
    pub(super) fn harm(&mut self, state: &ClusterState) -> Option<AnomalyKind> {
        let leader = self.leader(state)?;
        let leaders = self.summary(state, leader).holds;
        if state.tally.committed & !leaders != 0 {
            return Some(AnomalyKind::Lost);
        }
        let strays = |model: &ClusterModel, state: &ClusterState, node| {
            model.summary(state, node).holds & !leaders != 0
        };
        for place in 0..self.nodes.len() {
            let node = self.nodes[place];
            let mut closing = *state;
            if strays(self, state, node)
                && self.settle(&mut closing, node).is_some()
                && strays(self, &closing, node)
            {
                return Some(AnomalyKind::Fork);
            }
        }
        None
    }

    pub(super) fn logs(&self, state: &ClusterState) -> Vec<Option<(u64, Vec<u64>)>> {
        let log = |node: &NodeId| {
            let host = self.tables.host(state.hosts[node.index()]);
            let values = host.log.iter().map(|(_, value)| u64::from(*value));
            host.core.is_some().then(|| (host.hw.0, values.collect()))
        };
        self.nodes.iter().map(log).collect()
    }

    fn make(&mut self, before: &ClusterState, step: LockstepStep) -> Option<ClusterState> {
        let mut state = *before;
        self.has_truncated = false;
        self.perform(&mut state, step)?;
        if state == *before || self.is_leaderless_for_good(&state) {
            return None;
        }
        // After every step, a consumer reads the leader.
        if let Some(leader) = self.leader(&state) {
            state.tally.committed |= self.summary(&state, leader).below_hw;
        }
        self.count(before, &state);
        Some(state)
    }

    /// Returns whether the partition can never have a leader again within the bounds. Only a state
    /// with a leader can fail, so the search misses nothing by leaving such a state out.
    fn is_leaderless_for_good(&mut self, state: &ClusterState) -> bool {
        let Assignment { leader, epoch, .. } = *self.tables.assignment(state.controller);
        if epoch.0 < self.bounds.elections.into() || self.leader(state).is_some() {
            return false;
        }
        let mut restarted = *state;
        leader.and_then(|dead| self.with_controller(&mut restarted, dead, Action::Start(dead)));
        self.leader(&restarted).is_none()
    }

    /// Adds the risky situations that a move has reached to the coverage counts.
    fn count(&mut self, before: &ClusterState, after: &ClusterState) {
        self.reached.truncations += u64::from(self.has_truncated);
        if before.controller == after.controller {
            return;
        }
        let old = *self.tables.assignment(before.controller);
        let new = *self.tables.assignment(after.controller);
        self.reached.shrinks_to_an_isr_of_one += u64::from(old.isr.len() > 1 && new.isr.len() == 1);
        if new.epoch > old.epoch && old.epoch.0 > 0 {
            let is_behind = |node| {
                let host = self.tables.host(before.hosts[NodeId::index(node)]);
                host.core.as_ref().is_some_and(|core| core.believed_epoch() < Some(old.epoch))
            };
            self.reached.double_failovers += u64::from(old.isr.iter().any(is_behind));
        }
    }

    fn perform(
        &mut self,
        state: &mut ClusterState,
        LockstepStep { verb, node }: LockstepStep,
    ) -> Option<()> {
        match verb {
            Verb::Produce | Verb::ProduceTo => {
                state.tally.sent += 1;
                self.act(state, node, Action::Send(state.tally.sent), NO_STATE).map(drop)
            }
            Verb::Fetch(arrival) => self.follow(state, node, Action::Fetch(arrival)),
            Verb::Reconcile => self.reconcile(state, node),
            Verb::Admit => self.with_controller(state, self.leader(state)?, Action::Admit(node)),
            Verb::Evict if self.summary(state, node).runs => {
                self.decide(state, Action::Evict(node))
            }
            Verb::Evict => self.decide(state, Action::Expire(node)),
            Verb::KillUnnoticed => {
                state.tally.kills += u8::from(self.bounds.kills.is_some());
                self.act(state, node, Action::Crash(u8::MAX), NO_STATE).map(drop)
            }
            Verb::Kill => {
                self.perform(state, LockstepStep { verb: Verb::KillUnnoticed, node })?;
                self.decide(state, Action::Expire(node))
            }
            Verb::PowerOff(kept) => {
                state.tally.power_offs += 1;
                self.act(state, node, Action::Crash(kept), NO_STATE)?;
                self.decide(state, Action::Expire(node))
            }
            Verb::Start => {
                self.with_controller(state, node, Action::Start(node))?;
                self.tell_leader(state, Some(node))
            }
            Verb::Elect => self.decide(state, Action::Elect(node)),
            Verb::ElectUnclean => self.decide(state, Action::ElectUnclean(node)),
        }
    }

    /// Does to one follower what a scenario's closing steps do: start it, reconcile it and let it
    /// catch up.
    fn settle(&mut self, state: &mut ClusterState, node: NodeId) -> Option<()> {
        if !self.summary(state, node).runs {
            self.perform(state, LockstepStep { verb: Verb::Start, node })?;
        }
        self.reconcile(state, node)?;
        // Each fetch drops a record or brings one, or else the next will do neither.
        (0..=self.bounds.records)
            .try_for_each(|_| self.follow(state, node, Action::Fetch(ReplyDelivery::All)))
    }

    fn reconcile(&mut self, state: &mut ClusterState, node: NodeId) -> Option<()> {
        self.leader(state)?;
        self.with_controller(state, node, Action::Hear(None))?;
        self.follow(state, node, Action::Reconcile)
    }

    fn follow(&mut self, state: &mut ClusterState, node: NodeId, act: Action) -> Option<()> {
        let leader = self.summary(state, node).believed_leader?.index();
        state.hosts[leader] = self.act(state, node, act, state.hosts[leader])?;
        Some(())
    }

    fn decide(&mut self, state: &mut ClusterState, order: Action) -> Option<()> {
        let decided = self.tables.change(order, NO_STATE, state.controller)?.peer;
        if decided == state.controller {
            return Some(());
        }
        state.controller = decided;
        self.tell_leader(state, None)
    }

    fn tell_leader(&mut self, state: &mut ClusterState, restarted: Option<NodeId>) -> Option<()> {
        let Some(leader) = self.leader(state) else { return Some(()) };
        self.with_controller(state, leader, Action::Hear(restarted))
    }

    fn with_controller(
        &mut self,
        state: &mut ClusterState,
        node: NodeId,
        act: Action,
    ) -> Option<()> {
        state.controller = self.act(state, node, act, state.controller)?;
        Some(())
    }

    /// Applies an action to `node`, and returns the new state of `peer`.
    fn act(
        &mut self,
        state: &mut ClusterState,
        node: NodeId,
        act: Action,
        peer: StateId,
    ) -> Option<StateId> {
        let Transition { subject, peer, observed } =
            self.tables.change(act, state.hosts[node.index()], peer)?;
        state.hosts[node.index()] = subject;
        state.tally.committed |= observed.acknowledged;
        self.has_truncated |= observed.truncated;
        Some(peer)
    }

    /// Returns the leader that the controller has chosen, if its process runs.
    fn leader(&self, state: &ClusterState) -> Option<NodeId> {
        self.tables.assignment(state.controller).leader.filter(|&it| self.summary(state, it).runs)
    }

    fn summary(&self, state: &ClusterState, node: NodeId) -> HostSummary {
        self.tables.summary(state.hosts[node.index()])
    }
}
