//! Runs one case of a night, and runs it again where that is called for. Most cases take one run.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use tokio::time::Instant;

use super::file::Cell;
use super::judging::is_miss;
use crate::run::{self, Finished, Plan, folder, interrupt};

/// The runs that one case of a night took.
pub(super) struct CaseRuns {
    /// The last run. The others have been deleted.
    pub(super) run: Finished,
    pub(super) seed: u64,
    pub(super) tries: u32,
    pub(super) took: Duration,
}

/// Runs a case. Returns `None` if the night ended first, and it is then as if the case had not
/// begun.
pub(super) async fn attempt(
    cell: &Cell,
    mut plan: Plan,
    folder: &Path,
    deadline: Instant,
) -> Result<Option<CaseRuns>> {
    let began = Instant::now();
    let chances = cell.once_in().unwrap_or(1);
    let mut misses = 0;
    let mut unknowns = 0;
    loop {
        let run =
            run::search_until(&plan, folder, deadline, |_| true, std::future::pending).await?;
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
            return Ok(Some(CaseRuns { run, seed, tries, took: began.elapsed() }));
        }
        folder::remove(folder)?;
        if !has_time {
            return Ok(None);
        }
    }
}
