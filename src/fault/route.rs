//! The links between two sides, as in `leader | rest` or `n2 -> n1 on controller`.

use std::str::FromStr;

use floodmark_nemesis::{Host, Link};
use floodmark_system::{Listener, NodeRole, Nodes, Topology};
use floodmark_words::unknown_word;

use super::aim::{Aim, Role, Roles};

/// The links that a step names: two sides, a direction, and how much of their traffic is meant.
#[derive(Clone, derive_more::Display)]
#[display("{from} {} {to}{traffic}", if *one_way { "->" } else { "|" })]
pub(super) struct Route {
    pub(super) from: Aim,
    pub(super) to: Aim,
    pub(super) one_way: bool,
    pub(super) traffic: Traffic,
}

/// The part of the traffic between two sides that a step means. It prints as the step's ending.
#[derive(Clone, derive_more::Display)]
pub(super) enum Traffic {
    #[display("")]
    All,
    /// Only the connections to the listener with this name are meant.
    #[display(" on {_0}")]
    OfListener(String),
    /// Two voters go on hearing each other's votes and metadata. Between other nodes, this is `All`.
    #[display(" except quorum")]
    ExceptQuorum,
}

/// The hosts on the two sides of a route, at one moment. No host is on both.
pub(super) struct Sides {
    pub(super) near: Vec<Host>,
    far: Vec<Host>,
}

impl Traffic {
    /// The end of a fault's summary, when the fault has spared some traffic.
    pub(super) fn in_words(&self) -> String {
        match self {
            Traffic::All => String::new(),
            Traffic::OfListener(name) => format!(", on the {name} listener"),
            Traffic::ExceptQuorum => ", except for the quorum's traffic".into(),
        }
    }

    /// The listeners whose traffic on `link` is meant, or `None` if all of its traffic is.
    fn listeners<'a>(&self, link: &Link, topology: &'a Topology) -> Option<Vec<&'a Listener>> {
        let listeners = topology.listeners.iter();
        let is_voter = |node| topology.has_role(node, NodeRole::Voter);
        match self {
            Traffic::OfListener(name) => Some(listeners.filter(|it| it.name == name).collect()),
            Traffic::ExceptQuorum if is_voter(&link.from) && is_voter(&link.to) => {
                Some(listeners.filter(|it| !it.carries_quorum).collect())
            }
            Traffic::All | Traffic::ExceptQuorum => None,
        }
    }
}

impl Route {
    /// All the traffic between two roles, in both directions.
    pub(super) fn between(one: Role, other: Role) -> Route {
        let traffic = Traffic::All;
        Route { from: Aim::of(&[one]), to: Aim::of(&[other]), one_way: false, traffic }
    }

    /// All the traffic that flows from one role to another.
    pub(super) fn one_way(from: Role, to: Role) -> Route {
        Route { one_way: true, ..Route::between(from, to) }
    }

    /// Says how to mend the step, if it names a listener that the cluster lacks.
    pub(super) fn objection(&self, topology: &Topology) -> Option<String> {
        let Traffic::OfListener(name) = &self.traffic else { return None };
        let known: Vec<&str> = topology.listeners.iter().map(|listener| listener.name).collect();
        if known.is_empty() {
            return Some(
                "these nodes have no named listeners; those of --target kafka have".into(),
            );
        }
        (!known.contains(&name.as_str())).then(|| unknown_word("listener", name, known))
    }

    /// Who is on each side now. A host that both sides pick stays on the first, unless that is `rest`.
    pub(super) fn sides(&self, roles: &Roles) -> Sides {
        let mut near = self.from.resolve(roles);
        let mut far = self.to.resolve(roles);
        if self.from.has(Role::Rest) {
            near.retain(|host| !far.contains(host));
        } else {
            far.retain(|host| !near.contains(host));
        }
        Sides { near, far }
    }

    /// The directed links between the two sides, each with all of its traffic.
    fn whole_links(&self, roles: &Roles) -> Vec<Link> {
        let Sides { near, far } = self.sides(roles);
        let mut links = Vec::new();
        for (from, to) in near.iter().flat_map(|from| far.iter().map(move |to| (from, to))) {
            links.push(Link::new(from.clone(), to.clone()));
            if !self.one_way {
                links.push(Link::new(to.clone(), from.clone()));
            }
        }
        links
    }

    /// The links that the step means now, narrowed to the listeners that it names.
    pub(super) fn links(&self, roles: &Roles, nodes: &Nodes) -> Vec<Link> {
        let mut links = Vec::new();
        for link in self.whole_links(roles) {
            match self.traffic.listeners(&link, &nodes.description.topology) {
                None => links.push(link),
                Some(listeners) => {
                    let server = if link.to == Host::clients() { &link.from } else { &link.to };
                    let ports = listeners.iter().map(|listener| nodes.port(server, listener));
                    links.extend(ports.map(|port| link.clone().on_port(port)));
                }
            }
        }
        links
    }

    /// The nodes that a cut of these links takes out of service.
    ///
    /// If the two sides are the whole cluster, that is the side that the step names. Otherwise a
    /// leader on either side may still reach a controller, and have every broker on the other side
    /// dropped from its ISRs. So it is the side with more brokers.
    pub(super) fn takes_down(&self, roles: &Roles, lists_every_node: bool) -> Vec<Host> {
        let Sides { mut near, mut far } = self.sides(roles);
        near.retain(|host| roles.everyone.contains(host));
        far.retain(|host| roles.everyone.contains(host));
        let brokers =
            |side: &[Host]| side.iter().filter(|host| !roles.controllers.contains(host)).count();
        if near.is_empty() || far.is_empty() {
            Vec::new()
        } else if lists_every_node && near.len() + far.len() == roles.everyone.len() {
            if self.from.has(Role::Rest) { far } else { near }
        } else if brokers(&far) > brokers(&near) {
            far
        } else {
            near
        }
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Route, String> {
        let text = text.to_ascii_lowercase();
        let words: Vec<&str> = text.split_whitespace().collect();
        let (sides, traffic) = match words[..] {
            [ref sides @ .., "on", name] => (sides, Traffic::OfListener(name.into())),
            [ref sides @ .., "except", "quorum"] => (sides, Traffic::ExceptQuorum),
            _ if words.contains(&"on") || words.contains(&"except") => {
                return Err("after the two sides, write `on LISTENER` or `except quorum`".into());
            }
            _ => (&words[..], Traffic::All),
        };
        let sides = sides.join(" ");
        let ((from, to), one_way) = match (sides.split_once('|'), sides.split_once("->")) {
            (Some(sides), None) if !sides.1.contains('|') => (sides, false),
            (None, Some(sides)) if !sides.1.contains("->") => (sides, true),
            _ => {
                return Err(
                    "give two sides, like `leader | rest`, or `leader -> n2` for one way".into()
                );
            }
        };
        let route = Route { from: from.parse()?, to: to.parse()?, one_way, traffic };
        if route.from == route.to { Err("the two sides are the same".into()) } else { Ok(route) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::aim::tests::roles;

    fn links(text: &str) -> String {
        let route: Route = text.parse().unwrap();
        let links = route.whole_links(&roles());
        links.iter().map(|link| format!("{}>{}", link.from, link.to)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_route_names_each_directed_link() {
        assert_eq!(links("leader | controller"), "n3>controller controller>n3");
        assert_eq!(links("leader -> clients"), "n3>clients");
        assert_eq!(links("rest -> leader"), "controller>n3 n1>n3 n2>n3 n4>n3 n5>n3");
        assert_eq!(links("leader | n3"), "");
        assert_eq!(links("rest | it"), "");
    }

    #[test]
    fn only_a_link_between_two_voters_has_quorum_traffic_to_spare() {
        let nodes = ["n1", "n2", "n3"].map(Host::new);
        let mut topology = Topology::of_replicas(&nodes).with(NodeRole::Voter, &nodes[..2]);
        topology.listeners = vec![
            Listener { name: "broker", port_offset: 0, carries_quorum: false },
            Listener { name: "controller", port_offset: 1, carries_quorum: true },
        ];
        let meant = |ending: &str, to: &str| {
            let route: Route = format!("n1 | {to} {ending}").parse().unwrap();
            assert_eq!(route.objection(&topology), None);
            let link = Link::new(Host::new("n1"), Host::new(to));
            let listeners = route.traffic.listeners(&link, &topology)?;
            Some(Vec::from_iter(listeners.iter().map(|listener| listener.name)))
        };
        assert_eq!(meant("except quorum", "n2"), Some(vec!["broker"]));
        assert_eq!(meant("except quorum", "n3"), None);
        assert_eq!(meant("ON Controller", "n3"), Some(vec!["controller"]));

        let misspelt: Route = "n1 | n2 on brokers".parse().unwrap();
        assert!(misspelt.objection(&topology).unwrap().contains("did you mean `broker`?"));
        assert!(misspelt.objection(&Topology::default()).unwrap().contains("no named listeners"));
    }

    #[test]
    fn a_leader_that_still_reaches_a_controller_takes_down_its_followers() {
        for (text, lists_every_node, wanted) in [
            ("leader | rest", true, "n3"),
            ("rest -> leader", true, "n3"),
            ("controller -> leader", true, "n3"),
            ("majority | rest", true, "n1 n2 n3"),
            ("leader | clients", true, ""),
            ("leader | followers", true, "n1 n2 n4 n5"),
            ("leader | rest", false, "controller n1 n2 n4 n5"),
        ] {
            let down = text.parse::<Route>().unwrap().takes_down(&roles(), lists_every_node);
            assert_eq!(crate::cluster::names(&down).join(" "), wanted, "{text}");
        }
    }
}
