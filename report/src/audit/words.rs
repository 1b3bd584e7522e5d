//! The sentences that sum up an audit. The page, the terminal and the Markdown all use them.

use floodmark_words::{count, list};

use super::{Audit, Failure, Fix, Outcome, Skipped, Weight};

impl Audit {
    pub fn with_outcome(&self, outcome: Outcome) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(move |failure| failure.finding.outcome == outcome)
    }

    /// Returns `Lost` if a row is lost and not accepted, or else `Unknown` if any row is unknown, or
    /// else `Kept`.
    pub fn outcome(&self) -> Outcome {
        let counted = self.failures.iter().filter(|failure| !failure.accepted);
        let grave =
            counted.map(|failure| failure.finding.outcome).filter(|it| *it > Outcome::Unavailable);
        grave.max().unwrap_or(Outcome::Kept)
    }

    /// The rows that were not run, each with the reason.
    pub fn untried(&self) -> Vec<Skipped> {
        let not_chosen = self
            .not_chosen
            .iter()
            .map(|name| Skipped { name: name.clone(), why: "--only left it out".into() });
        self.skipped.iter().cloned().chain(not_chosen).collect()
    }

    pub fn headline(&self) -> String {
        let all = self.failures.len();
        let lost = self.with_outcome(Outcome::Lost).count();
        let accepted = self.failures.iter().filter(|failure| failure.accepted).count();
        let unknown = self.with_outcome(Outcome::Unknown).count();
        let untried = self.untried().len();
        let failures = count(all as u64, "failure");
        let mut parts = vec![match (lost, unknown) {
            (0, 0) if all == 1 => "The one failure lost no acknowledged record".into(),
            (0, 0) => format!("None of {failures} lost an acknowledged record"),
            (0, _) if all == 1 => "The one failure proved nothing".into(),
            (0, _) => format!("{unknown} of {failures} proved nothing"),
            _ if all == 1 => "The one failure lost acknowledged records".into(),
            _ => format!("{lost} of {failures} lost acknowledged records"),
        }];
        let are = |number| if number == 1 { "is" } else { "are" };
        let were = |number| if number == 1 { "was" } else { "were" };
        parts.extend((accepted > 0).then(|| format!("{accepted} {} accepted", are(accepted))));
        parts.extend((lost > 0 && unknown > 0).then(|| format!("{unknown} proved nothing")));
        parts.extend((untried > 0).then(|| format!("{untried} more {} not tried", were(untried))));
        parts.join("; ")
    }

    /// Each different fix of the rows with this outcome, with the rows that it is for.
    pub(super) fn distinct_fixes(&self, outcome: Outcome) -> Vec<(&Fix, Vec<&Failure>)> {
        let mut all: Vec<(&Fix, Vec<&Failure>)> = Vec::new();
        for (fix, failure) in
            self.with_outcome(outcome).filter_map(|it| Some((it.fix.as_ref()?, it)))
        {
            match all.iter_mut().find(|(other, _)| other.settings == fix.settings) {
                Some((_, rows)) => rows.push(failure),
                None => all.push((fix, vec![failure])),
            }
        }
        all
    }

    /// The losses that are not accepted, and for which no fix was found.
    pub(super) fn unfixed_losses(&self) -> Vec<&Failure> {
        self.with_outcome(Outcome::Lost).filter(|it| !it.accepted && it.fix.is_none()).collect()
    }
}

impl Failure {
    pub fn outcome_in_words(&self) -> String {
        let accepted = if self.accepted { ", accepted" } else { "" };
        format!("{}{accepted}", self.finding.outcome)
    }
}

impl Fix {
    /// What came of the fix in its own row, whose outcome was `before` without it.
    pub fn result(&self, before: Outcome) -> String {
        let detail = &self.rerun.detail;
        match (before, self.rerun.outcome) {
            (Outcome::Lost, Outcome::Kept) => format!("It stopped the loss, and {detail}."),
            (Outcome::Lost, _) => format!("It stopped the loss, but {detail}."),
            _ => format!("It ended the outage: {detail}."),
        }
    }
}

impl Weight {
    /// A sentence about the rows that the change improves, other than the one called `own`.
    pub fn gain(&self, own: &str) -> Option<String> {
        let others: Vec<_> = self.improves.iter().filter(|name| *name != own).collect();
        (!others.is_empty()).then(|| format!("It also improves {}.", every(&others)))
    }

    /// A sentence about the rows that the change makes unavailable.
    pub fn price(&self) -> Option<String> {
        let rows: Vec<_> = self.makes_unavailable.iter().collect();
        (!rows.is_empty()).then(|| format!("The change makes {} unavailable.", every(&rows)))
    }
}

/// A list in words that leaves none of `names` out.
fn every(names: &[&String]) -> String {
    match names {
        [most @ .., last] if !most.is_empty() => {
            format!("{} and {last}", Vec::from_iter(most.iter().map(|it| it.as_str())).join(", "))
        }
        _ => list(names),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Finding;
    use super::*;

    #[test]
    fn the_headline_hides_no_loss_and_no_row_that_was_not_tried() {
        let row = |outcome, accepted| Failure {
            finding: Finding { outcome, ..Finding::default() },
            accepted,
            ..Failure::default()
        };
        let mut audit = Audit {
            failures: vec![row(Outcome::Lost, true), row(Outcome::Unavailable, false)],
            not_chosen: vec!["a".into(), "b".into()],
            ..Audit::default()
        };
        assert_eq!(
            audit.headline(),
            "1 of 2 failures lost acknowledged records; 1 is accepted; 2 more were not tried"
        );
        assert_eq!(audit.outcome(), Outcome::Kept);
        audit.failures.push(row(Outcome::Unknown, false));
        assert_eq!(audit.outcome(), Outcome::Unknown);
        audit.failures.push(row(Outcome::Lost, false));
        assert_eq!(audit.outcome(), Outcome::Lost);
    }
}
