//! This module builds two lanes of the timeline. One shows which nodes are assigned the partition,
//! and the other shows which controller is active.

use floodmark_history::{Key, Observation};

use super::track::{Lane, Span, Stretch, Track, stretches};
use crate::run::trace::Trace;

/// Returns the two lanes, but leaves out one that has nothing to show, such as the lane of a
/// cluster's only controller.
pub(super) fn lanes(trace: &Trace, key: Option<&Key>) -> impl Iterator<Item = Lane> {
    let lanes = [("replicas", replicas(trace, key)), ("controller", controllers(trace))];
    let axis = trace.axis;
    lanes.into_iter().filter(|(_, spans)| !spans.is_empty()).map(move |(name, spans)| Lane {
        name: name.to_owned(),
        tracks: vec![Track::of_spans(&spans, axis)],
    })
}

fn replicas(trace: &Trace, key: Option<&Key>) -> Vec<Span> {
    let changes: Vec<_> = trace.assignments(key).map(|(time, all)| (time, Some(all))).collect();
    let usual = trace.assignments(key).map(|(_, all)| all.len()).min();
    let span = |Stretch { from, to, state: all }: Stretch<&[String]>| {
        let (class, verb) = match Some(all.len()) > usual {
            true => ("moving", "a replica moves among"),
            false => ("holding", "replicas on"),
        };
        Span::new(from, to, class, format!("{verb} {}", all.join(", "))).labelled(all.join(" "), "")
    };
    stretches(changes, trace.axis.end).map(span).collect()
}

fn controllers(trace: &Trace) -> Vec<Span> {
    let changes = trace.observations.iter().filter_map(|seen| match seen.observation {
        Observation::ActiveController { controller } => Some((seen.time, Some(controller))),
        _ => None,
    });
    let span = |Stretch { from, to, state: node }: Stretch<&String>| {
        Span::new(from, to, "holding", format!("{node} is the active controller"))
            .labelled(node.clone(), "active")
    };
    let spans: Vec<_> = stretches(changes.collect(), trace.axis.end).map(span).collect();
    let is_only_one = spans.len() == 1 && trace.start.is_some_and(|it| it.controllers.len() == 1);
    if is_only_one { Vec::new() } else { spans }
}
