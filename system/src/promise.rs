//! A system's promise says what may go wrong under its settings and the faults that it met. It
//! promises that nothing else will, under any kind of fault that it does not mention.

use std::collections::BTreeSet;

use floodmark_checker::Kind::{self, *};
use floodmark_history::Effect;

/// The anomalies that follow when records that were acknowledged and never served are gone, and
/// their offsets are used again.
const UNREPLICATED: &[Kind] = &[
    LostWrite,
    InconsistentOffsets,
    Unseen,
    IntPollSkip,
    PollSkip,
    IntNonmonotonicSend,
    NonmonotonicSend,
    StaleAppend,
];
/// The anomalies that follow when any record may be gone. A record that is sent again may show
/// twice, a lost tombstone brings its key back, and a consumer that has read past the loss may refuse
/// to go on.
pub const LOSS: &[Kind] = &[
    LostWrite,
    LostRead,
    Resurrected,
    InconsistentOffsets,
    Unseen,
    TornTransaction,
    Duplicate,
    IntPollSkip,
    PollSkip,
    IntNonmonotonicPoll,
    NonmonotonicPoll,
    IntNonmonotonicSend,
    NonmonotonicSend,
    StaleAppend,
    StuckClient,
];
const FORK: &[Kind] = &[ReplicaDivergence];
/// The anomalies of a cluster, or of one replica, that does not get going again.
pub const OUTAGE: &[Kind] = &[NoRecovery, StuckReplica];

/// How much harm a promise allows. Each level allows all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// Only records that no consumer has seen are lost.
    UnreplicatedLoss,
    Loss,
    Fork,
    /// A node that has lost what others rely on may never serve again.
    Outage,
}

/// The faults, elections and losses of disks that a cluster was put through.
#[derive(Clone, Default)]
pub struct Exposure {
    /// Each kind of fault that was injected, by its name.
    pub faults: Vec<(String, Effect)>,
    /// Whether anything moved a leader, which a busy machine can do with no fault at all.
    pub had_election: bool,
    pub wiped_controller: bool,
    pub wipes: DiskLosses,
    pub wipes_and_power_losses: DiskLosses,
}

/// The ways in which replicas lost data during a run, as far as they decide whether replication had
/// to cover it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskLosses {
    pub any: bool,
    /// A replica lost data before another that had lost some was back in the ISR.
    pub overlapped: bool,
    /// A replica lost data while the ISR was not full, or was then its last member.
    pub left_too_few: bool,
    /// A replica that had lost data was elected, since there was no other.
    pub was_last_resort: bool,
    /// A replica that had lost data was the last member of the ISR.
    pub was_last_in_sync: bool,
}

impl Exposure {
    /// The worst that these kinds of fault can do, for a promise that is made before a run.
    pub fn worst(faults: Vec<(String, Effect)>) -> Exposure {
        let mut exposure = Exposure { faults, ..Exposure::default() };
        let worst = |any| DiskLosses {
            any,
            overlapped: any,
            left_too_few: any,
            was_last_resort: any,
            was_last_in_sync: any,
        };
        exposure.wipes = worst(exposure.has(Effect::Wiped));
        // Random damage hits one replica at a time, and only while the ISR is full.
        exposure.wipes.any |= exposure.faults.iter().any(|(_, effect)| effect.is_damage());
        exposure.wipes_and_power_losses =
            if exposure.has(Effect::PoweredOff) { worst(true) } else { exposure.wipes };
        exposure
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.faults.iter().any(|(_, known)| *known == effect)
    }

    pub fn has_shifted_a_clock(&self) -> bool {
        self.faults.iter().any(|(kind, _)| kind == "clock")
    }

    pub fn is_disturbed(&self) -> bool {
        self.had_election || !self.faults.is_empty()
    }

    /// The losses of data that matter. With `fsync`, a power loss takes nothing that was
    /// acknowledged.
    pub fn disk_losses(&self, fsync: bool) -> DiskLosses {
        if fsync { self.wipes } else { self.wipes_and_power_losses }
    }
}

impl DiskLosses {
    /// Why these losses may cost records in a log that replicates by an ISR, with or without
    /// eligible leader replicas.
    pub fn beyond_isr(self, min_isr: usize, elr: bool) -> Option<&'static str> {
        let reasons = [
            (
                self.any && min_isr < 2,
                "a replica lost data, and with min-isr=1 it may have had the only copy",
            ),
            (self.overlapped, "a replica lost data before another that had was in sync again"),
            (
                self.left_too_few && !elr,
                "without ELR, a replica that loses data is made up for only by a full ISR",
            ),
            (
                self.was_last_resort,
                "a replica that had lost data was the last that could be elected",
            ),
        ];
        reasons.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
    }
}

/// The anomalies that a system's settings allow under some faults, with the reasons. Any other
/// anomaly breaks the promise.
#[derive(Default)]
pub struct Promise {
    harm: Option<Harm>,
    reasons: Vec<String>,
    /// The kinds that are allowed whatever the harm, each with its sentence.
    besides: Vec<(&'static [Kind], &'static str)>,
}

impl Promise {
    /// Allows `harm`, if there is a reason to.
    pub fn allowing(mut self, harm: Harm, reason: Option<impl Into<String>>) -> Promise {
        if let Some(reason) = reason {
            self.harm = self.harm.max(Some(harm));
            self.reasons.push(reason.into());
        }
        self
    }

    /// Allows a replica whose files were damaged to stay behind, for a system that does not promise
    /// to repair it.
    pub fn leaving_damaged_replicas(self, exposure: &Exposure) -> Promise {
        let is_damaged = exposure.has(Effect::Corrupted) || exposure.has(Effect::Chopped);
        let why =
            "A replica whose files were damaged may stay behind until an operator empties it.";
        self.besides(&[StuckReplica], is_damaged.then_some(why))
    }

    pub fn besides(mut self, kinds: &'static [Kind], why: Option<&'static str>) -> Promise {
        self.besides.extend(why.map(|why| (kinds, why)));
        self
    }

    /// The worst that may happen to the records, or `None` if they are promised to be safe.
    pub fn harm(&self) -> Option<Harm> {
        self.harm
    }

    pub fn allows(&self) -> BTreeSet<Kind> {
        let sets = [
            (Harm::UnreplicatedLoss, UNREPLICATED),
            (Harm::Loss, LOSS),
            (Harm::Fork, FORK),
            (Harm::Outage, OUTAGE),
        ];
        let allowed = sets.into_iter().filter(|(harm, _)| Some(*harm) <= self.harm);
        let besides = self.besides.iter().map(|&(kinds, _)| kinds);
        allowed.map(|(_, kinds)| kinds).chain(besides).flatten().copied().collect()
    }

    pub fn why(&self) -> String {
        let what = self.harm.map(|harm| match harm {
            Harm::UnreplicatedLoss => "lose records that no consumer has seen",
            Harm::Loss => "lose records",
            Harm::Fork => "lose records or fork",
            Harm::Outage => "lose records, fork or stay down",
        });
        let harm = what.map(|what| {
            format!("Under these faults the log may {what}: {}.", self.reasons.join("; "))
        });
        let sentences: Vec<_> =
            harm.as_deref().into_iter().chain(self.besides.iter().map(|it| it.1)).collect();
        match sentences.is_empty() {
            true => "These settings promise to survive these faults.".into(),
            false => sentences.join(" "),
        }
    }
}
