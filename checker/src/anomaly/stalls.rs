//! `no-recovery` and `stuck-replica`. The run tells broken from slow, since that takes a live cluster.

use floodmark_history::{Observation, Stall, Stalled, shorten};

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    for (event, observation) in index.history.observations() {
        let Observation::Stall(stall) = observation else { continue };
        let node = index.history.node(event);
        let kind = match stall.what {
            Stalled::Writes | Stalled::Reads | Stalled::Node => Kind::NoRecovery,
            Stalled::Replica => Kind::StuckReplica,
        };
        findings.add(kind, 1, || Evidence {
            key: stall.key.clone(),
            nodes: Vec::from_iter(node.map(Into::into)),
            events: vec![event],
            summary: describe(stall, node.unwrap_or("A node")),
            outputs: stall.outputs.clone(),
            ..Evidence::default()
        });
    }
}

fn describe(stall: &Stall, node: &str) -> String {
    let partition = stall.key.as_ref().map(ToString::to_string).unwrap_or_default();
    let what = match stall.what {
        Stalled::Writes => format!("Partition {partition} acknowledged no send"),
        Stalled::Reads => format!("Partition {partition} took sends, but served nothing newer"),
        Stalled::Node => format!("{node} did not serve"),
        Stalled::Replica => format!("{node}'s log of partition {partition} did not grow"),
    };
    let [waited, usual] = [stall.waited_ms, stall.usual_ms].map(|ms| ms as f64 / 1000.0);
    let mut detail = stall.detail.clone();
    shorten(&mut detail, 200);
    format!(
        "{what} for {waited:.0} s ({detail}). Every fault was undone and every process ran. No \
         start or failover of this run took over {usual:.1} s."
    )
}
