//! Sends a follower's fetch requests, and holds and answers them on the leader. One request carries
//! all the partitions that a replica follows on one leader.

use super::interface::{Effect, Reply, UnreadPart};
use super::{Partition, Replica, Role};
use crate::config::Time;
use crate::ids::{NodeId, RequestId};
use crate::protocol::{Fetch, FetchPart, FetchPurpose, Fetched};
use crate::record::Record;

/// The fetch requests that are under way between this replica and one other, in each direction.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct PeerFetches {
    /// This replica's latest fetch, with its parts in partition order. The reply to any earlier
    /// fetch is ignored.
    pub(super) sent: Option<(RequestId, Vec<FetchPart>)>,
    /// The other replica's fetch, which is held until there is something to answer.
    held: Option<HeldFetch>,
}

/// A follower's fetch request that the leader holds until it has new records or the wait ends.
#[derive(Clone, PartialEq, Eq, Hash)]
struct HeldFetch {
    request_id: RequestId,
    fetch: Fetch,
    until: Time,
}

impl Replica {
    /// Sends each leader a fetch for the partitions whose purpose `is_wanted`, unless a request in
    /// flight already asks the same.
    pub(super) fn send_fetches(&mut self, is_wanted: impl Fn(FetchPurpose) -> bool) {
        let Some(from) = self.identity() else { return };
        for leader in self.cx.config.nodes().iter() {
            let request = |partition: &Partition| match &partition.role {
                Role::Follower(follower)
                    if follower.leader == leader && is_wanted(follower.purpose) =>
                {
                    follower.backoff.is_over(&self.cx).then(|| follower.request(&partition.log))
                }
                _ => None,
            };
            let parts: Vec<_> = self.partitions.iter().filter_map(request).collect();
            let link = &mut self.links[leader.index()];
            let sent = link.sent.as_ref().map_or(&[][..], |(_, sent)| sent);
            let is_sent = |part: &FetchPart| {
                sent.binary_search_by_key(&part.partition, |sent| sent.partition)
                    .is_ok_and(|at| sent[at] == *part)
            };
            if !parts.iter().all(is_sent) {
                let request_id = self.cx.call(|request_id| {
                    Effect::Fetch(request_id, leader, Fetch { from, parts: parts.clone() })
                });
                link.sent = Some((request_id, parts));
            }
        }
    }

    pub(super) fn on_fetched(
        &mut self,
        request_id: RequestId,
        replies: Option<Vec<Fetched<Vec<Record>>>>,
    ) {
        let Some((_, parts)) = self
            .links
            .iter_mut()
            .find_map(|link| link.sent.take_if(|(sent, _)| *sent == request_id))
        else {
            return;
        };
        let mut replies = replies.unwrap_or_default().into_iter();
        for asked in parts {
            // A call that failed is treated like one that the leader refused.
            let reply = replies.next().unwrap_or(Fetched::Fenced);
            let Some(reply) = self.as_cued(reply) else { continue };
            if let Partition { log, role: Role::Follower(follower) } =
                &mut self.partitions[asked.partition.index()]
                && !follower.receive(&mut self.cx, log, asked, reply)
            {
                let leader = follower.leader;
                self.fail_cue(|config| {
                    format!(
                        "{} does not answer as the leader of epoch {}",
                        config.name(leader),
                        asked.epoch
                    )
                });
            }
        }
    }

    pub(super) fn on_fetch(&mut self, request_id: RequestId, fetch: Fetch) {
        let follower = fetch.from.node;
        if !self.cx.config.nodes().contains(follower) {
            return self.cx.reply(request_id, Reply::Fetched(Vec::new()));
        }
        for part in &fetch.parts {
            if let Some(Partition { log, role: Role::Leader(leader) }) =
                self.partitions.get_mut(part.partition.index())
                && let Some(metadata) = &self.metadata
            {
                leader.count(&mut self.cx, log, metadata, fetch.from, part);
            }
        }
        self.release_fetch(follower);
        let until = self.cx.now + self.cx.config.fetch_wait();
        self.links[follower.index()].held = Some(HeldFetch { request_id, fetch, until });
    }

    /// Answers each held fetch that has waited long enough or has something to report. A rise of
    /// the HW alone releases no fetch, so a follower's HW trails by a round trip.
    pub(super) fn release_due_fetches(&mut self) {
        for follower in self.cx.config.nodes().iter() {
            let Some(held) = &self.links[follower.index()].held else { continue };
            let is_worth_sending = |(_, reply): UnreadPart| match reply {
                Fetched::Records { records, .. } => !records.is_empty(),
                _ => true,
            };
            if held.until <= self.cx.now || self.answers(&held.fetch).any(is_worth_sending) {
                self.release_fetch(follower);
            }
        }
    }

    fn release_fetch(&mut self, follower: NodeId) {
        if let Some(held) = self.links[follower.index()].held.take() {
            let answers = self.answers(&held.fetch).collect();
            self.cx.reply(held.request_id, Reply::Fetched(answers));
        }
    }

    fn answers(&self, fetch: &Fetch) -> impl Iterator<Item = UnreadPart> {
        fetch.parts.iter().map(|part| match self.partitions.get(part.partition.index()) {
            Some(Partition { log, role: Role::Leader(leader) }) => {
                (part.partition, leader.answer(&self.cx, log, fetch.from, part))
            }
            _ => (part.partition, Fetched::Fenced),
        })
    }
}
