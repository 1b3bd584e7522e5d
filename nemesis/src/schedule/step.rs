//! The steps of a live scenario.

use std::time::Duration;

use super::aim::{Aim, Cast, Role};
use crate::{FaultKind, Healing, Host, Link, Rule};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// Written `try`: the run goes on if the cluster refuses the step.
    pub optional: bool,
}

impl Step {
    /// `action`, as a `try` if it is one that a cluster can refuse.
    pub fn lenient(action: Action) -> Step {
        Step { optional: action.fault().is_some() || matches!(action, Action::Await(..)), action }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    StartWorkload,
    StopWorkload,
    /// This many sends, one by one.
    Produce(u32),
    Sleep(Duration),
    Await(Condition, Option<Duration>),
    /// From here on, roles are those of this partition.
    Focus(u32),
    Kill(Aim),
    Stop(Aim),
    Pause(Aim),
    PowerOff {
        aim: Aim,
        /// Some of the unsynced bytes survive, so the last record may be cut in two.
        torn: bool,
    },
    Wipe(Aim),
    /// Hands leadership to the host aimed at.
    Transfer(Aim),
    Partition(Route),
    Delay(Route, Duration),
    /// Each of these three hits a percentage of the packets.
    Loss(Route, u8),
    Reorder(Route, u8),
    Duplicate(Route, u8),
    Start(Aim),
    Resume(Aim),
    Heal(Healing),
}

/// What a step can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The event has happened since the last fault or undo began.
    Event(Trigger),
    /// The ISR has this many members.
    IsrSize(usize),
    /// Every replica is running and in the ISR, and one leads.
    IsrFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    Election,
    Truncate,
    IsrChange,
    Restart,
    /// A send was acknowledged.
    Ack,
}

/// The links between two sides.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub from: Aim,
    pub to: Aim,
    pub one_way: bool,
}

impl Route {
    /// The links that replication uses, and no others.
    pub fn leader_from_followers() -> Route {
        Route {
            from: Aim::roles(&[Role::Leader]),
            to: Aim::roles(&[Role::Followers]),
            one_way: false,
        }
    }

    /// The hosts on the first side, and the links to the second. A host that both sides pick stays
    /// on the first, unless that side is `rest`.
    pub fn resolve(&self, cast: &Cast) -> (Vec<Host>, Vec<Link>) {
        let (mut near, mut far) = (self.from.resolve(cast), self.to.resolve(cast));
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

impl Action {
    /// The fault that this injects. Waits, sends and undoing inject none.
    pub fn fault(&self) -> Option<FaultKind> {
        Some(match self {
            Action::Kill(_) => FaultKind::Kill,
            Action::Stop(_) => FaultKind::Stop,
            Action::Pause(_) => FaultKind::Pause,
            Action::PowerOff { .. } => FaultKind::PowerOff,
            Action::Wipe(_) => FaultKind::Wipe,
            Action::Transfer(_) => FaultKind::Transfer,
            Action::Partition(_) => FaultKind::Partition,
            Action::Delay(..) => FaultKind::Delay,
            Action::Loss(..) => FaultKind::Loss,
            Action::Reorder(..) => FaultKind::Reorder,
            Action::Duplicate(..) => FaultKind::Duplicate,
            _ => return None,
        })
    }

    /// For a network fault, its links and the rule that they get.
    pub fn obstruction(&self) -> Option<(&Route, Rule)> {
        Some(match self {
            Action::Partition(route) => (route, Rule::Cut),
            Action::Delay(route, time) => (route, Rule::Delay(*time)),
            Action::Loss(route, percent) => (route, Rule::Lose(*percent)),
            Action::Reorder(route, percent) => (route, Rule::Reorder(*percent)),
            Action::Duplicate(route, percent) => (route, Rule::Duplicate(*percent)),
            _ => return None,
        })
    }

    pub fn aims(&self) -> Vec<&Aim> {
        match self {
            Action::Kill(aim)
            | Action::Stop(aim)
            | Action::Pause(aim)
            | Action::PowerOff { aim, .. }
            | Action::Wipe(aim)
            | Action::Transfer(aim)
            | Action::Start(aim)
            | Action::Resume(aim) => vec![aim],
            _ => {
                self.obstruction().map_or_else(Vec::new, |(route, _)| vec![&route.from, &route.to])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::aim::tests::cast;

    fn links(step: &str) -> String {
        let Action::Partition(route) = step.parse::<Step>().unwrap().action else {
            panic!("not a partition")
        };
        let links = route.resolve(&cast()).1;
        links.iter().map(|link| format!("{}>{}", link.from, link.to)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_route_names_each_directed_link() {
        assert_eq!(links("partition leader | controller"), "n3>controller controller>n3");
        assert_eq!(links("partition leader -> clients"), "n3>clients");
        assert_eq!(links("partition rest -> leader"), "controller>n3 n1>n3 n2>n3 n4>n3 n5>n3");
        assert_eq!(links("partition leader | n3"), "");
        assert_eq!(links("partition rest | it"), "");
    }
}
