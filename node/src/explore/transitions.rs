//! Numbers the states of single nodes for the exhaustive search, and caches what each action does
//! to them.
//!
//! A cluster has millions of states, but they are made of far fewer states of its nodes.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;

use super::hosts::{Host, Observed, PARTITION, Peer, SendSet, obey, only};
use crate::config::Config;
use crate::controller::{Controller, ControllerState, Order};
use crate::ids::{NodeId, Offset};
use crate::metadata::Assignment;
use crate::replica::Cue;

/// The most nodes whose names are permuted. Any further nodes keep their names, since each would
/// multiply the cost of every state.
const MOST_RENAMED: usize = 4;
/// The measured memory of one node's state, with its share of the tables.
const HOST_BYTES: usize = 1600;

/// The number that stands for one state of a replica's host, or of the controller.
pub(super) type StateId = u32;
/// Stands in for the peer or the subject of an action that involves one node alone.
pub(super) const NO_STATE: StateId = StateId::MAX;

/// The smallest unit of the search: one thing that a replica or the controller does. A lockstep
/// step consists of one or more actions.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// The replica is sent a record with this value.
    Send(u8),
    /// The replica dies, and its log keeps at most this many records.
    Crash(u8),
    /// The replica starts as this node, and registers with the controller.
    Start(NodeId),
    /// The replica fetches the controller's metadata. The node is one that has just restarted.
    Hear(Option<NodeId>),
    /// The leader proposes this follower to the controller for the ISR, if it may enter.
    Admit(NodeId),
    /// The follower truncates its log as its strategy demands, asking its leader if need be.
    Reconcile,
    /// The follower fetches once from its leader.
    Fetch(ReplyDelivery),
    /// The controller obeys the [`Order`] of this name, as in the three variants below.
    Elect(NodeId),
    ElectUnclean(NodeId),
    Evict(NodeId),
    Expire(NodeId),
}

impl Action {
    /// Returns a number that is unique to this action, and quicker to hash and compare.
    #[inline]
    fn number(self) -> u32 {
        let (kind, detail) = match self {
            Action::Send(value) => (0, value.into()),
            Action::Crash(kept) => (1, kept.into()),
            Action::Start(node) => (2, node.index()),
            Action::Hear(restarted) => (3, restarted.map_or(0, |node| node.index() + 1)),
            Action::Admit(node) => (4, node.index()),
            Action::Reconcile => (5, 0),
            Action::Fetch(how) => (6, how as usize),
            Action::Elect(node) => (7, node.index()),
            Action::ElectUnclean(node) => (8, node.index()),
            Action::Evict(node) => (9, node.index()),
            Action::Expire(node) => (10, node.index()),
        };
        (detail as u32) << 8 | kind
    }
}

/// How many of the records in a fetch's reply reach the follower.
#[derive(Clone, Copy)]
pub(super) enum ReplyDelivery {
    All,
    One,
    Nothing,
}

/// The result of an action: the new states of the replica that acted and of the node that it talked
/// to, and what could be seen from outside.
#[derive(Clone, Copy)]
pub(super) struct Transition {
    pub(super) subject: StateId,
    pub(super) peer: StateId,
    pub(super) observed: Observed,
}

/// What a cached transition is looked up by: the number of its action, and then the states of its
/// subject and its peer.
type TransitionKey = (u32, StateId, StateId);

/// The few facts about a replica's state that the search reads at every move.
#[derive(Clone, Copy)]
pub(super) struct HostSummary {
    pub(super) runs: bool,
    pub(super) believed_leader: Option<NodeId>,
    pub(super) holds: SendSet,
    pub(super) below_hw: SendSet,
}

/// Gives a number to each distinct state of a node, and to each copy of it with the nodes renamed.
struct StateInterner<T> {
    states: IndexSet<T, RandomState>,
    /// For each state, its number under each renaming.
    renamed: Vec<StateId>,
}

impl<T: Clone + Eq + Hash> StateInterner<T> {
    fn new() -> Self {
        StateInterner { states: IndexSet::default(), renamed: Vec::new() }
    }

    fn number(
        &mut self,
        state: T,
        renamings: &[Vec<NodeId>],
        rename: fn(&mut T, &[NodeId]),
    ) -> StateId {
        let (number, _) = self.states.insert_full(state);
        while let Some(state) = self.states.get_index(self.renamed.len() / renamings.len()) {
            let mut copy = state.clone();
            rename(&mut copy, &renamings[self.renamed.len() % renamings.len()]);
            self.renamed.push(self.states.insert_full(copy).0 as StateId);
        }
        number as StateId
    }
}

/// The numbered states of single nodes, and a cache of what each action does to them.
pub(super) struct TransitionTables {
    pub(super) config: Config,
    /// The permutations of the nodes' names. The first one changes nothing.
    pub(super) renamings: Vec<Vec<NodeId>>,
    hosts: StateInterner<Host>,
    summaries: Vec<HostSummary>,
    controllers: StateInterner<ControllerState>,
    assignments: Vec<Assignment>,
    changes: HashMap<TransitionKey, Option<Transition>>,
}

impl TransitionTables {
    pub(super) fn new(config: &Config) -> TransitionTables {
        let nodes: Vec<_> = config.nodes().iter().collect();
        let (renamed, fixed) = nodes.split_at(nodes.len().min(MOST_RENAMED));
        let orders = renamed.iter().copied().permutations(renamed.len());
        TransitionTables {
            config: config.clone(),
            renamings: orders.map(|order| [&order, fixed].concat()).collect(),
            hosts: StateInterner::new(),
            summaries: Vec::new(),
            controllers: StateInterner::new(),
            assignments: Vec::new(),
            changes: HashMap::default(),
        }
    }

    /// Returns the states of a host with an empty disk, and of the controller of a new cluster.
    pub(super) fn blanks(&mut self) -> (StateId, StateId) {
        let controller = Controller::new(self.config.clone(), None);
        (self.number_host(Host::default()), self.number_controller(controller))
    }

    pub(super) fn summary(&self, host: StateId) -> HostSummary {
        self.summaries[host as usize]
    }

    pub(super) fn host(&self, host: StateId) -> &Host {
        &self.hosts.states[host as usize]
    }

    pub(super) fn assignment(&self, controller: StateId) -> &Assignment {
        &self.assignments[controller as usize]
    }

    pub(super) fn renamed_host(&self, host: StateId, renaming: usize) -> StateId {
        self.hosts.renamed[host as usize * self.renamings.len() + renaming]
    }

    /// Returns the number of this state of the controller under each renaming.
    pub(super) fn renamed_controllers(&self, controller: StateId) -> &[StateId] {
        &self.controllers.renamed[controller as usize * self.renamings.len()..]
            [..self.renamings.len()]
    }

    pub(super) fn bytes(&self) -> usize {
        let change = size_of::<(TransitionKey, Option<Transition>)>();
        // While a hash table grows, its old allocation is still there beside the new one.
        (self.summaries.len() + self.assignments.len()) * HOST_BYTES
            + self.changes.capacity() * change * 3
    }

    /// Returns the result of an action, from the cache if possible, or `None` if it is refused.
    #[inline]
    pub(super) fn change(
        &mut self,
        act: Action,
        subject: StateId,
        peer: StateId,
    ) -> Option<Transition> {
        let key = (act.number(), subject, peer);
        if let Some(known) = self.changes.get(&key) {
            return *known;
        }
        let change = self.work_out(act, subject, peer);
        self.changes.insert(key, change);
        change
    }

    #[cold]
    fn work_out(&mut self, act: Action, subject: StateId, mut peer: StateId) -> Option<Transition> {
        let order = match act {
            Action::Elect(node) => Order::Elect(PARTITION, node),
            Action::ElectUnclean(node) => Order::ElectUnclean(PARTITION, node),
            Action::Evict(node) => Order::Evict(node),
            Action::Expire(node) => Order::Expire(node),
            _ => {
                let mut host = self.host(subject).clone();
                let mut observed = Observed::default();
                self.act_on(&mut host, act, &mut peer, &mut observed)?;
                return Some(Transition { subject: self.number_host(host), peer, observed });
            }
        };
        let mut controller = self.controller(peer);
        obey(&mut controller, order)?;
        Some(Transition {
            subject,
            peer: self.number_controller(controller),
            observed: Observed::default(),
        })
    }

    fn act_on(
        &mut self,
        host: &mut Host,
        act: Action,
        peer: &mut StateId,
        observed: &mut Observed,
    ) -> Option<()> {
        let cues = match act {
            Action::Send(value) => return host.send(&self.config, value, observed),
            Action::Crash(kept) => {
                host.core = None;
                host.log.truncate(kept.into());
                host.hw = host.hw.min(Offset(kept.into()));
                return Some(());
            }
            Action::Reconcile | Action::Fetch(_) => {
                let cue = match act {
                    Action::Fetch(ReplyDelivery::All) => Cue::Fetch,
                    Action::Fetch(ReplyDelivery::One) => Cue::FetchOne,
                    Action::Fetch(ReplyDelivery::Nothing) => Cue::FetchAndDropReply,
                    _ => Cue::Reconcile,
                };
                let mut leader = self.host(*peer).clone();
                host.cue(cue, &mut Peer::Leader(&mut leader), observed)?;
                *peer = self.number_host(leader);
                return Some(());
            }
            Action::Start(node) => {
                host.boot(&self.config, node);
                vec![Cue::Register]
            }
            Action::Hear(Some(restarted)) => {
                host.core.as_mut()?.outdate(restarted);
                vec![Cue::Hear]
            }
            Action::Admit(node) => vec![Cue::Hear, Cue::Admit(node)],
            _ => vec![Cue::Hear],
        };
        let mut controller = self.controller(*peer);
        for cue in cues {
            host.cue(cue, &mut Peer::Controller(&mut controller), observed)?;
        }
        *peer = self.number_controller(controller);
        Some(())
    }

    fn controller(&self, number: StateId) -> Controller {
        Controller::new(self.config.clone(), Some(self.controllers.states[number as usize].clone()))
    }

    fn number_controller(&mut self, controller: Controller) -> StateId {
        let rename = ControllerState::rename;
        let number = self.controllers.number(controller.into_canonical(), &self.renamings, rename);
        let new = self.controllers.states.iter().skip(self.assignments.len());
        self.assignments.extend(new.map(|state| state.metadata.partitions[PARTITION.index()]));
        number
    }

    fn number_host(&mut self, mut host: Host) -> StateId {
        host.core.iter_mut().for_each(|core| core.make_canonical());
        let number = self.hosts.number(host, &self.renamings, |host, names| {
            host.core.iter_mut().for_each(|core| core.rename(names))
        });
        let new = self.hosts.states[self.summaries.len()..].iter();
        self.summaries.extend(new.map(|host| {
            let sends = |end| host.log.iter().take(end).fold(0, |all, it| all | only(it.1));
            HostSummary {
                runs: host.core.is_some(),
                believed_leader: host.core.as_ref().and_then(|core| core.believed_leader()),
                holds: sends(usize::MAX),
                below_hw: sends(host.hw.0 as usize),
            }
        }));
        number
    }
}
