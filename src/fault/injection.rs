//! What faults share as they are carried out: their events, their links' rules and their proofs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::slice;

use anyhow::Result;
use floodmark_history as history;
use floodmark_nemesis::{Host, Link, Rule, State};
use futures_util::future::try_join_all;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Fault, Roles, Whom};
use crate::cluster::{Cluster, names};

/// On whom a step was carried out, if on anyone, or why the cluster refused it.
pub(crate) type StepResult = Result<String, String>;

/// The faults of one run.
pub(crate) struct Injector<'a> {
    pub(super) cluster: &'a Cluster,
    random: RefCell<ChaCha8Rng>,
    pub(super) links: LinkFaults,
    pub(super) to_mend: Vec<Mending>,
}

/// What `mend` does for a node.
type Mending = (Host, Box<dyn FnOnce() -> Result<()>>);

#[derive(Default)]
pub(super) struct LinkFaults {
    /// The links that are not open.
    pub(super) rules: HashMap<Link, Rule>,
    unproved: Vec<Unproved>,
}

struct Unproved {
    id: u64,
    /// The links that still have its rule, each with its counter from when it got that.
    links: Vec<(Link, u64)>,
}

impl LinkFaults {
    /// Records the proof of each fault that traffic has met by now.
    pub(super) fn prove(&mut self, cluster: &Cluster) {
        self.unproved.retain(|fault| {
            let has_risen =
                |(link, then): &(Link, u64)| cluster.nodes.affected(slice::from_ref(link)) > *then;
            let proved = fault.links.iter().any(has_risen);
            if proved {
                cluster.prove(fault.id, "traffic was held back, dropped or repeated".into());
            }
            !proved
        });
    }
}

/// One fault, at the moment of its step.
pub(super) struct Injection<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) roles: &'a Roles,
    /// The one whose roles those are.
    pub(super) partition: u32,
    pub(super) fault: &'a Fault,
    random: &'a RefCell<ChaCha8Rng>,
    links: &'a mut LinkFaults,
    to_mend: &'a mut Vec<Mending>,
}

impl<'a> Injector<'a> {
    pub(crate) fn new(cluster: &'a Cluster, seed: u64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed).into();
        Injector { cluster, random, links: LinkFaults::default(), to_mend: Vec::new() }
    }

    pub(crate) async fn inject(
        &mut self,
        fault: &Fault,
        roles: &Roles,
        partition: u32,
    ) -> Result<StepResult> {
        let Injector { cluster, random, links, to_mend } = self;
        let mut injection = Injection { cluster, roles, partition, fault, random, links, to_mend };
        let result = fault.how.inject(&mut injection).await?;
        cluster.nodes.hosts.settled().await?;
        Ok(result)
    }

    /// Records the proof of each fault on links that has had an effect by now.
    pub(crate) fn prove_link_faults(&mut self) {
        self.links.prove(self.cluster);
    }
}

impl Injection<'_> {
    /// The nodes that the step names. For a fault on links, those on its first side.
    pub(super) fn aimed(&self) -> Vec<Host> {
        match &self.fault.whom {
            Whom::Nodes(aim) => aim.resolve(self.roles),
            Whom::Links(route) => route.resolve(self.roles).0,
            Whom::Cluster => Vec::new(),
        }
    }

    pub(super) fn until_mended(
        &mut self,
        node: &Host,
        mend: impl FnOnce() -> Result<()> + 'static,
    ) {
        self.to_mend.push((node.clone(), Box::new(mend)));
    }

    /// One of `all`, by the run's seed.
    pub(super) fn any_of<T: Clone>(&self, all: &[T]) -> Option<T> {
        all.choose(&mut *self.random.borrow_mut()).cloned()
    }

    /// From 0 to 1, by the run's seed.
    pub(super) fn chance(&self) -> f64 {
        self.random.borrow_mut().random()
    }

    /// Records that the fault is about to hit `nodes`, and returns the id that its proof needs.
    pub(super) fn record(&self, nodes: &[Host]) -> u64 {
        self.cluster.record_fault(self.fault.kind.event(self.fault.to_string(), nodes))
    }

    /// Calls `hit` at once for each node aimed at whose state is `fit`. What they return is the proof.
    pub(super) async fn on_nodes(
        &self,
        fit: fn(State) -> bool,
        hit: impl AsyncFn(&Host) -> Result<String>,
    ) -> Result<StepResult> {
        let victims = self.cluster.in_state(self.aimed(), fit);
        if victims.is_empty() {
            return Ok(Err("no running node has that name or role".into()));
        }
        let id = self.record(&victims);
        let seen = try_join_all(victims.iter().map(|node| hit(node))).await?;
        let evidence = victims.iter().zip(seen).map(|(node, seen)| format!("{node}: {seen}"));
        self.cluster.prove(id, evidence.collect::<Vec<_>>().join("; "));
        Ok(Ok(names(&victims).join(", ")))
    }

    /// Gives the step's links `rule`. The proof comes when traffic meets it.
    pub(super) fn on_links(&mut self, rule: Rule) -> Result<StepResult> {
        let Whom::Links(route) = &self.fault.whom else { anyhow::bail!("it names no links") };
        let (near, mut links) = route.resolve(self.roles);
        // A cut stays until it is healed: a delay does not soften it.
        links.retain(|link| {
            self.links.rules.get(link).is_none_or(|&old| old != Rule::Cut && old != rule)
        });
        if links.is_empty() {
            return Ok(Err("it would change no link".into()));
        }
        let mut event = history::Fault {
            links: links.iter().map(|link| (link.from.to_string(), link.to.to_string())).collect(),
            delay_ms: if let Rule::Delay(time) = rule {
                Some(time.as_millis() as u64)
            } else {
                None
            },
            ..self.fault.kind.event(self.fault.to_string(), &near)
        };
        event.summary = (self.fault.kind.summary)(&event.route());
        event.summary.extend(event.delay_ms.map(|time| format!(" by {time} ms")));
        let id = self.cluster.record_fault(event);
        // What this rule does from now on is no proof of the one that it replaces.
        self.links.prove(self.cluster);
        for earlier in &mut self.links.unproved {
            earlier.links.retain(|(link, _)| !links.contains(link));
        }
        for link in &links {
            self.cluster.links()?.set_rule(link, rule);
            self.links.rules.insert(link.clone(), rule);
        }
        let counted = |link: Link| (link.clone(), self.cluster.nodes.affected(&[link]));
        self.links.unproved.push(Unproved { id, links: links.into_iter().map(counted).collect() });
        Ok(Ok(names(&near).join(", ")))
    }
}
