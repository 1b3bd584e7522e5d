//! One run: start the cluster, drive it, close the history, judge it and draw it.

mod choices;
mod consent;
pub(crate) mod folder;
pub(crate) mod interrupt;
mod open_files;
mod plan;
mod preflight;
mod saved;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_checker::{History, Options, Outcome, Verdict};
use floodmark_history::{Ending, Observation};
use tokio::time::{Instant, sleep_until};

pub(crate) use choices::Choices;
pub(crate) use plan::{MAX_TIME, Plan, Script, replay_command};
pub(crate) use preflight::get_ready;

use crate::cluster::{Cluster, Halt, Recorder};
use crate::terminal::{self, Progress};
use crate::{live, lockstep};

/// A run that has been judged.
pub(crate) struct Finished {
    pub(crate) folder: PathBuf,
    pub(crate) outcome: Outcome,
    pub(crate) took: Duration,
    /// Whether a signal, a deadline or its command ended the run early.
    pub(crate) was_cut_off: bool,
}

/// Runs `plan`, and leaves its files in `folder`. An error is floodmark's or the machine's.
pub(crate) async fn execute(plan: &Plan, folder: &Path, progress: &Progress) -> Result<Finished> {
    execute_until(plan, folder, progress, None, std::future::pending()).await
}

/// Runs `plan` as [`execute`] does, but cuts it off when `stop` ends, or at `deadline` if its
/// closing steps have not begun by then. A run that is waiting to recover may be the one that was
/// wanted.
pub(crate) async fn execute_until(
    plan: &Plan,
    folder: &Path,
    progress: &Progress,
    deadline: Option<Instant>,
    stop: impl Future<Output = ()>,
) -> Result<Finished> {
    let began = Instant::now();
    let cluster = open(plan, folder).await?;
    let ending = record(plan, &cluster, folder, progress, deadline, stop).await;
    // A client that lived on could have an attached cluster's topic made again once it is deleted.
    cluster.parts.driver.stop().await;
    let topics = cluster.parts.topics.clone();
    let nodes = cluster.nodes.clone();
    drop(cluster);
    let judged = async {
        let was_cut_off = ending? == Ending::Interrupted;
        let folder = folder.to_owned();
        let judged =
            tokio::task::spawn_blocking(move || judge(&folder).map(|outcome| (folder, outcome)));
        let (folder, outcome) = judged.await.context("the checker failed")??;
        Ok(Finished { folder, outcome, took: began.elapsed(), was_cut_off })
    };
    let finished: Result<Finished> = judged.await;
    if let Some(topics) = topics {
        let is_evidence = finished.as_ref().is_ok_and(|it| it.outcome.verdict == Verdict::Invalid);
        topics.clean_up(&nodes, is_evidence).await.iter().for_each(|text| terminal::remark(text));
    }
    finished
}

/// Begins the run's files, and lays out its cluster.
async fn open(plan: &Plan, folder: &Path) -> Result<Cluster> {
    let start = plan.run_start(folder);
    folder::create(folder)?;
    folder::write_json(&folder.join(folder::RUN), &plan.manifest(&start))?;
    let recorder = Arc::new(Recorder::create(&folder.join(folder::HISTORY))?);
    recorder.observe(None, Observation::RunStart(Box::new(start)));
    let properties = &plan.system.describe().configuration.properties;
    if !(properties.shortened.is_empty() && properties.left_out.is_empty()) {
        properties.lines().into_iter().for_each(|text| recorder.warn(text));
    }

    plan.system
        .describe()
        .configuration
        .assumptions
        .iter()
        .for_each(|text| recorder.warn(text.clone()));

    let nodes = folder.join(folder::NODES);
    let mut cluster =
        Cluster::new(&plan.system, plan.hosts, plan.disks(), recorder, &nodes, plan.seed).await?;
    for preparation in plan.preparations() {
        (preparation.before_launch)(&mut cluster)?;
    }
    Ok(cluster)
}

async fn record(
    plan: &Plan,
    cluster: &Cluster,
    folder: &Path,
    progress: &Progress,
    deadline: Option<Instant>,
    stop: impl Future<Output = ()>,
) -> Result<Ending> {
    let mut transcript = plan.transcript();
    let recorder = &cluster.recorder;
    let scenario = folder.join(folder::SCENARIO);
    let drive = async {
        transcript.keep_in(&scenario).with_context(folder::cannot("write", &scenario))?;
        cluster.launch().await?;
        match &plan.script {
            Script::Lockstep(steps) => lockstep::drive(cluster, steps).await,
            Script::Live(steps) => {
                live::follow(cluster, plan.load, steps, &mut transcript, progress).await
            }
            Script::Random(random) => {
                live::run_random(cluster, plan.load, random, &mut transcript, progress).await
            }
        }
    };
    let overdue = async {
        sleep_until(deadline?).await;
        (!cluster.is_closing()).then_some(())
    };
    let driven = tokio::select! {
        biased;
        error = cluster.failure() => Err(Halt::Failed(error)),
        error = open_files::shortage() => Err(Halt::Failed(error)),
        () = interrupt::wait() => Err(Halt::Interrupted),
        () = stop => Err(Halt::CutOff),
        Some(()) = overdue => Err(Halt::CutOff),
        driven = drive => driven,
    };
    cluster.nodes.hosts.shutdown().await;
    let driven = cluster.nodes.hosts.settled().await.map_err(Halt::from).and(driven);

    let (outcome, reason) = match &driven {
        Ok(()) => (Ending::Complete, None),
        Err(Halt::Interrupted) => (Ending::Interrupted, None),
        Err(Halt::CutOff) => {
            (Ending::Interrupted, Some("its command had no more time or use for it".into()))
        }
        Err(Halt::Refused(why)) => (Ending::Refused, Some(why.clone())),
        Err(Halt::Unrecovered(why)) => (Ending::Unrecovered, Some(why.clone())),
        Err(Halt::Failed(error)) => (
            Ending::Failed,
            Some(floodmark_system::secrets::mask(&format!("{error:#}")).into_owned()),
        ),
    };
    let promise = plan.system.promise(&cluster.exposure());
    let allows = promise.allows().iter().map(ToString::to_string).collect();
    recorder.observe(None, Observation::Promise { allows, why: promise.why() });
    let closed = recorder.close(Observation::RunEnd { outcome, reason });
    let saved = folder::write(&scenario, transcript.to_toml());
    if let Err(Halt::Failed(error)) = driven {
        return Err(error);
    }
    closed.and(saved).map(|()| outcome)
}

/// Checks a run's history. It is read back from disk, as `check` would, so that the two cannot
/// disagree.
fn judge(folder: &Path) -> Result<Outcome> {
    let history = History::open(&folder.join(folder::HISTORY))?;
    let outcome = floodmark_checker::check(&history, &Options::default());
    folder::write_json(&folder.join(folder::RESULT), &outcome)?;
    let page = floodmark_report::run_page(&history, &outcome, &folder.to_string_lossy())?;
    folder::write(&folder.join(folder::REPORT), page)?;
    Ok(outcome)
}
