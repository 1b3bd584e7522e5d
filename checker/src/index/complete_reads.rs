//! Finds the final reads that a run of floodmark marks complete. Each went from the start of a key
//! to a probe that was sent after the faults, so it shows all that the log kept.

use floodmark_history::tables::{CallRow, EventId, Function, ItemId, KeyId, Tables};
use floodmark_history::{Observation, Phase};

/// A consumer's read of a whole partition after the faults, which the run marked complete.
pub(crate) struct CompleteRead {
    /// When the read began. It says nothing about what was acknowledged or served after this.
    pub(crate) began: EventId,
    /// The event that marks the read complete.
    pub(crate) mark: EventId,
    rewind: usize,
    key: KeyId,
}

impl CompleteRead {
    /// The last complete read of `key`. A read that stalls starts over, so it begins at the last
    /// rewind.
    pub(crate) fn of(history: &Tables, key: KeyId) -> Option<Self> {
        let marks = history.observations().filter(|(_, seen)| {
            matches!(seen, Observation::FinalRead { key: of, complete: true }
                if *of == history.keys[key])
        });
        let (mark, _) = marks.last()?;
        let calls = history.calls.rows();
        let rewind = calls.iter().rposition(|call| {
            matches!(call.function, Function::Assign { rewind: true })
                && call.outcome == Phase::Ok
                && call.end() < mark
                && history.keys_in(call.steps).any(|rewound| rewound == key)
        })?;
        Some(CompleteRead { began: calls[rewind].invoke, mark, rewind, key })
    }

    /// The items of its key that the read's polls returned.
    pub(crate) fn items(&self, history: &Tables) -> impl Iterator<Item = ItemId> {
        let calls = &history.calls.rows()[self.rewind..];
        let is_its = |call: &&CallRow| call.process == calls[0].process;
        let polled = calls.iter().filter(is_its).flat_map(|call| history.polled(call));
        polled.map(|record| record.item).filter(|&item| history.items[item].key == self.key)
    }
}
