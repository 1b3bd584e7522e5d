//! The settings that each seed of a random run draws for itself. None of them changes the promise.

use floodmark_system::{Exposure, WorkloadKind};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::Kafka;
use crate::config::cleanup::SEGMENT_MS;
use crate::config::expiry::{self, PRODUCER_EXPIRY_MS};
use crate::config::properties::Scope;

const SEGMENT_TIMES_MS: [u64; 4] = [500, 1000, 2000, 4000];
const PRODUCER_EXPIRIES_MS: [u64; 2] = [5000, 10_000];

impl Kafka {
    /// Draws the settings that the user has left open. A user's file leaves none open, since it
    /// describes a real cluster.
    pub(super) fn drawn_settings(
        &self,
        random: &mut ChaCha8Rng,
        faults: &Exposure,
    ) -> Vec<(String, String)> {
        let config = &self.config;
        // Every value is drawn, so that one which the user fixes does not change the others.
        let segment_ms = SEGMENT_TIMES_MS.choose(random).copied();
        let expiry_ms = PRODUCER_EXPIRIES_MS.choose(random).copied().filter(|_| random.random());

        // Kafka never reads a closed segment again by itself, so damage to one could not be proved.
        let is_damaged = faults.faults.iter().any(|(_, effect)| effect.is_damage());
        let may_roll = !config.gives(&SEGMENT_MS)
            && config.workload.kind != WorkloadKind::Compacted
            && !is_damaged;
        let may_expire = |expiry_ms: &u64| {
            self.oldest_release().is_at_least(3, 4)
                && config.property(Scope::Broker, PRODUCER_EXPIRY_MS).is_none()
                && !expiry::may_outlast(config, faults, *expiry_ms)
        };

        let mut drawn = Vec::new();
        if let Some(time) = segment_ms.filter(|_| may_roll) {
            drawn.push((Scope::Topic.join(SEGMENT_MS.name), time));
        }
        if let Some(time) = expiry_ms.filter(may_expire) {
            drawn.push((Scope::Broker.join(PRODUCER_EXPIRY_MS), time));
        }
        drawn.retain(|_| !config.has_file);
        drawn.into_iter().map(|(key, number)| (key, number.to_string())).collect()
    }
}
