//! Ends a node within another fault's round, in one of the ways that the run allows.

use rand::seq::IndexedRandom;

use super::FaultKind;
use super::aim::Role;
use super::kill::KILL;
use super::power_off::{NAMES, POWER_OFF, REORDERED};
use super::stop::STOP;
use crate::schedule::Round;

/// Adds a kill, a stop or a power loss of `victim`. Returns false if the run may inject none of them.
pub(super) fn end_somehow(round: &mut Round<'_>, victim: Role) -> bool {
    let mut kinds: Vec<FaultKind> = vec![&KILL, &STOP, &POWER_OFF, &NAMES, &REORDERED];
    kinds.retain(|&kind| round.allows(kind));
    let fault = kinds.choose(round.random).and_then(|kind| (kind.parse)(&victim.to_string()).ok());
    fault.map(|fault| round.inject(fault)).is_some()
}
