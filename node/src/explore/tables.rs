//! Numbers the states of single nodes for the exhaustive search, and caches what each action does
//! to them.
//!
//! A cluster has millions of states, but they are made of far fewer states of its nodes.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;

use super::machines::{Host, PARTITION, Peer, Seen, Sends, obey, only};
use crate::config::Config;
use crate::controller::{self, Controller, Order};
use crate::ids::{NodeId, Offset};
use crate::metadata::Assignment;
use crate::replica::Cue;

/// The most nodes whose names are permuted. Any further nodes keep their names, since each would
/// multiply the cost of every state.
const MOST_RENAMED: usize = 4;
/// The measured memory of one node's state, with its share of the tables.
const HOST_BYTES: usize = 1600;

/// The number that stands for one state of a replica's host, or of the controller.
pub(super) type Id = u32;
/// Stands in for the peer or the subject of an action that involves one node alone.
pub(super) const NOBODY: Id = Id::MAX;

/// The smallest unit of the search: one thing that a replica or the controller does. A lockstep
/// step consists of one or more actions.
#[derive(Clone, Copy)]
pub(super) enum Act {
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
    Fetch(Arrival),
    /// The controller obeys the [`Order`] of this name, as in the three variants below.
    Elect(NodeId),
    ElectUnclean(NodeId),
    Evict(NodeId),
    Expire(NodeId),
}

impl Act {
    /// Returns a number that is unique to this action, and quicker to hash and compare.
    #[inline]
    fn number(self) -> u32 {
        let (kind, detail) = match self {
            Act::Send(value) => (0, value.into()),
            Act::Crash(kept) => (1, kept.into()),
            Act::Start(node) => (2, node.index()),
            Act::Hear(restarted) => (3, restarted.map_or(0, |node| node.index() + 1)),
            Act::Admit(node) => (4, node.index()),
            Act::Reconcile => (5, 0),
            Act::Fetch(how) => (6, how as usize),
            Act::Elect(node) => (7, node.index()),
            Act::ElectUnclean(node) => (8, node.index()),
            Act::Evict(node) => (9, node.index()),
            Act::Expire(node) => (10, node.index()),
        };
        (detail as u32) << 8 | kind
    }
}

/// How many of the records in a fetch's reply reach the follower.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    All,
    One,
    Nothing,
}

/// The result of an action: the new states of the replica that acted and of the node that it talked
/// to, and what could be seen from outside.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) subject: Id,
    pub(super) peer: Id,
    pub(super) seen: Seen,
}

/// What a cached transition is looked up by: the number of its action, and then the states of its
/// subject and its peer.
type TransitionKey = (u32, Id, Id);

/// The few facts about a replica's state that the search reads at every move.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub(super) runs: bool,
    pub(super) believed_leader: Option<NodeId>,
    pub(super) holds: Sends,
    pub(super) below_hw: Sends,
}

/// Gives a number to each distinct state of a node, and to each copy of it with the nodes renamed.
struct Orbits<T> {
    states: IndexSet<T, RandomState>,
    /// For each state, its number under each renaming.
    renamed: Vec<Id>,
}

impl<T: Clone + Eq + Hash> Orbits<T> {
    fn new() -> Self {
        Orbits { states: IndexSet::default(), renamed: Vec::new() }
    }

    fn number(&mut self, state: T, renamings: &[Vec<NodeId>], rename: fn(&mut T, &[NodeId])) -> Id {
        let (number, _) = self.states.insert_full(state);
        while let Some(state) = self.states.get_index(self.renamed.len() / renamings.len()) {
            let mut copy = state.clone();
            rename(&mut copy, &renamings[self.renamed.len() % renamings.len()]);
            self.renamed.push(self.states.insert_full(copy).0 as Id);
        }
        number as Id
    }
}

/// The numbered states of single nodes, and a cache of what each action does to them.
pub(super) struct Tables {
    pub(super) config: Config,
    /// The permutations of the nodes' names. The first one changes nothing.
    pub(super) renamings: Vec<Vec<NodeId>>,
    hosts: Orbits<Host>,
    facts: Vec<Facts>,
    controllers: Orbits<controller::State>,
    assignments: Vec<Assignment>,
    changes: HashMap<TransitionKey, Option<Change>>,
}

impl Tables {
    pub(super) fn new(config: &Config) -> Tables {
        let nodes: Vec<_> = config.nodes().iter().collect();
        let (renamed, fixed) = nodes.split_at(nodes.len().min(MOST_RENAMED));
        let orders = renamed.iter().copied().permutations(renamed.len());
        Tables {
            config: config.clone(),
            renamings: orders.map(|order| [&order, fixed].concat()).collect(),
            hosts: Orbits::new(),
            facts: Vec::new(),
            controllers: Orbits::new(),
            assignments: Vec::new(),
            changes: HashMap::default(),
        }
    }

    /// Returns the states of a host with an empty disk, and of the controller of a new cluster.
    pub(super) fn blanks(&mut self) -> (Id, Id) {
        let controller = Controller::new(self.config.clone(), None);
        (self.number_host(Host::default()), self.number_controller(controller))
    }

    pub(super) fn facts(&self, host: Id) -> Facts {
        self.facts[host as usize]
    }

    pub(super) fn host(&self, host: Id) -> &Host {
        &self.hosts.states[host as usize]
    }

    pub(super) fn assignment(&self, controller: Id) -> &Assignment {
        &self.assignments[controller as usize]
    }

    pub(super) fn renamed_host(&self, host: Id, renaming: usize) -> Id {
        self.hosts.renamed[host as usize * self.renamings.len() + renaming]
    }

    /// Returns the number of this state of the controller under each renaming.
    pub(super) fn renamed_controllers(&self, controller: Id) -> &[Id] {
        &self.controllers.renamed[controller as usize * self.renamings.len()..]
            [..self.renamings.len()]
    }

    pub(super) fn bytes(&self) -> usize {
        let change = size_of::<(TransitionKey, Option<Change>)>();
        // While a hash table grows, its old allocation is still there beside the new one.
        (self.facts.len() + self.assignments.len()) * HOST_BYTES
            + self.changes.capacity() * change * 3
    }

    /// Returns the result of an action, from the cache if possible, or `None` if it is refused.
    #[inline]
    pub(super) fn change(&mut self, act: Act, subject: Id, peer: Id) -> Option<Change> {
        let key = (act.number(), subject, peer);
        if let Some(known) = self.changes.get(&key) {
            return *known;
        }
        let change = self.work_out(act, subject, peer);
        self.changes.insert(key, change);
        change
    }

    #[cold]
    fn work_out(&mut self, act: Act, subject: Id, mut peer: Id) -> Option<Change> {
        let order = match act {
            Act::Elect(node) => Order::Elect(PARTITION, node),
            Act::ElectUnclean(node) => Order::ElectUnclean(PARTITION, node),
            Act::Evict(node) => Order::Evict(node),
            Act::Expire(node) => Order::Expire(node),
            _ => {
                let mut host = self.host(subject).clone();
                let mut seen = Seen::default();
                self.act_on(&mut host, act, &mut peer, &mut seen)?;
                return Some(Change { subject: self.number_host(host), peer, seen });
            }
        };
        let mut controller = self.controller(peer);
        obey(&mut controller, order)?;
        Some(Change { subject, peer: self.number_controller(controller), seen: Seen::default() })
    }

    fn act_on(&mut self, host: &mut Host, act: Act, peer: &mut Id, seen: &mut Seen) -> Option<()> {
        let cues = match act {
            Act::Send(value) => return host.send(&self.config, value, seen),
            Act::Crash(kept) => {
                host.core = None;
                host.log.truncate(kept.into());
                host.hw = host.hw.min(Offset(kept.into()));
                return Some(());
            }
            Act::Reconcile | Act::Fetch(_) => {
                let cue = match act {
                    Act::Fetch(Arrival::All) => Cue::Fetch,
                    Act::Fetch(Arrival::One) => Cue::FetchOne,
                    Act::Fetch(Arrival::Nothing) => Cue::FetchAndDropReply,
                    _ => Cue::Reconcile,
                };
                let mut leader = self.host(*peer).clone();
                host.cue(cue, &mut Peer::Leader(&mut leader), seen)?;
                *peer = self.number_host(leader);
                return Some(());
            }
            Act::Start(node) => {
                host.boot(&self.config, node);
                vec![Cue::Register]
            }
            Act::Hear(Some(restarted)) => {
                host.core.as_mut()?.outdate(restarted);
                vec![Cue::Hear]
            }
            Act::Admit(node) => vec![Cue::Hear, Cue::Admit(node)],
            _ => vec![Cue::Hear],
        };
        let mut controller = self.controller(*peer);
        for cue in cues {
            host.cue(cue, &mut Peer::Controller(&mut controller), seen)?;
        }
        *peer = self.number_controller(controller);
        Some(())
    }

    fn controller(&self, number: Id) -> Controller {
        Controller::new(self.config.clone(), Some(self.controllers.states[number as usize].clone()))
    }

    fn number_controller(&mut self, controller: Controller) -> Id {
        let rename = controller::State::rename;
        let number = self.controllers.number(controller.essence(), &self.renamings, rename);
        let new = self.controllers.states.iter().skip(self.assignments.len());
        self.assignments.extend(new.map(|state| state.metadata.partitions[PARTITION.index()]));
        number
    }

    fn number_host(&mut self, mut host: Host) -> Id {
        host.core.iter_mut().for_each(|core| core.reduce_to_essence());
        let number = self.hosts.number(host, &self.renamings, |host, names| {
            host.core.iter_mut().for_each(|core| core.rename(names))
        });
        let new = self.hosts.states[self.facts.len()..].iter();
        self.facts.extend(new.map(|host| {
            let sends = |end| host.log.iter().take(end).fold(0, |all, it| all | only(it.1));
            Facts {
                runs: host.core.is_some(),
                believed_leader: host.core.as_ref().and_then(|core| core.believed_leader()),
                holds: sends(usize::MAX),
                below_hw: sends(host.hw.0 as usize),
            }
        }));
        number
    }
}
