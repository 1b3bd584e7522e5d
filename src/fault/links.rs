//! What the faults on links share: the rules that are in force, and the proof that traffic met them.

use std::collections::BTreeMap;
use std::slice;

use anyhow::{Result, bail};
use floodmark_history as history;
use floodmark_nemesis::{Link, Rule};

use super::{Injection, StepOutcome, Whom};
use crate::cluster::Cluster;

/// The faults on links since the last healing.
#[derive(Default)]
pub(super) struct LinkFaults {
    /// The rule of each link that is not open.
    pub(super) rules: BTreeMap<Link, Rule>,
    unproved: Vec<UnprovedLinkFault>,
}

/// A fault on links that no traffic has been seen to meet.
struct UnprovedLinkFault {
    id: u64,
    /// The links that still have its rule, each with its count of affected traffic at the start.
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

    /// Whether `rule` would change `link`. A cut stays until it is healed: a delay does not soften it.
    fn would_change(&self, link: &Link, rule: Rule) -> bool {
        let is_cut = self.rules.iter().any(|(ruled, &old)| old == Rule::Cut && ruled.covers(link));
        !is_cut && self.rules.get(link) != Some(&rule)
    }
}

impl Injection<'_> {
    /// Gives the step's links `rule`. The proof comes when traffic meets it.
    pub(super) fn on_links(&mut self, rule: Rule) -> Result<StepOutcome> {
        let Whom::Links(route) = &self.fault.whom else { bail!("it names no links") };
        let cluster = self.cluster;
        let faults = &mut self.open.links;
        let near = route.sides(self.roles).near;
        let mut links = route.links(self.roles, &cluster.nodes);
        links.retain(|link| faults.would_change(link, rule));
        if links.is_empty() {
            return Ok(StepOutcome::Refused("it would change no link".into()));
        }

        let mut event = self.fault.kind.event(self.fault.to_string(), &near);
        event.links =
            links.iter().map(|link| (link.from.to_string(), link.to.to_string())).collect();
        event.links.dedup();
        event.summary = (self.fault.kind.summary)(&event.route());
        if let Rule::Delay(time) = rule {
            let delay_ms = Some(time.as_millis() as u64);
            let summary = format!("{} by {} ms", event.summary, time.as_millis());
            event = history::Fault { delay_ms, summary, ..event };
        }
        if links.iter().any(|link| link.port.is_some()) {
            event.summary += &route.traffic.in_words();
        }
        let id = cluster.record_fault(event);

        // What this rule does from now on is no proof of the one that it replaces.
        faults.prove(cluster);
        for earlier in &mut faults.unproved {
            earlier.links.retain(|(link, _)| !links.contains(link));
        }
        for link in &links {
            cluster.links()?.set_rule(link, rule);
            faults.rules.insert(link.clone(), rule);
        }
        let counted = |link: Link| (link.clone(), cluster.nodes.affected(&[link]));
        let links = links.into_iter().map(counted).collect();
        faults.unproved.push(UnprovedLinkFault { id, links });
        Ok(StepOutcome::on(&near))
    }
}
