//! How hard the workload pushes.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

const CLIENTS: RangeInclusive<i64> = 1..=1000;
const RATE: RangeInclusive<i64> = 0..=10_000_000;
const BATCH: RangeInclusive<i64> = 1..=1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Load {
    pub(crate) clients: u32,
    /// Records a second over all clients, or 0 for as fast as they can.
    pub(crate) rate: u32,
    pub(crate) batch: u32,
}

impl Default for Load {
    fn default() -> Self {
        Load { clients: 8, rate: 1000, batch: 1 }
    }
}

impl Load {
    /// The time between two sends of one client, if the rate is limited.
    pub(super) fn period(self) -> Option<Duration> {
        (self.rate > 0).then(|| {
            Duration::from_secs(u64::from(self.clients) * u64::from(self.batch)) / self.rate
        })
    }
}

/// The parts of a load that flags, or a scenario's `[workload]`, give.
#[derive(Clone, Copy, Debug, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Workload")]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoadChoices {
    /// Concurrent producers [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(CLIENTS))]
    #[serde(deserialize_with = "clients")]
    clients: Option<u32>,

    /// Records a second over all producers, or 0 for as fast as they can [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(RATE))]
    #[serde(deserialize_with = "rate")]
    rate: Option<u32>,

    /// Records in each send [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(BATCH))]
    #[serde(deserialize_with = "batch")]
    batch: Option<u32>,
}

impl LoadChoices {
    pub(crate) fn flags(self) -> impl Iterator<Item = String> {
        let all = [("clients", self.clients), ("rate", self.rate), ("batch", self.batch)];
        all.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", value?)))
    }

    pub(crate) fn over(self, base: Load) -> Load {
        Load {
            clients: self.clients.unwrap_or(base.clients),
            rate: self.rate.unwrap_or(base.rate),
            batch: self.batch.unwrap_or(base.batch),
        }
    }
}

fn within<'de, D: Deserializer<'de>>(
    range: RangeInclusive<i64>,
    input: D,
) -> Result<Option<u32>, D::Error> {
    match i64::deserialize(input)? {
        number if range.contains(&number) => Ok(Some(number as u32)),
        _ => Err(serde::de::Error::custom(format!(
            "give a number from {} to {}",
            range.start(),
            range.end()
        ))),
    }
}

fn clients<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    within(CLIENTS, input)
}

fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    within(RATE, input)
}

fn batch<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    within(BATCH, input)
}
