//! Finds the earlier nights of a campaign. Each summary carries the ones before it, so one file is
//! enough to carry the trend on.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use floodmark_report::night::Past;
use floodmark_system::refuse;

use super::cases::Shard;
use super::night::{Night, SUMMARY};
use super::review::Review;

const NIGHTS_KEPT: usize = 30;
/// How many neighbouring folders are looked at for the last night.
const NEIGHBOURS: usize = 10_000;

/// The trend up to the night at `previous`, or else up to the newest night of `campaign` beside `out`.
pub(crate) fn earlier_nights(
    previous: Option<&Path>,
    campaign: &str,
    out: Option<&Path>,
) -> Result<Vec<Past>> {
    let last = match previous {
        Some(path) => Some(Night::read(path)?),
        None => newest_in(crate::run::folder::parent_of(out), campaign),
    };
    let Some(last) = last else { return Ok(Vec::new()) };
    if let Some(path) = previous
        && last.campaign != campaign
    {
        refuse!("{} is a night of {}, not of {campaign}", path.display(), last.campaign);
    }
    let mut nights = last.earlier.clone();
    nights.push(Review::of(&last).to_past(&last));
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
        .find(|night| night.campaign == campaign && night.shard == Shard::WHOLE)
}
