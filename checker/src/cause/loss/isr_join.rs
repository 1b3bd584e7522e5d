//! Explains a loss as `premature-isr-join`: the next leader was let into the ISR while it lacked a
//! committed record.
//!
//! A replica outside the ISR may lack anything, whether it lagged, truncated or lost its disk. So
//! where it was admitted afterwards, the admission is the cause.

use floodmark_history::Role;
use floodmark_history::tables::{EventId, Id};

use super::{LossCase, disk_loss, last_drop};
use crate::cause::partition::IsrAdmission;
use crate::cause::{Beat, Cause, CauseKind};

impl LossCase<'_> {
    pub(super) fn premature_isr_join(&self) -> Option<Cause> {
        let node = self.successor.node;
        let admission = self.partition.last_admission(node, self.election?.event)?;
        let admitter = self.periods.0.iter().rfind(|period| {
            period.node == admission.leader
                && period.epoch_as(Role::Leader).is_some()
                && period.opened < admission.event
        })?;
        let is_premature = admitter.end.record == Some(self.record)
            && self.was_committed_before(admission)
            && !self.may_have_lost_it_since(admission);
        if !is_premature {
            return None;
        }

        let mut story = Vec::new();
        self.partition.tell_isr_exit(&mut story, EventId::at(0)..admission.event, |it| it == node);
        self.tell_how_it_was_dropped(&mut story);
        if admitter.start.record == Some(self.record) && admitter.start.hw <= self.offset {
            let text = format!(
                "{} took office with it, but with HW {}, which did not cover it",
                admitter.node, admitter.start.hw
            );
            story.push(self.partition.observed(admitter.opened, text));
        }
        let text = format!("{node} was admitted to {}'s ISR without it", admission.leader);
        story.push(self.partition.observed(admission.event, text).decisive_if(true));
        let summary = format!(
            "{node} was admitted to the ISR without the committed record, and was then elected."
        );
        Some(Cause::new(CauseKind::PrematureIsrJoin, summary, story))
    }

    /// Whether the record was committed before the admission, since a replica may rightly join
    /// without one that is not. If the successor was in the ISR when the leader answered, only the
    /// leader's HW shows that the answer was right.
    fn was_committed_before(&self, admission: IsrAdmission<'_>) -> bool {
        let was_outside =
            self.partition.is_in_isr(self.successor.node, self.answer.event) == Some(false);
        self.answer.event < admission.event
            && (self.was_seen_to_commit() || (self.answer.means_committed && was_outside))
    }

    /// Whether the successor may have lost the record after its admission. A replica that loses its
    /// disk may have held more than it had reported.
    fn may_have_lost_it_since(&self, admission: IsrAdmission<'_>) -> bool {
        let dropped = last_drop(self.periods, self.successor, self.record).map(|(event, _)| event);
        let since = admission.event..self.successor.opened;
        let disk_fault =
            self.partition.fault_on(self.successor.node, since, |it| disk_loss(it).is_some());
        dropped > Some(admission.event) || disk_fault.is_some()
    }

    /// Tells how the successor dropped the record, unless it was never seen to have it.
    fn tell_how_it_was_dropped(&self, story: &mut Vec<Beat>) {
        let Some((event, period)) = last_drop(self.periods, self.successor, self.record) else {
            return;
        };
        let text = match self.partition.truncation(event) {
            Some((_, text)) => text,
            None => {
                self.partition.tell_fault(story, self.crash(period));
                format!("{} restarted without it, with LEO {}", period.node, period.end.leo)
            }
        };
        story.push(self.partition.observed(event, text));
    }
}
