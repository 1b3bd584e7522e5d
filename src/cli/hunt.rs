//! The `hunt` command, which runs fresh seeds until one is invalid.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_system::{Capacity, Description};
use floodmark_words::{count, list, named};

use super::flags::{Jobs, time};
use super::run::{TestFlags, tell};
use crate::campaign::{self, HuntResult, Until};
use crate::exit::Exit;
use crate::run::folder;
use crate::terminal::{self, shell_word};

const BUDGET: Duration = Duration::from_secs(60);
/// One run of an application may take two minutes.
const APP_BUDGET: Duration = Duration::from_secs(600);
/// How long each run injects faults. An anomaly shows only when its run ends, so short runs report
/// it sooner.
const RUN_TIME: Duration = Duration::from_secs(3);
/// A simulated cluster starts cheaply, so it gets many short runs, each with settings of its own.
const SIMULATED_RUN_TIME: Duration = Duration::from_secs(15);
const SIMULATED_FAILOVERS: u32 = 8;

/// Run fresh seeds until one is invalid, and keep that run
///
/// Each run injects faults for 3 s, or for longer on a target that starts or fails over slowly.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark hunt --strategy kip101
  floodmark hunt --budget 5m --faults kill,power-off --set elr=true
  floodmark hunt --target kafka --hosts sim --faults all --until budget --budget 30m

It exits 1 if it finds a failure. Otherwise it exits 0 if most runs were valid and they proved every
kind of fault, and 3 if not.")]
pub(super) struct Hunt {
    /// How long to go on; a wait for a cluster to recover, or the repeat of a simulated failure, may end later [default: 60s, or 10m with --app]
    #[arg(long, value_name = "TIME", value_parser = time)]
    budget: Option<Duration>,

    /// What ends the hunt before its budget [default: invalid, or broken-promise with --faults all]
    #[arg(long, value_name = "WHAT")]
    until: Option<Until>,

    #[command(flatten)]
    jobs: Jobs,

    #[command(flatten)]
    test: TestFlags,
}

impl Hunt {
    pub(super) async fn execute(self) -> Result<Exit> {
        let budget = |system: &Description| {
            self.budget.unwrap_or(if system.app().is_some() { APP_BUDGET } else { BUDGET })
        };
        let first = self.test.plan(|system| run_time(system).min(budget(system) / 2))?;
        let budget = budget(first.system.describe());
        let out = folder::claim(self.test.out(), "hunt")?;
        // Some of all the faults take every copy of a record, which no system promises to survive.
        let usual = if first.draws_its_faults() { Until::BrokenPromise } else { Until::Invalid };
        let until = self.until.unwrap_or(usual);
        let mut found = campaign::hunt(&first, (budget, until), &self.jobs.batch(&out)).await?;
        if found.valid == 0 && found.passed_over > 0 && !found.has_kept_a_failure() {
            let lines = signatures(&found).map(|(label, line)| format!("\n  {label} {line}"));
            let why =
                "UNKNOWN  No run was valid, though each failure was one that the promise allows.";
            terminal::print(&format!("{why}{}", String::from_iter(lines)))?;
            return Ok(Exit::Unknown);
        }
        let Some((plan, mut run)) = found.kept.take() else {
            terminal::print("UNKNOWN  the hunt ended before any run began.")?;
            return Ok(Exit::Unknown);
        };
        if run.outcome.verdict == Verdict::Valid {
            // The pass rests on every run, and not on the last alone.
            run.outcome.warnings.clone_from(&found.warnings);
        }
        let mut links = if run.outcome.verdict == Verdict::Invalid {
            let shrink = format!("floodmark shrink {}", shell_word(&out.to_string_lossy()));
            vec![("shrink", shrink), ("hunt", format!("found after {}", tally(&found)))]
        } else if found.valid + found.unknown + found.passed_over == 0 {
            vec![(
                "hunt",
                format!("no run came to its end, so nothing was found in {}", tally(&found)),
            )]
        } else if found.proofs.values().all(|counts| counts.tried == 0) {
            vec![("hunt", format!("no fault was tried, and nothing found in {}", tally(&found)))]
        } else {
            let proved = terminal::proved(&found.proofs).join(", ");
            let nothing = if found.passed_over > 0 { "no broken promise" } else { "nothing found" };
            vec![("hunt", format!("{nothing} in {}", tally(&found))), ("in all", proved)]
        };
        if found.passed_over > 0 {
            links.extend(signatures(&found));
        }
        if until == Until::Budget && run.outcome.verdict == Verdict::Invalid {
            links.push(("in all", terminal::proved(&found.proofs).join(", ")));
            links.extend(found.warnings.iter().map(|warning| ("warning", warning.clone())));
        }
        if let Some((folder, why)) = &found.first_unknown {
            links.extend([
                ("unknown", folder.join(folder::REPORT).display().to_string()),
                ("", why.clone()),
            ]);
        }
        match (tell(&plan, &run, &links)?, doubt(&found)) {
            (Exit::Pass, Some(doubt)) => terminal::print(&doubt).map(|()| Exit::Unknown),
            (exit, _) => Ok(exit),
        }
    }
}

fn run_time(system: &Description) -> Duration {
    match system.capacity {
        Capacity::OneCore => system.timing.limit(SIMULATED_RUN_TIME, SIMULATED_FAILOVERS),
        _ => system.timing.run_time(RUN_TIME),
    }
}

/// A line for each signature that the hunt met.
fn signatures(found: &HuntResult) -> impl Iterator<Item = (&'static str, String)> {
    found.failures.iter().map(|(signature, sightings)| {
        let runs = count(sightings.runs.into(), "run");
        let among =
            if sightings.seeds.len() < sightings.runs as usize { "among them " } else { "" };
        let seeds = named("seed", &sightings.seeds);
        let folder = sightings.folder.as_ref().map(|it| format!(": {}", it.display()));
        let (name, folder) = (&signature.name, folder.unwrap_or_default());
        let first = sightings.first_after.as_secs();
        let line = format!("{name} in {runs}, {among}{seeds}, first after {first} s{folder}");
        (if signature.is_allowed { "allowed" } else { "broken" }, line)
    })
}

fn tally(found: &HuntResult) -> String {
    let HuntResult { valid, passed_over, unknown, cut_off, took, .. } = found;
    let invalid = if *passed_over > 0 { format!(", {passed_over} invalid") } else { String::new() };
    let faults = count(found.faults(), "fault");
    let seconds = took.as_secs_f64();
    let uncounted = match found.faults_cut_off {
        0 => String::new(),
        faults => format!(", with {} not counted", count(faults, "fault")),
    };
    let cut_off = match cut_off {
        0 => String::new(),
        runs => format!("; {runs} more cut off{uncounted}"),
    };
    format!(
        "{valid} valid{invalid} and {unknown} unknown runs, {faults} in {seconds:.1} s{cut_off}"
    )
}

/// Why a hunt that found nothing is no pass.
fn doubt(found: &HuntResult) -> Option<String> {
    if found.unknown > found.valid + found.passed_over {
        return Some("UNKNOWN  Most runs proved nothing, so neither does the hunt.".into());
    }
    let missing = found.proofs.missing();
    (!missing.is_empty()).then(|| {
        format!("UNKNOWN  No run proved {}, so the hunt is no pass. Give it a longer --budget, or other --faults.", list(missing))
    })
}
