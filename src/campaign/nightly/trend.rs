//! Earlier nights. Each summary carries the ones before it, so one file is enough to carry the trend on.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cases::Shard;
use super::night::{Night, SUMMARY, Status};
use super::review::{Counts, Review};
use crate::exit::bad_input;

const NIGHTS_KEPT: usize = 30;
/// How many neighbouring folders are looked at for the last night.
const NEIGHBOURS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Past {
    pub(super) date: String,
    pub(super) green: bool,
    pub(super) counts: Counts,
    /// Of its findings and known failures.
    pub(super) signatures: BTreeSet<String>,
}

impl Past {
    pub(super) fn of(night: &Night, review: &Review<'_>) -> Past {
        let failures = review.groups.iter().filter(|group| group.status != Status::AsExpected);
        let signatures = failures.map(|group| group.signature.to_owned()).collect();
        Past { date: night.date.clone(), green: review.green, counts: review.counts, signatures }
    }
}

/// The trend up to the night at `previous`, or else up to the newest night of `campaign` beside `out`.
pub(crate) fn earlier_nights(
    previous: Option<&Path>,
    campaign: &str,
    out: Option<&Path>,
) -> Result<Vec<Past>> {
    let last = match previous {
        Some(path) => match Night::read(path)? {
            night if night.campaign == campaign => Some(night),
            night => {
                return Err(bad_input(format!(
                    "{} is a night of {}, not of {campaign}",
                    path.display(),
                    night.campaign
                )));
            }
        },
        None => newest_in(crate::run::folder::parent_of(out), campaign),
    };
    let Some(last) = last else { return Ok(Vec::new()) };
    let mut nights = last.earlier.clone();
    nights.push(Past::of(&last, &Review::of(&last)));
    Ok(nights.split_off(nights.len().saturating_sub(NIGHTS_KEPT)))
}

fn newest_in(folder: &Path, campaign: &str) -> Option<Night> {
    let summaries = std::fs::read_dir(folder).ok()?.take(NEIGHBOURS).filter_map(|entry| {
        let path = entry.ok()?.path().join(SUMMARY);
        Some((path.metadata().ok().filter(|file| file.is_file())?.modified().ok()?, path))
    });
    let newest_first = summaries.collect::<BTreeSet<_>>().into_iter().rev();
    newest_first
        .filter_map(|(_, path)| Night::read(&path).ok())
        .find(|night| night.campaign == campaign && night.shard == Shard::WHOLE && night.finished)
}
