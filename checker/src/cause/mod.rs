//! Why a record was lost or forked, from the observer's and the nemesis's events alone.
//!
//! A record is known by its offset and the epoch that wrote it. [`trail`] replays what each replica
//! held at that one offset. A record is lost when leadership passes, for the last time, from a
//! replica that has it to one that does not, so [`loss`] asks why that heir lacked it. Logs fork
//! when a follower goes on past a record that its leader does not have, which [`fork`] looks for.

mod fork;
mod loss;
mod scene;
mod trail;
mod types;
mod unknown;

pub use types::{Beat, Cause, CauseKind};

use crate::index::Index;
use crate::{Anomaly, Kind};
use scene::Scenes;

/// Gives a cause to each loss and fork, and to the inconsistent offsets that follow from one.
/// Each costs one pass over the events of its key.
pub(crate) fn explain(index: &Index<'_>, anomalies: &mut [Anomaly]) {
    if anomalies.is_empty() {
        return;
    }
    let scenes = Scenes::new(index.history);
    for anomaly in anomalies.iter_mut() {
        let Some(key) = &anomaly.key else { continue };
        let scene = scenes.of(key);
        let cause = match anomaly.kind {
            Kind::LostWrite | Kind::LostRead => loss::explain(index, &scene, anomaly),
            Kind::ReplicaDivergence => fork::explain(index, &scene, anomaly),
            _ => continue,
        };
        anomaly.cause = Some(cause.unwrap_or_else(|| unknown::explain(index, &scene, anomaly)));
    }
    for position in 0..anomalies.len() {
        let effect = &anomalies[position];
        if effect.kind == Kind::InconsistentOffsets {
            let mut sources = anomalies.iter().filter(|source| covers(source, effect));
            anomalies[position].cause = sources.find_map(|source| source.cause.clone());
        }
    }
}

fn covers(source: &Anomaly, effect: &Anomaly) -> bool {
    let last = source.range.map(|range| range.last).or(source.offset);
    source.key == effect.key
        && source.offset.is_some()
        && (source.offset..=last).contains(&effect.offset)
}
