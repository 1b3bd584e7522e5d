//! Finds dependency cycles among committed calls.
//!
//! One call comes before another if the second read what it sent, wrote just after it, or began
//! after it had committed. A cycle of reads and real time is `G1c`. Kafka interleaves the writes of
//! transactions, so a cycle of writes (`G0`), or one that needs a write, fails nothing.

mod graph;

use floodmark_history::tables::{CallId, CallRow, ItemId, Tables};
use floodmark_words as words;
use foldhash::{HashMap, HashSet};

use super::findings::{EXAMPLES, Evidence, Findings};
use crate::Kind;
use crate::index::Index;
use graph::{Dependency, Edge, RealTimeEvidence, Vertex, components};

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    let calls = index.history.calls.rows().iter();
    let Some(real_time) = calls.filter_map(|call| real_time_for(index.history, call)).max() else {
        return;
    };
    let mut edges = read_edges(index);
    edges.extend(write_edges(index));
    for component in components(index, &edges, real_time) {
        let only = |wanted: fn(Dependency) -> bool| -> Vec<Edge> {
            component.iter().filter(|edge| wanted(edge.dependency)).copied().collect()
        };
        let of_reads = components(
            index,
            &only(|dependency| matches!(dependency, Dependency::Read(_))),
            real_time,
        );
        for component in &of_reads {
            findings.add(Kind::G1c, 1, || describe(index, &cycle_in(component)));
        }
        let writes = only(|dependency| dependency == Dependency::Write);
        findings.excuse(
            Kind::G0,
            components(index, &writes, real_time.min(RealTimeEvidence::Ends)).len(),
        );
        let reads = |edges: &Vec<Edge>| edges.iter().filter_map(item_read).count();
        if of_reads.iter().map(reads).sum::<usize>() < reads(&component) {
            findings.excuse(Kind::G1c, 1);
        }
    }
}

/// The real-time evidence that it takes to find the cycles that need this call, if any do. Unless
/// some call joins a send to a poll or to another partition, a cycle through real time is a
/// `future-read` or a send out of order, and is found as that.
fn real_time_for(history: &Tables, call: &CallRow) -> Option<RealTimeEvidence> {
    if call.sends <= 1 && !call.has_records {
        return None;
    }
    let mut keys = history.sends(call).map(|sent| &history.items[sent.item].key);
    let first = keys.next()?;
    let joins = call.has_records || keys.any(|key| key != first);
    Some(if joins { RealTimeEvidence::EndsAndPolls } else { RealTimeEvidence::Ignored })
}

fn writer(index: &Index<'_>, item: ItemId) -> Option<CallId> {
    let access = &index.accesses[item];
    access.send.filter(|&call| index.committed[call] && !access.resent)
}

fn edge(from: CallId, to: CallId, dependency: Dependency) -> Option<Edge> {
    (from != to).then_some(Edge { from: Vertex::Call(from), to: Vertex::Call(to), dependency })
}

fn item_read(edge: &Edge) -> Option<ItemId> {
    match edge.dependency {
        Dependency::Read(item) | Dependency::Seen(item, _) => Some(item),
        Dependency::Write | Dependency::Time => None,
    }
}

/// An edge from each sender to each committed call that read its value and sends too. A call that
/// sends nothing has no way out but real time, which [`RealTimeEvidence`] accounts for.
fn read_edges(index: &Index<'_>) -> Vec<Edge> {
    let history = index.history;
    let mut edges = Vec::new();
    for (to, call) in history.calls.iter() {
        if index.committed[to] && call.sends > 0 {
            let items = history.polled(call).map(|polled| polled.item);
            edges.extend(
                items.filter_map(|item| edge(writer(index, item)?, to, Dependency::Read(item))),
            );
        }
    }
    edges
}

fn write_edges(index: &Index<'_>) -> impl Iterator<Item = Edge> {
    let placements = || index.order.slots().map(|(_, rivals)| rivals[0]);
    let pairs = placements().zip(placements().skip(1)).filter(|(low, high)| low.key == high.key);
    pairs.filter_map(|(low, high)| {
        edge(writer(index, low.item)?, writer(index, high.item)?, Dependency::Write)
    })
}

/// The edges that leave the calls of one cycle, in order. Every vertex of a component has an edge
/// onwards, so any walk must come back to a vertex. The walk takes each vertex's first edge, which
/// is a read if there is one.
fn cycle_in(component: &[Edge]) -> Vec<Edge> {
    let onwards: HashMap<Vertex, Edge> = component.iter().rev().map(|it| (it.from, *it)).collect();
    let mut seen = HashSet::default();
    let mut walk: Vec<Edge> =
        std::iter::successors(Some(component[0]), |edge| Some(onwards[&edge.to]))
            .take_while(|edge| seen.insert(edge.from))
            .collect();
    let end = walk[walk.len() - 1].to;
    walk.drain(..walk.iter().position(|edge| edge.from == end).unwrap_or(0));
    walk.retain(|edge| matches!(edge.from, Vertex::Call(_)));
    walk
}

fn describe(index: &Index<'_>, cycle: &[Edge]) -> Evidence {
    let steps = cycle.iter().zip(cycle.iter().cycle().skip(1)).map(|(edge, next)| {
        let from = index.process_of(edge.from.call());
        let to = index.process_of(next.from.call());
        let record = |item| {
            let value = index.value_of(item);
            let key = index.key_of(item);
            format!("value {value} of partition {key} from process {from}")
        };
        match edge.dependency {
            Dependency::Read(item) => format!("process {to} read {}", record(item)),
            Dependency::Seen(item, _) => {
                format!("a consumer read {} before the call of process {to} began", record(item))
            }
            _ => format!("the call of process {from} ended before that of process {to} began"),
        }
    });
    let how = match cycle.iter().all(|edge| matches!(edge.dependency, Dependency::Read(_))) {
        true => "transactions each read what another of them sent",
        false => "calls each come after another of them",
    };
    let events = cycle.iter().take(EXAMPLES).flat_map(|edge| {
        let poll = if let Dependency::Seen(_, poll) = edge.dependency { Some(poll) } else { None };
        index.events_of(edge.from.call()).into_iter().chain(poll)
    });
    let items = || cycle.iter().filter_map(item_read).take(EXAMPLES);
    let about = items().next().map(|item| {
        let offset = index.order.lowest_offset(item);
        Evidence::about(index, item, offset)
    });
    Evidence {
        values: items().map(|item| index.value_of(item).clone()).collect(),
        events: events.collect(),
        summary: format!(
            "{} {how}, so none can have committed first: {}.",
            cycle.len(),
            words::list(steps)
        ),
        ..about.unwrap_or_default()
    }
}
