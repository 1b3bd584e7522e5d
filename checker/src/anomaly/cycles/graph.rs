//! Builds the graph of which calls come before which, and finds its strongly connected components,
//! where the cycles are.
//!
//! Real time would take an edge for each pair of calls. A chain of the calls' starts stands in for
//! those, with three edges a call. It holds each process's own order too, as a process makes one
//! call at a time.

use floodmark_history::Phase;
use floodmark_history::tables::{CallId, EventId, Id, ItemId};
use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::index::Index;

/// A vertex of the dependency graph: a client's call, or the moment at which one begins.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Vertex {
    Call(CallId),
    /// The moment at which a call begins.
    Start(CallId),
}

impl Vertex {
    pub(super) fn call(self) -> CallId {
        let (Vertex::Call(call) | Vertex::Start(call)) = self;
        call
    }
}

/// An edge of the dependency graph, which says that `from` comes before `to`.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) from: Vertex,
    pub(super) to: Vertex,
    pub(super) dependency: Dependency,
}

/// Why an edge's `from` comes before its `to`: a read, the order of two writes, or real time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dependency {
    /// `to` read this item, which `from` sent.
    Read(ItemId),
    /// `to` wrote the next record after one that `from` wrote.
    Write,
    /// Before `to`, the poll that ended at this event had read this item, which `from` sent.
    Seen(ItemId, EventId),
    /// `from` comes before `to` in real time.
    Time,
}

/// Which real-time evidence the dependency graph accepts that one call had committed before another
/// began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RealTimeEvidence {
    Ignored,
    /// Only the call's `ok` counts.
    Ends,
    /// The call's `ok` counts, and so does a poll that returned one of its values. A call that only
    /// polls then needs no vertex.
    EndsAndPolls,
}

/// The edges within each strongly connected component that has any. `edges` are reads and writes,
/// and `clock` adds those of real time.
pub(super) fn components(
    index: &Index<'_>,
    edges: &[Edge],
    real_time: RealTimeEvidence,
) -> Vec<Vec<Edge>> {
    let mut edges = near_back_edges(edges);
    if real_time != RealTimeEvidence::Ignored {
        edges.extend(time_edges(index, &edges, real_time));
    }
    let mut graph = DiGraph::<(), ()>::with_capacity(0, edges.len());
    let mut nodes = HashMap::default();
    for edge in &edges {
        let [from, to] = [edge.from, edge.to]
            .map(|node| *nodes.entry(node).or_insert_with(|| graph.add_node(())));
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
/// it lies within one stretch of calls that edges to earlier calls cover without a break. Real time
/// only goes forward.
fn near_back_edges(edges: &[Edge]) -> Vec<Edge> {
    let ends = |edge: &Edge| (edge.to.call().position(), edge.from.call().position());
    let mut stretches: Vec<_> = edges.iter().map(ends).filter(|(to, from)| to < from).collect();
    stretches.sort_unstable();
    stretches.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps {
            kept.1 = kept.1.max(next.1);
        }
        overlaps
    });
    let is_covered = |edge: &&Edge| {
        let (to, from) = ends(edge);
        let stretch = stretches.get(stretches.partition_point(|&(_, end)| end < to.max(from)));
        stretch.is_some_and(|&(start, _)| start <= to.min(from))
    };
    edges.iter().filter(is_covered).copied().collect()
}

/// The edges of real time among the calls of `edges`. A cycle can leave out any other call that it
/// passes.
fn time_edges(index: &Index<'_>, edges: &[Edge], real_time: RealTimeEvidence) -> Vec<Edge> {
    let mut calls: Vec<_> = edges.iter().flat_map(|it| [it.from.call(), it.to.call()]).collect();
    calls.sort_unstable();
    calls.dedup();
    let starts: Vec<_> = calls.iter().map(|&call| index.history.calls[call].invoke).collect();
    let mut timed = Vec::with_capacity(3 * calls.len());
    for (position, &call) in calls.iter().enumerate() {
        let onwards = calls.get(position + 1).map(|&next| Vertex::Start(next));
        for to in [Vertex::Call(call)].into_iter().chain(onwards) {
            timed.push(Edge { from: Vertex::Start(call), to, dependency: Dependency::Time });
        }
        if let Some((event, dependency)) = committed_by(index, call, real_time)
            && let Some(&next) = calls.get(starts.partition_point(|&start| start < event))
        {
            timed.push(Edge { from: Vertex::Call(call), to: Vertex::Start(next), dependency });
        }
    }
    timed
}

/// The first event to show that a call had committed. A value that was read before its send began
/// is a `future-read`, and tells no time.
fn committed_by(
    index: &Index<'_>,
    id: CallId,
    real_time: RealTimeEvidence,
) -> Option<(EventId, Dependency)> {
    let call = &index.history.calls[id];
    let end = (call.outcome == Phase::Ok).then(|| (call.end(), Dependency::Time));
    let seen = index.history.sends(call).filter_map(|sent| {
        let access = &index.accesses[sent.item];
        let counts = |&read: &EventId| {
            real_time == RealTimeEvidence::EndsAndPolls && read > call.invoke && !access.resent
        };
        access.read.filter(counts).map(|read| (read, Dependency::Seen(sent.item, read)))
    });
    end.into_iter().chain(seen).min_by_key(|&(event, _)| event)
}
