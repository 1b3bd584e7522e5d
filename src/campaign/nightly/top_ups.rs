//! Runs that are added for the kinds of fault that a test has not proved, so that chance alone does
//! not make a night red.

use std::collections::{BTreeMap, BTreeSet};

use super::cases::Turn;
use super::file::Campaign;
use super::night::Night;
use super::runner::PendingCase;
use crate::campaign::proofs::TOP_UPS;
use crate::run::Plan;

/// The extra runs that a night has given to unproved kinds of fault. A test gets no more once
/// [`TOP_UPS`] in a row have proved no further kind.
pub(super) struct TopUps<'a> {
    campaign: &'a Campaign,
    /// How many top-ups have been made, by their test and by how many kinds it lacked.
    made: BTreeMap<(&'a str, usize), usize>,
    /// The tests that have a top-up under way.
    running: BTreeSet<&'a str>,
    number: usize,
}

impl<'a> TopUps<'a> {
    pub(super) fn new(campaign: &'a Campaign, night: &Night) -> Self {
        let after = night.cases.iter().map(|case| case.number.saturating_add(1));
        let number = after.fold(campaign.spare_number(), usize::max);
        TopUps { campaign, made: BTreeMap::new(), running: BTreeSet::new(), number }
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    pub(super) fn ended(&mut self, job: &PendingCase) {
        if !job.top_up.is_empty() {
            self.running.remove(self.campaign.cells[job.turn.cell].test.as_str());
        }
    }

    /// A run that some test needs, and that `fits` in the time that is left.
    pub(super) fn next(
        &mut self,
        night: &Night,
        fits: impl Fn(&Plan) -> bool,
    ) -> Option<PendingCase> {
        let (job, key) = night.proofs.iter().find_map(|(test, proofs)| {
            let missing = proofs.missing();
            // With no proof at all, there is no narrower run to make.
            if missing.is_empty() || missing.len() == proofs.len() {
                return None;
            }
            let asks =
                |plan: &Plan| plan.faults().iter().any(|fault| missing.contains(&fault.name));
            let cells = self.campaign.cells.iter().enumerate();
            let cells: Vec<_> = cells
                .filter(|(_, it)| it.test == *test && asks(&it.plan) && fits(&it.plan))
                .collect();
            let key = (cells.first()?.1.test.as_str(), missing.len());
            let made = self.made.get(&key).copied().unwrap_or(0);
            if made >= TOP_UPS as usize || self.running.contains(key.0) {
                return None;
            }
            let (place, cell) = cells[made % cells.len()];
            let number = (self.number..=usize::MAX).find(|&number| night.shard.has(number))?;
            let job = PendingCase {
                turn: Turn { number, cell: place, round: number.try_into().ok()? },
                plan: cell.plan.with_only(&missing).unwrap_or_else(|| cell.plan.clone()),
                top_up: missing.into_iter().map(String::from).collect(),
            };
            Some((job, key))
        })?;
        *self.made.entry(key).or_default() += 1;
        self.running.insert(key.0);
        self.number = job.turn.number + 1;
        Some(job)
    }
}
