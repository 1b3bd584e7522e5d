//! The links between two sides, as in `leader | rest`.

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
        let (mut near, mut far) = (self.from.resolve(roles), self.to.resolve(roles));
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
}
