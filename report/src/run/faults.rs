//! Pairs each fault with its undoing and its proof.

use std::collections::{BTreeSet, HashMap};

use floodmark_history::{self as history, Effect, Nemesis, NemesisAction, Sides, UndoKind};
use floodmark_words::list;

use super::axis::Axis;
use super::trace::Trace;
use crate::text;

/// What one column of the table of faults may take up.
const TABLE_CHARACTERS: usize = 500_000;

#[derive(Clone)]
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

pub(crate) struct Fault<'a> {
    pub(crate) kind: String,
    pub(crate) effect: Effect,
    pub(crate) step: String,
    pub(crate) from: u64,
    /// When the last of it was undone.
    pub(crate) undone: Option<u64>,
    pub(crate) hits: Vec<Hit>,
    /// `None` if it is another tool's.
    pub(crate) event: Option<&'a history::Fault>,
    pub(crate) proof: Proof,
}

/// A fault as a row of a table.
pub(crate) struct Entry {
    pub(crate) time: String,
    pub(crate) lasted: String,
    pub(crate) what: String,
    pub(crate) step: String,
    pub(crate) effect: String,
}

impl<'a> Fault<'a> {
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
            what: text::clipped(self.summary(), width.max(32)),
            step: match self.event {
                Some(_) if width >= 64 => text::clipped(&self.step, width),
                _ => String::new(),
            },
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

    /// What it did, and to which nodes.
    pub(crate) fn summary(&self) -> &str {
        self.event.map_or(&self.step, |event| &event.summary)
    }

    /// The same in a few letters: `n1 n2`, `n1 | n3`, `n1 → n3` or `to n2`.
    pub(crate) fn tag(&self) -> String {
        let Some(event) = self.event else { return String::new() };
        match event.sides() {
            Some(Sides { near, far, is_one_way }) => {
                [near.join(" "), far.join(" ")].join(if is_one_way { " → " } else { " | " })
            }
            None if self.effect == Effect::LeaderMoved => format!("to {}", event.nodes.join(" ")),
            None => event.nodes.join(" "),
        }
    }

    /// The nodes that it hit, at either end of a link.
    pub(crate) fn touched(&self) -> Vec<&'a str> {
        let Some(event) = self.event else { return Vec::new() };
        let named = || event.nodes.iter().map(String::as_str).collect();
        event.sides().map_or_else(named, |sides| [sides.near, sides.far].concat())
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

/// What `cuts` do to `node`, if anything: `cut off from n3`, or `cannot reach n3`.
pub(crate) fn cut_words(node: &str, cuts: &[&history::Fault]) -> Option<String> {
    let links = || cuts.iter().flat_map(|cut| &cut.links);
    let to: BTreeSet<_> = links().filter(|link| link.0 == node).map(|link| &link.1).collect();
    let from: BTreeSet<_> = links().filter(|link| link.1 == node).map(|link| &link.0).collect();
    let both = &to & &from;
    let only_to = &to - &from;
    let only_from = &from - &to;
    let ways = [("cut off from", both), ("cannot reach", only_to), ("cannot hear", only_from)];
    let ways = ways.iter().filter(|(_, peers)| !peers.is_empty());
    let words: Vec<_> = ways.map(|(how, peers)| format!("{how} {}", list(peers))).collect();
    (!words.is_empty()).then(|| text::clipped(&words.join("; "), 100))
}

/// Every fault of the history, in order of time.
pub(crate) fn all<'a>(trace: &Trace<'a>) -> Vec<Fault<'a>> {
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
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

fn own<'a>(events: &[(u64, &'a Nemesis)]) -> Vec<Fault<'a>> {
    let mut faults: Vec<Fault> = Vec::new();
    // The places in `faults` of those still in force.
    let mut open: Vec<usize> = Vec::new();
    let mut by_id: HashMap<u64, usize> = HashMap::new();
    for &(time, event) in events {
        let mut undo = |kind, nodes: &[String], ids: &[u64]| {
            open.retain(|&index| {
                let is_named = faults[index].event.is_some_and(|fault| ids.contains(&fault.id));
                if faults[index].effect.undone_by() == Some(kind) && (is_named || ids.is_empty()) {
                    faults[index].undo(time, nodes);
                }
                faults[index].undone.is_none()
            });
        };
        match event {
            Nemesis::Undo(done) if done.kind == UndoKind::Heal => undo(done.kind, &[], &[]),
            Nemesis::Undo(done) => undo(done.kind, &done.nodes, &done.faults),
            Nemesis::Proof(proof) => {
                if let Some(&index) = by_id.get(&proof.id) {
                    faults[index].proof = Proof::Seen(proof.evidence.clone());
                }
            }
            Nemesis::Fault(fault) => {
                let undone_by = fault.effect.undone_by();
                if undone_by == Some(UndoKind::Start) && !fault.nodes.is_empty() {
                    // A paused process that is killed is paused no longer.
                    undo(UndoKind::Resume, &fault.nodes, &[]);
                }
                let hit = |node: &String| Hit { node: node.clone(), undone: None };
                let earlier = by_id.get(&fault.id).copied().filter(|_| fault.id > 0);
                let row = Fault {
                    kind: text::clipped(&fault.kind, 40),
                    effect: fault.effect,
                    step: if fault.step.is_empty() { &fault.kind } else { &fault.step }.clone(),
                    from: time,
                    undone: undone_by.is_none().then_some(time),
                    hits: fault.nodes.iter().map(hit).collect(),
                    event: Some(fault),
                    proof: earlier.map_or(Proof::Missing, |index| faults[index].proof.clone()),
                };
                // A fault that has waited for its moment is shown only from that moment on.
                match earlier.filter(|&index| faults[index].effect == Effect::Intercepted) {
                    Some(waiting) => faults[waiting] = row,
                    None => {
                        by_id.insert(fault.id, faults.len());
                        open.extend(undone_by.map(|_| faults.len()));
                        faults.push(row);
                    }
                }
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

fn foreign(events: &[Foreign]) -> Vec<Fault<'static>> {
    let has_kills = events.iter().any(|event| event.f == "kill");
    let mut faults: Vec<Fault> = Vec::new();
    let mut open: HashMap<&str, Vec<usize>> = HashMap::new();
    // Jepsen writes each operation twice: as asked for, then with its result.
    for operation in events.chunk_by(|a, b| a.f == b.f).flat_map(|same| same.chunks(2)) {
        let asked = &operation[0];
        let done = &operation[operation.len() - 1];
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
                    event: None,
                    proof: Proof::Foreign(result.to_owned()),
                });
            }
        }
    }
    faults
}
