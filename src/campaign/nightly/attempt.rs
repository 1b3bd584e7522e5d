//! The runs of one case. Most cases take one.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use tokio::time::Instant;

use super::file::Cell;
use super::judging::is_miss;
use crate::run::{self, Finished, Plan, folder, interrupt};
use crate::terminal::Progress;

pub(super) struct Attempt {
    /// The last run. The others have been deleted.
    pub(super) run: Finished,
    pub(super) seed: u64,
    pub(super) tries: u32,
    pub(super) took: Duration,
}

/// None if the night ended first, in which case it is as if the case had not begun.
pub(super) async fn attempt(
    cell: &Cell,
    mut plan: Plan,
    folder: &Path,
    deadline: Instant,
) -> Result<Option<Attempt>> {
    let began = Instant::now();
    let chances = cell.once_in().unwrap_or(1);
    let mut misses = 0;
    let mut unknowns = 0;
    loop {
        let never = std::future::pending();
        let run =
            run::execute_until(&plan, folder, &Progress::Silent, Some(deadline), never).await?;
        let seed = plan.seed;
        let tries = misses + unknowns + 1;
        let has_time = Instant::now() < deadline && !interrupt::happened();
        let is_open = if run.outcome.verdict == Verdict::Unknown {
            unknowns += 1;
            // A cell's only case gets a second try, so that a busy moment does not make the night red.
            let is_due = cell.runs == Some(1) || misses > 0;
            run.was_cut_off || has_time && is_due && unknowns <= chances
        } else {
            misses += 1;
            plan.seed = seed.wrapping_add(1);
            is_miss(cell, &run.outcome) && misses < chances
        };
        if !is_open {
            return Ok(Some(Attempt { run, seed, tries, took: began.elapsed() }));
        }
        folder::remove(folder)?;
        if !has_time {
            return Ok(None);
        }
    }
}
