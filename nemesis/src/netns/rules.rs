//! The rule of each link of the switch, and which of them a packet obeys.

use std::collections::BTreeMap;

use crate::Rule;

/// The switch's ports at the sending and the receiving end of a link.
pub(super) type Ends = (u8, u8);

/// A link as the switch knows it: its ends, and the TCP port that it is limited to, if any.
pub(super) type SwitchLink = (Ends, Option<u16>);

/// The ends and the TCP ports of a packet, which decide what links carry it.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub(super) ends: Ends,
    /// The TCP port that it was sent to, as its sender wrote it.
    pub(super) destination: Option<u16>,
    /// The TCP port that it came from, as its receiver will see it.
    pub(super) source: Option<u16>,
}

/// A link's rule, and the number of packets that its rules have affected.
pub(super) struct LinkState {
    pub(super) rule: Rule,
    pub(super) affected: u64,
}

/// The links that have ever had a rule. Any other is open.
#[derive(Default)]
pub(super) struct Rules(BTreeMap<SwitchLink, LinkState>);

impl Rules {
    pub(super) fn set(&mut self, link: SwitchLink, rule: Rule) {
        self.0.entry(link).or_insert(LinkState { rule, affected: 0 }).rule = rule;
    }

    pub(super) fn heal(&mut self) {
        self.0.values_mut().for_each(|link| link.rule = Rule::Open);
    }

    pub(super) fn affected(&self, link: SwitchLink) -> u64 {
        self.0.get(&link).map_or(0, |link| link.affected)
    }

    /// The link whose rule a packet of `flow` obeys, or `None` if every link that carries it is open.
    pub(super) fn deciding(&mut self, flow: Flow) -> Option<&mut LinkState> {
        let between = self.0.range_mut((flow.ends, None)..=(flow.ends, Some(u16::MAX)));
        let carries = |port: Option<u16>| [None, flow.destination, flow.source].contains(&port);
        let ruled = between.filter(|((_, port), link)| carries(*port) && link.rule != Rule::Open);
        let strongest = ruled.max_by_key(|((_, port), link)| (link.rule == Rule::Cut, *port));
        strongest.map(|(_, link)| link)
    }
}
