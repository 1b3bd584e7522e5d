//! Makes a night's cases within its budget, shrinks what is new, and prunes what nobody will read.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::{History, Options, Verdict, check};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::cases::{Turn, turns};
use super::file::Campaign;
use super::judging::{is_worth_keeping, judge};
use super::known::UNEXPECTED;
use super::night::{Case, Night, Shrunk, ShrunkRun, Status};
use super::outputs;
use super::review::{Review, counts};
use crate::campaign::{Batch, Shrinking};
use crate::run::folder::remove;
use crate::run::{self, Choices, Finished, Plan, Script, folder, interrupt};
use crate::terminal::Progress;

const CASES: &str = "cases";
const SHRUNK: &str = "shrunk";
/// After this many failures of floodmark in a row, the machine is taken to be broken.
const ERRORS_IN_A_ROW: usize = 5;
/// Shrinking may take one part in this many of the budget.
const SHRINK_PART: u32 = 3;
const SHORTEST_SHRINK: Duration = Duration::from_secs(3);
/// What a run takes besides its faults, and the time that is kept back for the last summaries.
const MARGIN: Duration = Duration::from_secs(1);

pub(crate) struct Runner<'a> {
    pub(crate) campaign: &'a Campaign,
    pub(crate) batch: Batch<'a>,
}

/// The night's clock. It goes on from where an earlier attempt stopped.
#[derive(Clone, Copy)]
struct Clock {
    resumed: Instant,
    spent_before: Duration,
    deadline: Instant,
}

impl Clock {
    fn spent(self) -> Duration {
        self.spent_before + self.resumed.elapsed()
    }

    fn left(self) -> Duration {
        if interrupt::happened() {
            Duration::ZERO
        } else {
            self.deadline.saturating_duration_since(Instant::now())
        }
    }
}

impl Runner<'_> {
    /// Carries `night` on until its cases or its budget end. Its summaries are kept current.
    pub(crate) async fn run(&self, night: &mut Night) -> Result<()> {
        let budget = Duration::from_secs_f64(night.budget_seconds);
        let spent_before = Duration::from_secs_f64(night.spent_seconds);
        let resumed = Instant::now();
        let deadline = resumed + budget.saturating_sub(spent_before + MARGIN / 2);
        let clock = Clock { resumed, spent_before, deadline };
        self.remove_leftovers(night)?;
        outputs::write(night, self.batch.out)?;

        let done: BTreeSet<usize> = night.cases.iter().map(|case| case.number).collect();
        let mut turns =
            turns(self.campaign.cells.iter().map(|cell| cell.runs).collect(), night.shard)
                .filter(|turn| !done.contains(&turn.number))
                .filter(|turn| least_time(&self.campaign.cells[turn.cell].plan) < clock.left())
                .peekable();
        let (mut running, mut errors, mut next_write) =
            (FuturesUnordered::new(), 0, Instant::now());
        let mut unshrunk = self.unshrunk(night, clock);
        loop {
            // Shrinking needs the whole machine, but waits until every cell has had one run.
            let go_on =
                |turn: &Turn| errors < ERRORS_IN_A_ROW && (turn.round == 0 || unshrunk.is_none());
            while running.len() < self.batch.jobs
                && let Some(turn) = turns.next_if(go_on)
            {
                running.push(self.attempt(turn, night.seed, clock));
            }
            match (running.next().await, unshrunk.take()) {
                (Some((turn, ended)), _) => {
                    errors = if ended.is_err() { errors + 1 } else { 0 };
                    self.record(night, turn, ended)?;
                }
                (None, Some(wanted)) => night.shrunk.push(self.shrink(wanted).await),
                (None, None) => break,
            }
            unshrunk = self.unshrunk(night, clock);
            night.spent_seconds = clock.spent().as_secs_f64();
            self.batch.progress.show(night.spent_seconds / night.budget_seconds, || {
                outputs::tally(counts(&night.cases))
            });
            // However long the night gets, writing it down takes only a small share of the time.
            if Instant::now() >= next_write {
                let began = Instant::now();
                outputs::write(night, self.batch.out)?;
                next_write = Instant::now() + began.elapsed() * 20;
            }
        }
        night.gave_up = errors >= ERRORS_IN_A_ROW;
        night.finished = !interrupt::happened();
        night.spent_seconds = clock.spent().as_secs_f64();
        Ok(())
    }

    /// Removes the folders of runs that a killed attempt had begun and not recorded.
    fn remove_leftovers(&self, night: &Night) -> Result<()> {
        let kept: BTreeSet<_> = night.folders().map(|folder| self.batch.out.join(folder)).collect();
        let parts = [CASES, SHRUNK].map(|part| fs::read_dir(self.batch.out.join(part)));
        let paths =
            parts.into_iter().flatten().flatten().filter_map(|entry| Some(entry.ok()?.path()));
        paths.filter(|path| !kept.contains(path)).try_for_each(|path| remove(&path))
    }

    fn folder(&self, turn: Turn) -> String {
        format!("{CASES}/{:05}-{}", turn.number, folder::slug(&self.campaign.cells[turn.cell].name))
    }

    /// Every cell has the same seed in one round, so that variants meet the same faults.
    fn seed(turn: Turn, night: u64) -> u64 {
        night.wrapping_mul(super::cases::MAX_CASES as u64).wrapping_add(turn.round.into())
    }

    async fn attempt(&self, turn: Turn, seed: u64, clock: Clock) -> (Turn, Result<Finished>) {
        let cell = &self.campaign.cells[turn.cell];
        let plan = Plan { seed: Self::seed(turn, seed), ..cell.plan.clone() };
        let folder = self.batch.out.join(self.folder(turn));
        let run = || {
            run::execute_until(
                &plan,
                &folder,
                &Progress::Silent,
                Some(clock.deadline),
                std::future::pending(),
            )
        };
        let ended = match run().await {
            // A cell's only run gets a second try, so that a busy moment does not make the night red.
            Ok(first)
                if first.outcome.verdict == Verdict::Unknown
                    && cell.runs == Some(1)
                    && !clock.left().is_zero() =>
            {
                match remove(&folder) {
                    Ok(()) => run().await,
                    Err(error) => Err(error),
                }
            }
            ended => ended,
        };
        (turn, ended)
    }

    fn record(&self, night: &mut Night, turn: Turn, ended: Result<Finished>) -> Result<()> {
        let (cell, folder) = (&self.campaign.cells[turn.cell], self.folder(turn));
        let mut case = Case {
            number: turn.number,
            test: cell.test.clone(),
            name: cell.name.clone(),
            seed: Self::seed(turn, night.seed),
            folder: Some(folder.clone()),
            ..Case::default()
        };
        match ended {
            Err(error) => case.detail = format!("{error:#}"),
            // It was cut off, so it is as if it had not begun.
            Ok(run) if run.outcome.verdict == Verdict::Unknown && run.was_cut_off => {
                return remove(&run.folder);
            }
            Ok(run) => judge(&mut case, cell, &run, &self.campaign.known, &night.date),
        }
        let path = self.batch.out.join(folder);
        if !is_worth_keeping(&case, night) {
            if turn.round == 0 && case.verdict.is_some() {
                folder::prune(&path)?;
            } else {
                remove(&path)?;
                case.folder = None;
            }
        }
        night.cases.push(case);
        Ok(())
    }

    /// A finding that has not been shrunk tonight, if there is time for it.
    fn unshrunk(&self, night: &Night, clock: Clock) -> Option<Wanted> {
        let used = Duration::from_secs_f64(night.shrunk.iter().map(|shrunk| shrunk.seconds).sum());
        let allowance =
            (Duration::from_secs_f64(night.budget_seconds) / SHRINK_PART).saturating_sub(used);
        let budget = self.campaign.shrink.min(allowance).min(clock.left().saturating_sub(MARGIN));
        let review = (budget >= SHORTEST_SHRINK).then(|| Review::of(night))?;
        let group = review.groups.iter().find(|group| {
            let is_anomaly = group.example.verdict == Some(Verdict::Invalid)
                && !group.signature.starts_with(UNEXPECTED);
            group.status == Status::Finding
                && is_anomaly
                && night.shrunk.iter().all(|shrunk| shrunk.signature != group.signature)
        })?;
        let (signature, number) = (group.signature.to_owned(), group.example.number);
        Some(Wanted {
            folder: format!("{SHRUNK}/{number:05}-{}", folder::slug(&signature)),
            signature,
            example: group.example.folder.clone()?,
            budget,
        })
    }

    /// A failure to shrink loses nothing, since the finding itself is on record.
    async fn shrink(&self, wanted: Wanted) -> Shrunk {
        let Wanted { signature, example, folder, budget } = wanted;
        let (began, out) = (Instant::now(), self.batch.out.join(&folder));
        let shrunk = async {
            let example = self.batch.out.join(example);
            let plan = Plan::saved(&example, &Choices::default())?;
            let kind = signature.split('/').next().unwrap_or_default().parse()?;
            let signature = Some(signature.as_str());
            let batch = Batch { jobs: self.batch.jobs, out: &out, progress: Progress::Silent };
            let outcome = check(&History::open(&example)?, &Options::default());
            let breaks_promise = Shrinking::is_broken_promise(&outcome, kind);
            Shrinking { plan: &plan, kind, signature, breaks_promise, budget, batch }.run().await
        };
        let result = shrunk.await.unwrap_or_else(|error| {
            crate::terminal::remark(&format!("cannot shrink {signature}: {error:#}"));
            None
        });
        let result = result.map(|shrunk| ShrunkRun {
            folder,
            faults: shrunk.faults_after as u64,
            hits: shrunk.rate.hits,
            runs: shrunk.rate.runs,
        });
        Shrunk { signature, seconds: began.elapsed().as_secs_f64(), result }
    }
}

/// A finding to shrink. The folders are relative to the night's.
struct Wanted {
    signature: String,
    example: String,
    folder: String,
    budget: Duration,
}

/// A run with less time left than this would only be cut off.
fn least_time(plan: &Plan) -> Duration {
    match &plan.script {
        Script::Random(random) => random.time + MARGIN,
        _ => Duration::ZERO,
    }
}
