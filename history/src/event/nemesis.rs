//! What the `"nemesis"` process writes.

use std::collections::BTreeSet;

use floodmark_words::list;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value as Json, from_value, json};

use super::write::tagged;

/// A nemesis event of floodmark's own.
#[derive(Clone, Debug, PartialEq)]
pub enum Nemesis {
    Fault(Fault),
    Undo(Undo),
    Proof(Proof),
}

/// Written just before the fault is injected. Its readers go by `effect` and `summary`, so they need
/// not know the kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Fault {
    /// The event's `f`, such as `kill`.
    #[serde(skip_serializing)]
    pub kind: String,
    /// Counts from 1 within a run. A fault that waits for its moment has a second event when that
    /// comes, with the same id and its real effect.
    pub id: u64,
    /// The scenario step, such as `kill leader`.
    pub step: String,
    /// The nodes hit. For a network fault, those on the first side.
    pub nodes: Vec<String>,
    /// The directed links hit, as (from, to). The workload's end is named `clients`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    /// How far the node's clock was set ahead of the true time, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_shift_s: Option<i64>,
    /// The file that was damaged, relative to the node's data folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The byte of it in which a bit was flipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub byte: Option<u64>,
    /// An operator did this to a node that would not go on with its disk. It counts as no fault.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repair: bool,
    pub effect: Effect,
    /// For stories and frames: `n1 killed`, `links between n1 and n3 cut`.
    pub summary: String,
}

/// The two ends of a fault's links.
pub struct Sides<'a> {
    pub near: Vec<&'a str>,
    pub far: Vec<&'a str>,
    /// From near to far.
    pub is_one_way: bool,
}

impl Fault {
    /// `None` unless it names links.
    pub fn sides(&self) -> Option<Sides<'_>> {
        let is_near = |node: &str| self.nodes.iter().any(|it| it == node);
        let ends: BTreeSet<_> = self.links.iter().flat_map(|(from, to)| [&**from, &**to]).collect();
        let (near, far): (Vec<_>, Vec<_>) = ends.into_iter().partition(|end| is_near(end));
        let is_one_way = self.links.iter().all(|(from, _)| is_near(from));
        (!near.is_empty() && !far.is_empty()).then_some(Sides { near, far, is_one_way })
    }

    /// Its links, as the words after `links`: `between n1 and n3`, or `from n1 to n2 and n3`.
    pub fn route(&self) -> String {
        let Some(Sides { near, far, is_one_way }) = self.sides() else {
            return format!("of {}", list(&self.nodes));
        };
        let is_pair = near.len() + far.len() == 2;
        let near = list(near);
        let far = list(far);
        match (is_one_way, is_pair) {
            (true, _) => format!("from {near} to {far}"),
            (false, true) => format!("between {near} and {far}"),
            (false, false) => format!("of {near} with {far}"),
        }
    }
}

/// What a fault does to its nodes or links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// The process ends, and its disk is left alone.
    Down,
    /// The process ends, and its disk may lose what was not flushed.
    PoweredOff,
    /// The process ends, and its disk is emptied.
    Wiped,
    /// The process ends, and one of its files loses its end.
    Chopped,
    /// A file is damaged under a process that may still run.
    Corrupted,
    /// Calls to its disk fail.
    Failing,
    /// Its disk is slow, or its clock is wrong.
    Hindered,
    Paused,
    Cut,
    /// The links still carry traffic, but badly.
    Degraded,
    /// Leadership moves to the one node named.
    LeaderMoved,
    /// The controller takes a running node out of the ISR.
    Evicted,
    /// The next request of one kind is held back or loses its reply, or a thread is caught at a point.
    Intercepted,
    /// A topic is deleted and made again, so that no client can go on from where it was.
    Recreated,
    /// A topic gets more partitions.
    Grown,
    /// Anything else that is over as soon as it is done.
    #[default]
    #[serde(other)]
    Instant,
}

impl Effect {
    /// `None` if there is nothing to undo.
    pub fn undone_by(self) -> Option<UndoKind> {
        match self {
            Effect::Down | Effect::PoweredOff | Effect::Wiped | Effect::Chopped => {
                Some(UndoKind::Start)
            }
            Effect::Failing | Effect::Hindered => Some(UndoKind::Mend),
            Effect::Paused => Some(UndoKind::Resume),
            Effect::Cut | Effect::Degraded => Some(UndoKind::Heal),
            Effect::Intercepted => Some(UndoKind::Release),
            Effect::Corrupted | Effect::LeaderMoved | Effect::Evicted => None,
            Effect::Recreated | Effect::Grown | Effect::Instant => None,
        }
    }

    /// Whether it is a fault of the disk that can take even what was synced.
    pub fn is_damage(self) -> bool {
        [Effect::Chopped, Effect::Corrupted, Effect::Failing].contains(&self)
    }
}

/// The event that is written when faults are about to be undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    /// The kind is written as the event's `f`.
    #[serde(skip_serializing)]
    pub kind: UndoKind,
    /// The scenario step, such as `start all`.
    #[serde(default)]
    pub step: String,
    #[serde(default)]
    pub nodes: Vec<String>,
    /// The ids of the faults that are undone, if the step named some and left the others in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<u64>,
}

impl Undo {
    /// An event that undoes every fault of its kind on `nodes`.
    pub fn new(kind: UndoKind, step: String, nodes: Vec<String>) -> Self {
        Undo { kind, step, nodes, faults: Vec::new() }
    }
}

/// The step that ends a fault.
///
/// `Heal` undoes every network fault, and `Release` undoes faults on requests and at points. The others undo the
/// faults of the nodes that are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UndoKind {
    Heal,
    Resume,
    Mend,
    Start,
    Release,
}

/// A fault's effect was seen. A fault without a proof does not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// The fault's `id`.
    pub id: u64,
    /// What was seen, such as `n1 is gone` or `312 bytes held back`.
    pub evidence: String,
}

impl Nemesis {
    /// The fault, if this event injects one.
    pub fn fault(&self) -> Option<&Fault> {
        if let Nemesis::Fault(fault) = self { Some(fault) } else { None }
    }

    /// `None` if the event is another tool's.
    pub(crate) fn read(f: &str, mut value: Json) -> Option<Nemesis> {
        // Jepsen's nemesis has a `kill` too, but never a value with these fields.
        value.get("id").or(value.get("step"))?;
        value["kind"] = json!(f);
        if f == "proof" {
            return from_value(value).ok().map(Nemesis::Proof);
        } else if from_value::<UndoKind>(json!(f)).is_ok() {
            return from_value(value).ok().map(Nemesis::Undo);
        }
        let states_effect = value.get("effect").is_some();
        let mut fault: Fault = from_value(value).ok()?;
        let implied = implied_by(&fault);
        if !states_effect {
            fault.effect = implied.as_ref()?.0;
        }
        if fault.summary.is_empty() {
            fault.summary = implied.map_or_else(|| f.to_owned(), |(_, summary)| summary);
        }
        Some(Nemesis::Fault(fault))
    }
}

/// The effect and the summary of each kind that a stored history may have without them. The table is
/// frozen: any other kind states its own.
fn implied_by(fault: &Fault) -> Option<(Effect, String)> {
    let nodes = list(&fault.nodes);
    let route = fault.route();
    Some(match fault.kind.as_str() {
        "kill" => (Effect::Down, format!("{nodes} killed")),
        "stop" => (Effect::Down, format!("{nodes} stopped")),
        "pause" => (Effect::Paused, format!("{nodes} paused")),
        "power-off" => (Effect::PoweredOff, format!("{nodes} lost power")),
        "wipe" => (Effect::Wiped, format!("{nodes} wiped")),
        "partition" => (Effect::Cut, format!("links {route} cut")),
        "delay" => (Effect::Degraded, format!("links {route} delayed")),
        "loss" | "reorder" | "duplicate" => {
            (Effect::Degraded, format!("packets {route} disturbed"))
        }
        "transfer" => (Effect::LeaderMoved, format!("transfer to {nodes} requested")),
        "evict" => (Effect::Evicted, format!("{nodes} evicted")),
        "drop-reply" => (Effect::Instant, format!("a reply to {nodes} dropped")),
        _ => return None,
    })
}

impl Serialize for Nemesis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Nemesis::Fault(fault) => tagged(&fault.kind, fault).serialize(serializer),
            Nemesis::Undo(undo) => tagged(undo.kind, undo).serialize(serializer),
            Nemesis::Proof(proof) => tagged("proof", proof).serialize(serializer),
        }
    }
}
