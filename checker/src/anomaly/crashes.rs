//! Finds `node-crash`: a node that exited unasked or failed as it stopped, through no fault of the
//! machine.

use floodmark_history::tables::EventId;
use floodmark_history::{Blame, Effect, Observation, Stalled, shorten};
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    let failed_starts = last_faults_of_disks(index);
    for (event, observation) in index.history.observations() {
        let Observation::NodeExit { status, blame: Blame::Node, output, stopping } = observation
        else {
            continue;
        };
        let node = index.history.node(event);
        if node.and_then(|node| failed_starts.get(node)).is_some_and(|&since| since < event) {
            continue;
        }
        findings.add(Kind::NodeCrash, 1, || {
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

/// The last power loss or failure of a disk on each node that never started again. Its exits since
/// are one `no-recovery`.
fn last_faults_of_disks<'a>(index: &Index<'a>) -> HashMap<&'a str, EventId> {
    let history = index.history;
    let mut last_faults = HashMap::default();
    for (event, action) in history.nemesis() {
        let is_of_disk = |effect| matches!(effect, Effect::PoweredOff | Effect::Failing);
        let of_disk = action.fault().filter(|fault| is_of_disk(fault.effect));
        let nodes = of_disk.into_iter().flat_map(|fault| &fault.nodes);
        last_faults.extend(nodes.map(|node| (node.as_str(), event)));
    }
    let never_started = history.observations().filter_map(|(event, observation)| {
        let Observation::Stall(stall) = observation else { return None };
        history.node(event).filter(|_| matches!(stall.what, Stalled::Start | Stalled::Restart))
    });
    never_started.filter_map(|node| Some((node, *last_faults.get(node)?))).collect()
}
