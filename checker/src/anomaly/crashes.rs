//! `node-crash`: a node that exited unasked or failed as it stopped, through no fault of the machine.

use floodmark_history::{Blame, Observation, shorten};

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    for (event, observation) in index.history.observations() {
        let Observation::NodeExit { status, blame: Blame::Node, output, stopping } = observation
        else {
            continue;
        };
        findings.add(Kind::NodeCrash, 1, || {
            let node = index.history.node(event);
            let name = node.unwrap_or("A node");
            let how =
                if *stopping { "failed as it stopped" } else { "exited without being asked to" };
            let mut summary = format!("{name} {how} ({status}).");
            if let Some(line) = output.lines().rfind(|line| !line.trim().is_empty()) {
                summary += &format!(" Its last output was: {}", line.trim());
                shorten(&mut summary, 400);
            }
            let nodes = node.map(Into::into).into_iter().collect();
            Evidence { nodes, events: vec![event], summary, ..Evidence::default() }
        });
    }
}
