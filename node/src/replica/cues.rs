//! Carries out cues. In lockstep a replica does nothing by itself, and a cue tells it to do once
//! what a live replica does all the time, such as fetch or send a heartbeat.

use super::interface::Cue;
use super::{Partition, Replica, Role};
use crate::config::Config;
use crate::protocol::{FetchPurpose, Fetched};
use crate::record::Record;

/// The latest lockstep command that a replica was given, and the reason if it has failed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CueState {
    cue: Cue,
    failure: Option<String>,
}

impl Replica {
    /// Returns how the latest cue went, or `None` until all the calls that it led to have ended.
    pub(crate) fn cue_outcome(&self) -> Option<Result<(), String>> {
        let is_busy =
            self.session.is_calling() || self.links.iter().any(|link| link.sent.is_some());
        let latest_cue = self.latest_cue.as_ref().filter(|_| !is_busy)?;
        Some(latest_cue.failure.clone().map_or(Ok(()), Err))
    }

    pub(super) fn on_cue(&mut self, cue: Cue) {
        self.latest_cue = Some(CueState { cue, failure: None });
        match cue {
            Cue::Register | Cue::Hear => self.send_heartbeat(),
            Cue::Reconcile => {}
            Cue::Fetch | Cue::FetchOne | Cue::FetchAndDropReply => {
                self.send_fetches(|purpose| purpose == FetchPurpose::Records);
                if self.cue_outcome().is_some() {
                    let me = self.cx.me;
                    self.fail_cue(|config| {
                        format!("{} has no leader that it has reconciled with", config.name(me))
                    });
                }
            }
            Cue::Admit(node) => {
                for Partition { log, role } in &mut self.partitions {
                    if let Role::Leader(leader) = role
                        && let Some(metadata) = &self.metadata
                    {
                        leader.advance_hw(&mut self.cx, log);
                        leader.admit(&self.cx, log, metadata, node);
                    }
                }
                self.send_proposals();
            }
        }
    }

    /// Sends the next request of a reconciliation, the one cue that can take several round trips.
    pub(super) fn continue_cue(&mut self) {
        if matches!(self.latest_cue, Some(CueState { cue: Cue::Reconcile, failure: None })) {
            self.send_fetches(|purpose| purpose != FetchPurpose::Records);
        }
    }

    /// Drops or shortens the reply to a fetch, if the latest cue asks for that.
    pub(super) fn as_cued(&self, mut reply: Fetched<Vec<Record>>) -> Option<Fetched<Vec<Record>>> {
        match (self.latest_cue.as_ref().map(|latest| latest.cue), &mut reply) {
            (_, Fetched::Fenced) => {}
            (Some(Cue::FetchAndDropReply), _) => return None,
            (Some(Cue::FetchOne), Fetched::Records { records, .. }) => records.truncate(1),
            _ => {}
        }
        Some(reply)
    }

    pub(super) fn fail_cue(&mut self, reason: impl FnOnce(&Config) -> String) {
        if let Some(latest_cue) = &mut self.latest_cue {
            latest_cue.failure = Some(reason(&self.cx.config));
        }
    }
}
