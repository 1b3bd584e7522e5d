//! Pairs each fault with its undoing and its proof.

use std::collections::HashMap;

use floodmark_history::{Effect, Nemesis, NemesisAction, UndoKind};

use super::axis::Axis;
use super::trace::Trace;
use crate::text;

/// What one column of the table of faults may take up.
const TABLE_CHARACTERS: usize = 500_000;

pub(crate) enum Proof {
    Seen(String),
    Missing,
    /// Another tool's nemesis, which records no proofs. This is what it reported.
    Foreign(String),
}

pub(crate) struct Hit {
    pub(crate) node: String,
    pub(crate) undone: Option<u64>,
}

pub(crate) struct Fault {
    pub(crate) kind: String,
    pub(crate) effect: Effect,
    pub(crate) step: String,
    pub(crate) from: u64,
    /// When the last of it was undone.
    pub(crate) undone: Option<u64>,
    pub(crate) hits: Vec<Hit>,
    links: Vec<(String, String)>,
    pub(crate) proof: Proof,
}

/// A fault as a row of a table.
pub(crate) struct Entry {
    pub(crate) time: String,
    pub(crate) lasted: String,
    pub(crate) step: String,
    pub(crate) effect: String,
}

impl Fault {
    /// Its row in a table of `rows`. The longer the table, the fewer words a row gets.
    pub(crate) fn entry(&self, axis: Axis, rows: usize) -> Entry {
        let width = (TABLE_CHARACTERS / rows.max(1)).min(120);
        Entry {
            time: axis.stamp(self.from),
            lasted: match self.undone {
                _ if self.effect.undone_by().is_none() => String::new(),
                Some(time) => text::duration(time.saturating_sub(self.from)),
                None => "to the end".to_owned(),
            },
            step: text::clipped(&self.step, width.max(32)),
            effect: match &self.proof {
                Proof::Seen(_) if width < 32 => "proved".to_owned(),
                Proof::Seen(effect) | Proof::Foreign(effect) => text::clipped(effect, width),
                Proof::Missing => "no proof of effect".to_owned(),
            },
        }
    }

    pub(crate) fn until(&self, end_of_history: u64) -> u64 {
        self.undone.unwrap_or(end_of_history).max(self.from)
    }

    /// Every cut has two sides. The one called cut off is the one that the fault names.
    pub(crate) fn cuts_off(&self, node: &str) -> bool {
        match self.hits.is_empty() {
            false => self.hits.iter().any(|hit| hit.node == node),
            true => self.links.iter().any(|(from, _)| from == node),
        }
    }

    /// Undoes the fault on `nodes`, or on all if none is named.
    fn undo(&mut self, time: u64, nodes: &[String]) {
        for hit in self.hits.iter_mut().filter(|hit| nodes.is_empty() || nodes.contains(&hit.node))
        {
            hit.undone.get_or_insert(time);
        }
        if self.hits.iter().all(|hit| hit.undone.is_some()) {
            self.undone = Some(time);
        }
    }
}

/// Every fault of the history, in order of time.
pub(crate) fn all(trace: &Trace) -> Vec<Fault> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for event in trace.view.nemesis() {
        match event.action {
            NemesisAction::Own(action) => ours.push((event.time, action)),
            NemesisAction::Foreign { f, text } => {
                let value = if matches!(text, "null" | "nil") { "" } else { text };
                theirs.push(Foreign { time: event.time, f, value });
            }
        }
    }
    let mut faults = own(&ours);
    faults.extend(foreign(&theirs));
    faults.sort_by_key(|fault| fault.from);
    faults
}

fn own(events: &[(u64, &Nemesis)]) -> Vec<Fault> {
    let mut faults: Vec<Fault> = Vec::new();
    // The places in `faults` of those still in force.
    let mut open: Vec<usize> = Vec::new();
    let mut by_id: HashMap<u64, usize> = HashMap::new();
    for &(time, event) in events {
        let mut undo = |kind, nodes: &[String]| {
            open.retain(|&index| {
                if faults[index].effect.undone_by() == Some(kind) {
                    faults[index].undo(time, nodes);
                }
                faults[index].undone.is_none()
            });
        };
        match event {
            Nemesis::Undo(done) if done.kind == UndoKind::Heal => undo(done.kind, &[]),
            Nemesis::Undo(done) => undo(done.kind, &done.nodes),
            Nemesis::Proof(proof) => {
                if let Some(&index) = by_id.get(&proof.id) {
                    faults[index].proof = Proof::Seen(proof.evidence.clone());
                }
            }
            Nemesis::Fault(fault) => {
                let undone_by = fault.effect.undone_by();
                if undone_by == Some(UndoKind::Start) && !fault.nodes.is_empty() {
                    // A paused process that is killed is paused no longer.
                    undo(UndoKind::Resume, &fault.nodes);
                }
                by_id.insert(fault.id, faults.len());
                open.extend(undone_by.map(|_| faults.len()));
                let hit = |node: &String| Hit { node: node.clone(), undone: None };
                faults.push(Fault {
                    kind: text::clipped(&fault.kind, 40),
                    effect: fault.effect,
                    step: if fault.step.is_empty() { &fault.kind } else { &fault.step }.clone(),
                    from: time,
                    undone: undone_by.is_none().then_some(time),
                    hits: fault.nodes.iter().map(hit).collect(),
                    links: fault.links.clone(),
                    proof: Proof::Missing,
                });
            }
        }
    }
    faults
}

/// An event of another tool's nemesis.
struct Foreign<'a> {
    time: u64,
    f: &'a str,
    value: &'a str,
}

enum Verb<'a> {
    Begin(&'a str, Effect),
    End(&'a str),
}

/// Reads Jepsen's conventions: `start-x` and `stop-x`, `kill` and `start`, `pause` and `resume`. In a
/// history without kills, a bare `start` begins a fault and `stop` ends it.
fn verb(f: &str, has_kills: bool) -> Verb<'_> {
    match (f, f.split_once('-')) {
        (_, Some(("start", kind))) => Verb::Begin(kind, Effect::Cut),
        (_, Some(("stop", kind))) => Verb::End(kind),
        ("kill", _) => Verb::Begin("kill", Effect::Down),
        ("start", _) if has_kills => Verb::End("kill"),
        ("start", _) => Verb::Begin("nemesis", Effect::Cut),
        ("stop", _) if !has_kills => Verb::End("nemesis"),
        ("pause", _) => Verb::Begin("pause", Effect::Paused),
        ("resume", _) => Verb::End("pause"),
        _ => Verb::Begin(f, Effect::Instant),
    }
}

fn foreign(events: &[Foreign]) -> Vec<Fault> {
    let has_kills = events.iter().any(|event| event.f == "kill");
    let mut faults: Vec<Fault> = Vec::new();
    let mut open: HashMap<&str, Vec<usize>> = HashMap::new();
    // Jepsen writes each operation twice: as asked for, then with its result.
    for operation in events.chunk_by(|a, b| a.f == b.f).flat_map(|same| same.chunks(2)) {
        let (asked, done) = (&operation[0], &operation[operation.len() - 1]);
        match verb(asked.f, has_kills) {
            Verb::End(kind) => {
                for index in open.remove(kind).unwrap_or_default() {
                    faults[index].undone = Some(done.time);
                }
            }
            Verb::Begin(kind, effect) => {
                if effect != Effect::Instant {
                    open.entry(kind).or_default().push(faults.len());
                }
                let result = if operation.len() > 1 { done.value } else { "" };
                faults.push(Fault {
                    kind: text::clipped(kind, 40),
                    effect,
                    step: format!("{} {}", asked.f, asked.value).trim_end().to_owned(),
                    from: asked.time,
                    undone: (effect == Effect::Instant).then_some(done.time),
                    hits: Vec::new(),
                    links: Vec::new(),
                    proof: Proof::Foreign(result.to_owned()),
                });
            }
        }
    }
    faults
}
