//! What a comparison rests on: the faults that were proved, and what went untested.

use std::collections::BTreeSet;
use std::iter::once;

use super::Comparison;
use super::case::Case;
use crate::campaign::Proofs;
use crate::campaign::proofs::gather_warnings;

impl Comparison {
    /// A table with a line for each kind of fault, which says how many were proved of those tried
    /// under each variant. It is empty if no fault was asked for.
    pub(super) fn proofs_table(&self) -> Vec<Vec<String>> {
        let of_column = |column: usize| -> Proofs {
            let cases = self.rows.iter().flat_map(|row| &row.cells[column].cases);
            cases.filter_map(Case::outcome).collect()
        };
        let columns: Vec<Proofs> = (0..self.variants.len()).map(of_column).collect();
        let kinds: BTreeSet<&String> = columns.iter().flat_map(|proofs| proofs.keys()).collect();
        let line = |&kind: &&String| {
            let counts = columns.iter().map(|proofs| proofs.get(kind).copied().unwrap_or_default());
            let counts = counts.map(|it| format!("{} of {}", it.proved, it.tried));
            once(kind.clone()).chain(counts).collect()
        };
        let headings = (!kinds.is_empty()).then(|| self.headings("faults proved"));
        headings.into_iter().chain(kinds.iter().map(line)).collect()
    }

    /// The reasons why the comparison is no pass, though the runs of these cells were as expected.
    pub(super) fn untested(&self) -> impl Iterator<Item = String> {
        self.doubts(true)
    }

    /// What a pass does not cover, such as replicas' logs that the target cannot show.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for outcome in self.cases().filter_map(|(_, _, case)| case.outcome()) {
            gather_warnings(&mut warnings, outcome);
        }
        warnings.extend(self.doubts(false));
        warnings
    }

    fn doubts(&self, are_decisive: bool) -> impl Iterator<Item = String> {
        let cells = self.cells().filter(move |(_, _, cell)| cell.is_untested() == are_decisive);
        cells.filter_map(|(row, variant, cell)| {
            Some(format!("{} with {}: {}", row.name, variant.name(), cell.doubt()?))
        })
    }
}
