//! Kafka's settings under floodmark's short names, and what they promise.

use std::time::Duration;

use floodmark_words::setting::{boolean, duration, number, spell_duration, variant};

use super::install::Release;
use crate::system::promise::Harm;
use crate::system::{Exposure, MAX_NODES, Promise};

const MAX_PARTITIONS: u32 = 256;
/// With less, a broker cannot start without losing its session.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
pub(super) enum Acks {
    #[strum(to_string = "all")]
    All,
    #[strum(to_string = "1")]
    One,
    #[strum(to_string = "0")]
    Zero,
}

pub(super) struct Settings {
    pub(super) acks: Acks,
    pub(super) min_isr: usize,
    pub(super) unclean_election: bool,
    pub(super) elr: bool,
    pub(super) fsync: bool,
    pub(super) idempotence: bool,
    pub(super) partitions: u32,
    pub(super) session_timeout: Duration,
    pub(super) lag_limit: Duration,
    pub(super) fetch_wait: Duration,
    pub(super) checkpoint_interval: Duration,
}

/// The times are as short as stays stable while several JVMs start on a small machine.
impl Default for Settings {
    fn default() -> Self {
        Settings {
            acks: Acks::All,
            min_isr: 2,
            unclean_election: false,
            elr: false,
            fsync: false,
            idempotence: false,
            partitions: 1,
            session_timeout: Duration::from_secs(3),
            lag_limit: Duration::from_secs(4),
            fetch_wait: Duration::from_millis(250),
            checkpoint_interval: Duration::from_millis(250),
        }
    }
}

impl Settings {
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "acks" => self.acks = variant(key, value)?,
            "min-isr" => self.min_isr = number(key, value, 1..=MAX_NODES as u32)? as usize,
            "unclean-election" => self.unclean_election = boolean(key, value)?,
            "elr" => self.elr = boolean(key, value)?,
            "fsync" => self.fsync = boolean(key, value)?,
            "idempotence" => self.idempotence = boolean(key, value)?,
            "partitions" => self.partitions = number(key, value, 1..=MAX_PARTITIONS)?,
            "session-timeout" => self.session_timeout = duration(key, value, 20)?,
            "lag-limit" => self.lag_limit = duration(key, value, 20)?,
            "fetch-wait" => self.fetch_wait = duration(key, value, 1)?,
            "checkpoint-interval" => self.checkpoint_interval = duration(key, value, 1)?,
            _ => return Err(format!("there is no setting `{key}`")),
        }
        Ok(())
    }

    /// Every setting, spelt so that [`Settings::set`] takes it back.
    pub(super) fn entries(&self) -> [(&'static str, String); 11] {
        [
            ("acks", self.acks.to_string()),
            ("min-isr", self.min_isr.to_string()),
            ("unclean-election", self.unclean_election.to_string()),
            ("elr", self.elr.to_string()),
            ("fsync", self.fsync.to_string()),
            ("idempotence", self.idempotence.to_string()),
            ("partitions", self.partitions.to_string()),
            ("session-timeout", spell_duration(self.session_timeout)),
            ("lag-limit", spell_duration(self.lag_limit)),
            ("fetch-wait", spell_duration(self.fetch_wait)),
            ("checkpoint-interval", spell_duration(self.checkpoint_interval)),
        ]
    }

    /// Refuses what `release` cannot honour.
    pub(super) fn check(&self, release: &Release) -> Result<(), String> {
        let needs =
            |what, since| Err(format!("{what} needs Kafka {since} or later, not {release}"));
        if self.elr && !release.is_at_least(4, 0) {
            needs("elr", "4.0")
        } else if self.idempotence && !release.is_at_least(0, 11) {
            needs("idempotence", "0.11")
        } else if self.idempotence && self.acks != Acks::All {
            Err("Kafka's idempotence needs acks=all".into())
        } else if self.session_timeout < SHORTEST_SESSION {
            Err("Kafka needs a session-timeout of at least 1s".into())
        } else if self.fetch_wait > self.lag_limit {
            Err("Kafka needs a fetch-wait no longer than the lag-limit".into())
        } else {
            Ok(())
        }
    }

    /// By Kafka's documents, for a topic of so many `replicas`, which truncate by `strategy`.
    pub(super) fn promise(&self, strategy: &str, replicas: usize, exposure: &Exposure) -> Promise {
        if !exposure.is_disturbed() {
            return Promise::default();
        }
        let is_old = ["own-hw", "kip101"].contains(&strategy);
        let disks =
            exposure.disk_losses(self.fsync).beyond_isr(self.min_isr.min(replicas), self.elr);
        Promise::default()
            .allowing(
                Harm::UnreplicatedLoss,
                (self.acks != Acks::All)
                    .then_some("only acks=all waits for a record to be replicated"),
            )
            .allowing(
                Harm::Loss,
                self.unclean_election
                    .then_some("an unclean election can choose a replica that lacks records"),
            )
            .allowing(Harm::Loss, disks)
            .allowing(
                Harm::Fork,
                is_old.then(|| {
                    format!(
                        "before KIP-279, Kafka truncates by {strategy}, which is known to be unsafe"
                    )
                }),
            )
            .allowing(
                Harm::Outage,
                exposure.wiped_controller.then_some("the one copy of the metadata was wiped"),
            )
    }
}
