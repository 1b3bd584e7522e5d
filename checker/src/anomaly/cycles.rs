//! Cycles among committed calls. One made of reads alone is `G1c`. Kafka interleaves the writes of
//! transactions, so one made of writes (`G0`), or one that needs a write, fails nothing.

use floodmark_history::tables::{CallId, Id, ItemId};
use floodmark_words as words;
use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::findings::{EXAMPLES, Evidence, Findings};
use crate::Kind;
use crate::index::Index;

/// `to` read `item` from `from`, or wrote it just after a write by `from`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edge {
    from: CallId,
    to: CallId,
    item: ItemId,
    is_read: bool,
}

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    let history = index.history;
    let has_two_ends = |call| {
        let mut sends = history.sends(call);
        sends.next().is_some() && (sends.next().is_some() || history.batches(call).next().is_some())
    };
    if !history.calls.rows().iter().any(has_two_ends) {
        return;
    }
    let mut edges = read_edges(index);
    edges.extend(write_edges(index));
    for component in components(&edges) {
        let (reads, writes): (Vec<Edge>, Vec<Edge>) =
            component.iter().partition(|edge| edge.is_read);
        let read_components = components(&reads);
        for component in &read_components {
            findings.add(Kind::G1c, 1, || describe(index, &cycle_in(component)));
        }
        findings.excuse(Kind::G0, components(&writes).len());
        if read_components.iter().map(Vec::len).sum::<usize>() < reads.len() {
            findings.excuse(Kind::G1c, 1);
        }
    }
}

fn writer(index: &Index<'_>, item: ItemId) -> Option<CallId> {
    let access = &index.accesses[item];
    access.send.filter(|&call| index.committed[call] && !access.resent)
}

/// A call that sends nothing has no way out, and so is in no cycle.
fn read_edges(index: &Index<'_>) -> Vec<Edge> {
    let history = index.history;
    let mut edges = Vec::new();
    for (to, call) in history.calls.iter() {
        if index.committed[to] && history.sends(call).next().is_some() {
            edges.extend(history.polled(call).filter_map(|polled| {
                let from = writer(index, polled.item).filter(|&from| from != to)?;
                Some(Edge { from, to, item: polled.item, is_read: true })
            }));
        }
    }
    edges
}

fn write_edges(index: &Index<'_>) -> impl Iterator<Item = Edge> {
    let placements = || index.order.slots().map(|(_, rivals)| rivals[0]);
    placements().zip(placements().skip(1)).filter_map(|(low, high)| {
        let (from, to) = (writer(index, low.item)?, writer(index, high.item)?);
        let edge = Edge { from, to, item: high.item, is_read: false };
        (low.key == high.key && from != to).then_some(edge)
    })
}

/// The edges within each strongly connected component that has any.
fn components(edges: &[Edge]) -> Vec<Vec<Edge>> {
    let edges = near_back_edges(edges);
    let mut graph = DiGraph::<(), ()>::with_capacity(0, edges.len());
    let mut nodes = HashMap::default();
    for edge in &edges {
        let [from, to] = [edge.from, edge.to]
            .map(|call| *nodes.entry(call).or_insert_with(|| graph.add_node(())));
        graph.add_edge(from, to, ());
    }
    // Kosaraju's, because petgraph's Tarjan recurses as deep as the history is long.
    let mut membership = vec![0; graph.node_count()];
    for (component, members) in kosaraju_scc(&graph).iter().enumerate() {
        members.iter().for_each(|node| membership[node.index()] = component);
    }
    let mut inner: Vec<(usize, Edge)> = (graph.raw_edges().iter().zip(edges))
        .filter_map(|(ends, edge)| {
            let component = membership[ends.source().index()];
            (component == membership[ends.target().index()]).then_some((component, edge))
        })
        .collect();
    inner.sort_by_key(|&(component, _)| component);
    let components = inner.chunk_by(|(a, _), (b, _)| a == b);
    components.map(|component| component.iter().map(|&(_, edge)| edge).collect()).collect()
}

/// Drops most edges cheaply. A cycle must come back over every call that it goes forward over, so
/// it lies within one stretch of calls that edges to earlier calls cover without a break.
fn near_back_edges(edges: &[Edge]) -> Vec<Edge> {
    let back = edges.iter().filter(|edge| edge.to < edge.from);
    let mut stretches: Vec<_> =
        back.map(|edge| (edge.to.position(), edge.from.position())).collect();
    stretches.sort_unstable();
    stretches.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps {
            kept.1 = kept.1.max(next.1);
        }
        overlaps
    });
    let is_covered = |edge: &&Edge| {
        let (low, high) = (edge.from.min(edge.to).position(), edge.from.max(edge.to).position());
        let stretch = stretches.get(stretches.partition_point(|&(_, end)| end < high));
        stretch.is_some_and(|&(start, _)| start <= low)
    };
    edges.iter().filter(is_covered).copied().collect()
}

/// Every call of a component has an edge onwards, so any walk must come back to a call.
fn cycle_in(component: &[Edge]) -> Vec<Edge> {
    let onwards: HashMap<CallId, Edge> = component.iter().map(|edge| (edge.from, *edge)).collect();
    let mut seen = HashSet::default();
    let mut walk: Vec<Edge> =
        std::iter::successors(Some(component[0]), |edge| Some(onwards[&edge.to]))
            .take_while(|edge| seen.insert(edge.from))
            .collect();
    let end = walk[walk.len() - 1].to;
    walk.split_off(walk.iter().position(|edge| edge.from == end).unwrap_or(0))
}

fn describe(index: &Index<'_>, cycle: &[Edge]) -> Evidence {
    let reads = cycle.iter().map(|edge| {
        format!(
            "process {} read value {} of partition {} from process {}",
            index.process_of(edge.to),
            index.value_of(edge.item),
            index.key_of(edge.item),
            index.process_of(edge.from)
        )
    });
    let examples = || cycle.iter().take(EXAMPLES);
    let offset = index.order.lowest_slot(cycle[0].item).map(|slot| index.order.offset(slot));
    Evidence {
        values: examples().map(|edge| index.value_of(edge.item).clone()).collect(),
        events: examples().flat_map(|edge| index.events_of(edge.from)).collect(),
        summary: format!(
            "{} transactions each read what another of them sent, so none can have committed \
             first: {}.",
            cycle.len(),
            words::list(reads)
        ),
        ..Evidence::about(index, cycle[0].item, offset)
    }
}
