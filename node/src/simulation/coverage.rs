//! Counts of the dangerous things that happened, since a run that met none of them proves nothing.

use strum::VariantArray;

#[derive(Clone, Copy, Debug, VariantArray)]
pub(super) enum Branch {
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

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Coverage([u64; Branch::VARIANTS.len()]);

impl Coverage {
    pub(super) fn note(&mut self, branch: Branch) {
        self.0[branch as usize] += 1;
    }

    pub(super) fn add(&mut self, other: &Coverage) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (Branch, u64)> {
        Branch::VARIANTS.iter().copied().zip(self.0)
    }
}
