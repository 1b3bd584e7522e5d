//! When producers are idempotent without being told to be. As in Java's client, that is wherever
//! nothing else forbids it.

use super::settings::{Acks, MAX_IN_FLIGHT, Settings};

/// The first release whose idempotent producers may have several requests in flight.
pub(super) const DEFAULT_SINCE: (u32, u32) = (1, 0);

/// Whether the settings and the client's own properties leave room for idempotence.
pub(super) fn is_possible<'a>(
    settings: &Settings,
    client_property: impl Fn(&str) -> Option<&'a str>,
) -> bool {
    let number = |name: &str| client_property(name)?.parse::<u32>().ok();
    let retries = ["retries", "message.send.max.retries"].map(number);
    let in_flight = ["max.in.flight.requests.per.connection", "max.in.flight"].map(number);
    settings.acks == Acks::All
        && !retries.contains(&Some(0))
        && in_flight.iter().all(|&count| count <= Some(MAX_IN_FLIGHT))
}
