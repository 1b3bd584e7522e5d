//! What came of one step of a live scenario.

use floodmark_nemesis::Host;

use crate::cluster::names;

/// Whether the cluster took a step. A failure of floodmark or of the machine is an error instead.
#[must_use]
pub(crate) enum StepOutcome {
    /// The step was carried out. The text says on whom, and may be empty.
    Done(String),
    /// The step could not be carried out, for this reason.
    Refused(String),
}

impl StepOutcome {
    /// The step was carried out, and there is nothing to add.
    pub(crate) const DONE: StepOutcome = StepOutcome::Done(String::new());

    /// The step was carried out on these nodes.
    pub(crate) fn on(nodes: &[Host]) -> Self {
        StepOutcome::Done(names(nodes).join(", "))
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self, StepOutcome::Done(_))
    }

    /// The note that a run's `scenario.toml` has beside the step.
    pub(crate) fn note(&self) -> &str {
        let (StepOutcome::Done(note) | StepOutcome::Refused(note)) = self;
        note
    }
}
