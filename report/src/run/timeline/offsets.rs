//! This module charts each replica's log end offset (LEO) and high watermark (HW) over time, all on
//! one scale.

use floodmark_history::{Key, Observation};

use super::plot::{Chart, Plot, Polyline, SeriesStyle, ValueScale, extend_level};
use super::track::{Stretch, stretches};
use crate::run::axis::Axis;
use crate::run::trace::Trace;
use crate::{Error, text};

/// Readings are thinned within each of this many equal parts of the time axis.
const SLOTS: usize = 500;
const MOST_REPLICA_PERIODS: usize = 500;

/// A replica's log end offset and high watermark at one time.
#[derive(Clone, Copy)]
struct OffsetReading {
    time: u64,
    leo: u64,
    hw: u64,
}

pub(super) fn chart(trace: &Trace, nodes: &[&str], key: &Key) -> Result<Option<Chart>, Error> {
    let axis = trace.axis;
    let replicas: Vec<_> = nodes
        .iter()
        .map(|&node| (node, readings(trace, node, key)))
        .filter(|(_, readings)| !readings.is_empty())
        .collect();
    let all = replicas.iter().flat_map(|(_, readings)| readings);
    let Some(top) = all.map(|reading| reading.leo.max(reading.hw).max(1)).max() else {
        return Ok(None);
    };

    let top_label = if top < 1_000_000 { text::grouped(top) } else { text::compact(top as f64) };
    let scale = ValueScale(vec![(0.0, "0".to_owned()), (top as f64, top_label)]);
    let plots = replicas.iter().map(|(node, readings)| {
        let mut paths = Vec::new();
        for Stretch { from, to, .. } in replica_periods(trace, node, key) {
            let within: Vec<_> =
                readings.iter().filter(|it| (from..=to).contains(&it.time)).copied().collect();
            if !within.is_empty() {
                paths.push((SeriesStyle::Area, steps(&within, |reading| reading.hw, axis, to)));
                paths.push((SeriesStyle::Main, steps(&within, |reading| reading.leo, axis, to)));
            }
        }
        Plot::draw(node, &scale, &paths)
    });
    Ok(Some(Chart {
        title: "Replica offsets",
        unit: format!("partition {}", text::clipped(&key.to_string(), 40)),
        legend: vec![
            (SeriesStyle::Main, "log end (LEO)"),
            (SeriesStyle::Area, "high watermark (HW)"),
        ],
        short: true,
        plots: plots.collect::<Result<_, _>>()?,
    }))
}

/// Returns the periods in which `node` held a replica. Nothing is drawn between them, since a log
/// that a reassignment deleted would otherwise look truncated.
fn replica_periods(trace: &Trace, node: &str, key: &Key) -> impl Iterator<Item = Stretch<()>> {
    let held = |(time, all): (_, &[String])| (time, all.iter().any(|it| it == node).then_some(()));
    let changes =
        [(trace.axis.start, Some(()))].into_iter().chain(trace.assignments(Some(key)).map(held));
    stretches(changes.collect(), trace.axis.end).take(MOST_REPLICA_PERIODS)
}

fn readings(trace: &Trace, node: &str, key: &Key) -> Vec<OffsetReading> {
    let mut readings = Vec::new();
    for seen in trace.reports(node, Some(key)) {
        let mut read = |leo, hw| readings.push(OffsetReading { time: seen.time, leo, hw });
        match *seen.observation {
            Observation::Sample { leo, hw, .. }
            | Observation::Role { leo, hw, .. }
            | Observation::Recover { leo, hw, .. } => read(leo, hw),
            Observation::Truncate { from, to, hw, .. } => {
                read(from, hw);
                read(to, hw.min(to));
            }
            // An earlier piece of a long log does not show where the log ends.
            Observation::ReplicaLog(ref log) if log.complete => {
                read(log.end().max(log.high_watermark), log.high_watermark);
            }
            _ => {}
        }
    }
    readings
}

/// Builds a stepped line, in which each value holds until the next. Of a slot's readings only the
/// highest, the lowest and the last are drawn, which keeps a truncation in sight however brief it
/// was.
fn steps(
    readings: &[OffsetReading],
    value: impl Fn(&OffsetReading) -> u64,
    axis: Axis,
    end: u64,
) -> Polyline {
    let mut kept = Vec::new();
    for slot in readings.chunk_by(|a, b| axis.slot(a.time, SLOTS) == axis.slot(b.time, SLOTS)) {
        let indices = || 0..slot.len();
        let highest = indices().max_by_key(|&index| value(&slot[index]));
        let lowest = indices().min_by_key(|&index| value(&slot[index]));
        let mut picks: Vec<_> =
            [highest, lowest, indices().next_back()].into_iter().flatten().collect();
        picks.sort_unstable();
        picks.dedup();
        kept.extend(picks.into_iter().map(|index| slot[index]));
    }
    let mut path = Polyline::new();
    for (index, reading) in kept.iter().enumerate() {
        let until = axis.share(kept.get(index + 1).map_or(end, |next| next.time));
        extend_level(&mut path, axis.share(reading.time), until, value(reading) as f64);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_dip_survives_thinning() {
        let readings: Vec<_> = (0..100_000)
            .map(|time| OffsetReading {
                time,
                leo: if time == 50_050 { 7 } else { 1_000 + time },
                hw: 0,
            })
            .collect();

        let path = steps(&readings, |reading| reading.leo, Axis::spanning(0, 100_000), 100_000);

        assert!(path.len() <= 6 * SLOTS);
        assert!(path.iter().any(|point| point.1 == 7.0));
    }
}
