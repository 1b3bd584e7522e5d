//! What follows from a broker that forgets its idle producers soon.
//!
//! A broker knows a send that is made again only while it remembers the producer. Kafka's documents
//! promise no duplicates only if that memory outlasts the producer's `delivery.timeout.ms`.

use floodmark_checker::Kind;
use floodmark_history::Effect;
use floodmark_system::{Exposure, Promise};

use super::ClusterConfig;
use super::properties::Scope;

pub(crate) const PRODUCER_EXPIRY_MS: &str = "producer.id.expiration.ms";
const USUAL_CHECK_MS: u64 = 600_000;
/// No request is held, and no random clock is shifted, for longer than this.
const LONGEST_FAULT_MS: u64 = 24 * 3600 * 1000;
/// A send of floodmark's is given up after this many session timeouts, unless the user says.
const SESSIONS_TO_DELIVER: u64 = 2;

/// The brokers' property that makes a short expiry act. Kafka looks only every ten minutes by itself.
pub(crate) fn prompt_check(config: &ClusterConfig) -> Option<(&'static str, String)> {
    let is_short = given_ms(config).is_some_and(|expiry_ms| expiry_ms < USUAL_CHECK_MS);
    is_short.then(|| ("producer.id.expiration.check.interval.ms", "500".into()))
}

fn given_ms(config: &ClusterConfig) -> Option<u64> {
    config.property(Scope::Broker, PRODUCER_EXPIRY_MS)?.parse().ok()
}

/// Whether a copy of a send may reach a broker more than `expiry_ms` after the first, by the
/// broker's clock.
pub(crate) fn may_outlast(config: &ClusterConfig, exposure: &Exposure, expiry_ms: u64) -> bool {
    let given = ["delivery.timeout.ms", "message.timeout.ms"].into_iter();
    let given = given.filter_map(|name| config.property(Scope::Client, name)?.parse().ok());
    let own = config.settings.session_timeout.as_millis() as u64 * SESSIONS_TO_DELIVER;
    let is_stretched = exposure.has(Effect::Intercepted) || exposure.has_shifted_a_clock();
    let longest = if is_stretched { LONGEST_FAULT_MS } else { given.max().unwrap_or(own) };
    longest > expiry_ms
}

/// Adds to `promise` the duplicates that a short memory of producers allows.
pub(super) fn promise(config: &ClusterConfig, exposure: &Exposure, promise: Promise) -> Promise {
    let is_too_short = given_ms(config).is_some_and(|it| may_outlast(config, exposure, it));
    let why = "A broker may forget a producer before the last copy of its send arrives.";
    promise.besides(&[Kind::Duplicate], (is_too_short && exposure.is_disturbed()).then_some(why))
}
