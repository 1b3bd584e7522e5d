//! Whom a step hits: hosts picked by name or by the role that they have at that moment.

use std::fmt;
use std::str::FromStr;

use super::grammar::SyntaxError;
use crate::Host;

/// Who has which role right now.
#[derive(Clone, Debug, Default)]
pub struct Cast {
    pub replicas: Vec<Host>,
    pub controllers: Vec<Host>,
    pub leader: Option<Host>,
    /// The running followers that could be elected, in node order.
    pub in_sync: Vec<Host>,
    /// The running follower that is furthest behind.
    pub lagging: Option<Host>,
    /// The host that the last awaited event was about.
    pub subject: Option<Host>,
}

impl Cast {
    fn everyone(&self) -> Vec<Host> {
        [self.replicas.as_slice(), &self.controllers].concat()
    }

    /// The replicas as a majority around the leader, and the others.
    fn halves(&self) -> (Vec<Host>, Vec<Host>) {
        let mut majority = self.replicas.clone();
        majority.sort_by_key(|host| Some(host) != self.leader.as_ref());
        let minority = majority.split_off((majority.len() / 2 + 1).min(majority.len()));
        (majority, minority)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Leader,
    Follower,
    LastFollower,
    Lagging,
    Followers,
    Majority,
    Minority,
    Replicas,
    Controller,
    All,
    It,
    Clients,
    Rest,
}

const ROLES: [(&str, Role); 13] = [
    ("leader", Role::Leader),
    ("follower", Role::Follower),
    ("last-follower", Role::LastFollower),
    ("lagging", Role::Lagging),
    ("followers", Role::Followers),
    ("majority", Role::Majority),
    ("minority", Role::Minority),
    ("replicas", Role::Replicas),
    ("controller", Role::Controller),
    ("all", Role::All),
    ("it", Role::It),
    ("clients", Role::Clients),
    ("rest", Role::Rest),
];

impl Role {
    fn resolve(self, cast: &Cast) -> Vec<Host> {
        let one = |host: Option<&Host>| host.cloned().into_iter().collect();
        match self {
            Role::Leader => one(cast.leader.as_ref()),
            Role::Follower => one(cast.in_sync.first()),
            Role::LastFollower => one(cast.in_sync.last()),
            Role::Lagging => one(cast.lagging.as_ref()),
            Role::It => one(cast.subject.as_ref()),
            Role::Followers => cast
                .replicas
                .iter()
                .filter(|&host| Some(host) != cast.leader.as_ref())
                .cloned()
                .collect(),
            Role::Majority => cast.halves().0,
            Role::Minority => cast.halves().1,
            Role::Replicas => cast.replicas.clone(),
            Role::Controller => cast.controllers.clone(),
            // A route takes its other side out of `rest`.
            Role::All | Role::Rest => cast.everyone(),
            Role::Clients => vec![Host::clients()],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pick {
    Role(Role),
    Named(Host),
}

/// A list of roles and names, such as `leader,n3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aim(Vec<Pick>);

impl Aim {
    pub(super) fn roles(roles: &[Role]) -> Self {
        Aim(roles.iter().copied().map(Pick::Role).collect())
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.0.contains(&Pick::Role(role))
    }

    /// The words that name roles.
    pub fn role_names() -> impl Iterator<Item = &'static str> {
        ROLES.iter().map(|(name, _)| *name)
    }

    /// The hosts that it picks by name. Only the caller can know whether they exist.
    pub fn names(&self) -> impl Iterator<Item = &Host> {
        self.0.iter().filter_map(|pick| match pick {
            Pick::Named(host) => Some(host),
            Pick::Role(_) => None,
        })
    }

    /// The hosts meant, each once. A role that nobody has adds none.
    pub fn resolve(&self, cast: &Cast) -> Vec<Host> {
        let mut hosts = Vec::new();
        for pick in &self.0 {
            match pick {
                Pick::Role(role) => hosts.extend(role.resolve(cast)),
                Pick::Named(host) => hosts.push(host.clone()),
            }
        }
        hosts.sort();
        hosts.dedup();
        hosts
    }
}

impl FromStr for Aim {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let pick = |word: &str| match word.trim() {
            "" => Err(SyntaxError::new(
                "say whom it hits: a node such as `n1`, or a role such as `leader`",
            )),
            word if word.contains(char::is_whitespace) => Err(SyntaxError::new(format!(
                "`{word}` is not one node or role; part several with commas"
            ))),
            word => Ok(match ROLES.iter().find(|(name, _)| *name == word) {
                Some((_, role)) => Pick::Role(*role),
                None => Pick::Named(Host::new(word)),
            }),
        };
        text.split(',').map(pick).collect::<Result<_, _>>().map(Aim)
    }
}

impl fmt::Display for Aim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().filter_map(|pick| match pick {
            Pick::Named(host) => Some(host.as_str()),
            Pick::Role(role) => {
                ROLES.iter().find(|(_, known)| known == role).map(|(name, _)| *name)
            }
        });
        f.write_str(&words.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Five replicas: n3 leads, n1 and n4 are in sync, and n5 lags.
    pub(in crate::schedule) fn cast() -> Cast {
        let hosts = |names: &str| names.split(' ').map(Host::new).collect();
        Cast {
            replicas: hosts("n1 n2 n3 n4 n5"),
            controllers: hosts("controller"),
            leader: Some(Host::new("n3")),
            in_sync: hosts("n1 n4"),
            lagging: Some(Host::new("n5")),
            subject: None,
        }
    }

    #[test]
    fn roles_resolve_to_whoever_has_them() {
        for (aim, expected) in [
            ("leader", "n3"),
            ("follower", "n1"),
            ("last-follower", "n4"),
            ("lagging", "n5"),
            ("followers", "n1 n2 n4 n5"),
            ("majority", "n1 n2 n3"),
            ("minority", "n4 n5"),
            ("all", "controller n1 n2 n3 n4 n5"),
            ("leader, n3,n2", "n2 n3"),
            ("it", ""),
        ] {
            let hosts = aim.parse::<Aim>().unwrap().resolve(&cast());
            assert_eq!(
                hosts.iter().map(Host::as_str).collect::<Vec<_>>().join(" "),
                expected,
                "{aim}"
            );
        }
    }
}
