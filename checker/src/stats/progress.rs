//! How far consumers were behind producers.

use crate::History;
use crate::event::Phase;
use crate::history::table::{ItemId, Table};
use crate::history::view::View;

/// The state of the consumers at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub time: u64,
    /// Records that were acknowledged, and that no `ok` poll had yet returned.
    pub unread: u64,
    /// The age of the oldest of them, in nanoseconds.
    pub lag: u64,
}

/// When a record was first acknowledged, and when an `ok` poll first returned it.
#[derive(Clone, Copy, Default)]
pub(super) struct Delivery {
    pub(super) acknowledged: Option<u64>,
    pub(super) read: Option<u64>,
}

pub(super) fn deliveries(history: &History) -> Table<ItemId, Delivery> {
    let mut deliveries: Table<ItemId, Delivery> = history.items.parallel();
    for call in history.calls.rows().iter().filter(|call| call.outcome == Phase::Ok) {
        let time = history.time(call.end());
        let earliest = |slot: &mut Option<u64>| *slot = Some(slot.map_or(time, |t| t.min(time)));
        history.sends(call).for_each(|sent| earliest(&mut deliveries[sent.item].acknowledged));
        history.polled(call).for_each(|polled| earliest(&mut deliveries[polled.item].read));
    }
    deliveries
}

pub(crate) fn series(history: &History, points: usize) -> Vec<Progress> {
    let mut waits: Vec<(u64, u64)> = (deliveries(history).rows().iter())
        .filter_map(|record| Some((record.acknowledged?, record.read.unwrap_or(u64::MAX))))
        .filter(|(acknowledged, read)| acknowledged < read)
        .collect();
    waits.sort_unstable();
    let mut reads: Vec<u64> = waits.iter().map(|&(_, read)| read).collect();
    reads.sort_unstable();

    let (start, end) = View::new(history).time_span();
    let mut oldest = 0;
    (1..=points as u128)
        .map(|point| {
            let time = start + (u128::from(end - start) * point / points as u128) as u64;
            let begun = waits.partition_point(|&(acknowledged, _)| acknowledged <= time);
            let ended = reads.partition_point(|&read| read <= time);
            while oldest < begun && waits[oldest].1 <= time {
                oldest += 1;
            }
            let lag = if oldest < begun { time - waits[oldest].0 } else { 0 };
            Progress { time, unread: (begun - ended) as u64, lag }
        })
        .collect()
}
