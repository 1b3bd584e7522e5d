//! Says when a record reaches an age by a broker's own clock, which a fault may have shifted.

use std::collections::BTreeSet;

use floodmark_history::tables::{CallRow, EventId, Id, Tables};
use floodmark_history::{Cleanup, Nemesis, UndoKind};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
/// Kafka counts whole milliseconds, both for a record's time and for the present.
const ROUNDING: u64 = 2 * MILLISECOND;

/// The clocks of a run's brokers, as far as they bear on the age of a record.
pub(super) struct Ages<'a> {
    history: &'a Tables,
    has_append_times: bool,
    /// These are in order, and do not overlap.
    shifts: Vec<ShiftedPeriod>,
}

/// A time in which some node's clock was wrong. All its fields are in nanoseconds.
struct ShiftedPeriod {
    from: u64,
    until: u64,
    furthest_ahead: u64,
    /// The furthest that any clock was behind, in this period or an earlier one.
    furthest_behind: u64,
}

impl<'a> Ages<'a> {
    pub(super) fn new(history: &'a Tables, cleanup: Cleanup) -> Self {
        let mut shifts: Vec<ShiftedPeriod> = Vec::new();
        let mut shifted = BTreeSet::new();
        for (event, action) in history.nemesis() {
            let now = history.time(event);
            match action {
                Nemesis::Fault(fault) => {
                    let Some(seconds) = fault.clock_shift_s else { continue };
                    if shifted.is_empty() {
                        shifts.push(ShiftedPeriod {
                            from: now,
                            until: u64::MAX,
                            furthest_ahead: 0,
                            furthest_behind: shifts.last().map_or(0, |it| it.furthest_behind),
                        });
                    }
                    shifted.extend(&fault.nodes);
                    shifts.last_mut().into_iter().for_each(|period| period.include(seconds));
                }
                Nemesis::Undo(undo) if undo.kind == UndoKind::Mend && !shifted.is_empty() => {
                    shifted.retain(|node| !undo.nodes.contains(node));
                    if let Some(period) = shifts.last_mut().filter(|_| shifted.is_empty()) {
                        // The event is written just before the clock is set right.
                        period.until = now.saturating_add(SECOND / 10);
                    }
                }
                Nemesis::Undo(_) | Nemesis::Proof(_) => {}
            }
        }
        Ages { history, has_append_times: cleanup.has_append_times, shifts }
    }

    /// The first event at which some broker may take a record of `send` to be `age_ms` old.
    pub(super) fn reaches(&self, send: &CallRow, age_ms: u64) -> Option<EventId> {
        let sent = self.history.time(send.invoke);
        let mut age = age_ms.saturating_mul(MILLISECOND).saturating_sub(ROUNDING);
        if self.has_append_times {
            let ended = self.history.time(send.end());
            let begun = &self.shifts[..self.shifts.partition_point(|it| it.from <= ended)];
            age = age.saturating_sub(begun.last().map_or(0, |it| it.furthest_behind));
        }
        let by_true_time = sent.saturating_add(age);
        let later = &self.shifts[self.shifts.partition_point(|it| it.until < sent)..];
        let mut in_time = later.iter().take_while(|period| period.from < by_true_time);
        let by_wrong_clock = in_time.find_map(|period| {
            let due = sent.saturating_add(age.saturating_sub(period.furthest_ahead));
            Some(due.max(period.from)).filter(|&due| due <= period.until)
        });
        let due = by_wrong_clock.unwrap_or(by_true_time);
        let events = self.history.events.rows();
        let position = events.partition_point(|event| event.time < due);
        (position < events.len()).then(|| EventId::at(position))
    }
}

impl ShiftedPeriod {
    fn include(&mut self, seconds: i64) {
        let furthest =
            if seconds < 0 { &mut self.furthest_behind } else { &mut self.furthest_ahead };
        *furthest = seconds.unsigned_abs().saturating_mul(SECOND).max(*furthest);
    }
}
