//! The links between two sides, as in `leader | rest`.

use std::collections::BTreeSet;
use std::str::FromStr;

use floodmark_nemesis::{Host, Link};

use super::aim::{Aim, Role, Roles};

#[derive(Clone, derive_more::Display)]
#[display("{from} {} {to}", if *one_way { "->" } else { "|" })]
pub(super) struct Route {
    pub(super) from: Aim,
    pub(super) to: Aim,
    pub(super) one_way: bool,
}

impl Route {
    /// The hosts on the first side, and the links to the second. A host that both sides pick stays
    /// on the first, unless that side is `rest`.
    pub(super) fn resolve(&self, roles: &Roles) -> (Vec<Host>, Vec<Link>) {
        let mut near = self.from.resolve(roles);
        let mut far = self.to.resolve(roles);
        if self.from.has(Role::Rest) {
            near.retain(|host| !far.contains(host));
        } else {
            far.retain(|host| !near.contains(host));
        }
        let mut links = Vec::new();
        for (from, to) in near.iter().flat_map(|from| far.iter().map(move |to| (from, to))) {
            links.push(Link { from: from.clone(), to: to.clone() });
            if !self.one_way {
                links.push(Link { from: to.clone(), to: from.clone() });
            }
        }
        (near, links)
    }

    /// The nodes that a cut of these links takes out of service.
    ///
    /// If the two sides are the whole cluster, that is the side that the step names. Otherwise a
    /// leader on either side may still reach a controller, and have every broker on the other side
    /// dropped from its ISRs. So it is the side with more brokers.
    pub(super) fn takes_down(&self, roles: &Roles, lists_every_node: bool) -> Vec<Host> {
        let (mut near, links) = self.resolve(roles);
        let ends = links.into_iter().map(|link| link.to);
        let far: BTreeSet<_> = ends.filter(|host| !near.contains(host)).collect();
        let mut far = Vec::from_iter(far);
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
        let ((from, to), one_way) = match (text.split_once('|'), text.split_once("->")) {
            (Some(sides), None) if !sides.1.contains('|') => (sides, false),
            (None, Some(sides)) if !sides.1.contains("->") => (sides, true),
            _ => {
                return Err(
                    "give two sides, like `leader | rest`, or `leader -> n2` for one way".into()
                );
            }
        };
        let route = Route { from: from.parse()?, to: to.parse()?, one_way };
        if route.from == route.to { Err("the two sides are the same".into()) } else { Ok(route) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::aim::tests::roles;

    fn links(text: &str) -> String {
        let route: Route = text.parse().unwrap();
        let links = route.resolve(&roles()).1;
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
