//! Counts the risky situations that a simulation reached, since a run that met none proves nothing.

use strum::VariantArray;

/// A situation, such as a truncation or a lost message, that the simulation's seeds must reach at
/// least once between them.
#[derive(Clone, Copy, Debug, VariantArray)]
pub(super) enum CoveragePoint {
    Step,
    Acknowledgement,
    Read,
    Refusal,
    RetryAnswered,
    BatchRetryAnswered,
    PartOfBatchFound,
    Truncation,
    FencedFetch,
    Election,
    ElectionFromElr,
    ElectionOfLastMember,
    Transfer,
    LostMessage,
    LateMessage,
    RepeatedMessage,
    KillAmidEffects,
    ControllerKill,
    CleanStart,
    TornTail,
    UnsyncedCommitLost,
}

/// How many times simulated runs have reached each [`CoveragePoint`].
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Coverage([u64; CoveragePoint::VARIANTS.len()]);

impl Coverage {
    pub(super) fn note(&mut self, point: CoveragePoint) {
        self.0[point as usize] += 1;
    }

    pub(super) fn add(&mut self, other: &Coverage) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (CoveragePoint, u64)> {
        CoveragePoint::VARIANTS.iter().copied().zip(self.0)
    }
}
