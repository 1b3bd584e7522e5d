//! Live runs: the cluster runs by itself, while steps inject faults, wait and send.

mod closing;
mod director;
mod faults;

use std::time::Duration;

use floodmark_nemesis::FaultKind;
use floodmark_nemesis::schedule::{Action, Condition, Generator, Step, Terrain, Trigger};
use tokio::time::Instant;

use crate::cluster::{Cluster, Halt};
use crate::scenario::Transcript;
use crate::system::Description;
use crate::terminal::Progress;
use crate::workload::Load;
use director::Director;

#[derive(Clone, Debug)]
pub(crate) struct RandomFaults {
    pub(crate) faults: Vec<FaultKind>,
    pub(crate) time: Duration,
}

/// What came of a step.
enum Effect {
    /// It was carried out. The text says on whom, if on anyone.
    Done(String),
    /// It could not be, for this reason.
    Refused(String),
}

/// Runs a scenario's steps, then the closing ones. If no step sends, the workload runs throughout.
pub(crate) async fn follow(
    cluster: &Cluster,
    seed: u64,
    load: Load,
    steps: &[Step],
    transcript: &mut Transcript,
    progress: &Progress,
) -> Result<(), Halt> {
    let mut director = Director::new(cluster, seed, load);
    if !steps.iter().any(|step| matches!(step.action, Action::StartWorkload | Action::Produce(_))) {
        for step in opening(cluster.target.describe()) {
            director.perform(&step).await?;
        }
    }
    for (index, step) in steps.iter().enumerate() {
        progress.show(index as f64 / steps.len() as f64, || director.status());
        let began = cluster.recorder.elapsed();
        let effect = director.perform(step).await?;
        transcript.note(index, step, note(began, &effect));
        if let (Effect::Refused(why), false) = (effect, step.optional) {
            return Err(Halt::Refused(format!("step {} (`{step}`) was refused: {why}", index + 1)));
        }
    }
    director.close(progress).await
}

/// Runs seeded random faults for their time, then the closing steps.
pub(crate) async fn improvise(
    cluster: &Cluster,
    seed: u64,
    load: Load,
    random: &RandomFaults,
    transcript: &mut Transcript,
    progress: &Progress,
) -> Result<(), Halt> {
    let mut director = Director::new(cluster, seed, load);
    let &Description { partitions, failover, .. } = cluster.target.describe();
    let mut generator = Generator::new(seed, &random.faults, Terrain { partitions, failover });
    for step in opening(cluster.target.describe()) {
        let began = cluster.recorder.elapsed();
        let effect = director.perform(&step).await?;
        transcript.note(transcript.len(), &step, note(began, &effect));
    }
    let start = Instant::now();
    for step in std::iter::repeat_with(|| generator.round()).flatten() {
        let Some(left) = random.time.checked_sub(start.elapsed()) else { break };
        progress.show(start.elapsed().div_duration_f64(random.time), || director.status());
        let step = shortened(step, left);
        let began = cluster.recorder.elapsed();
        let effect = director.perform(&step).await?;
        // A fault that found nobody to hit is no part of what happened. A wait that ran out is.
        if matches!(effect, Effect::Done(_)) || step.action.fault().is_none() {
            transcript.note(transcript.len(), &step, note(began, &effect));
        }
    }
    director.close(progress).await
}

/// Starts the workload, and lets it get going.
fn opening(target: &Description) -> [Step; 2] {
    [
        Step { action: Action::StartWorkload, optional: false },
        Step {
            action: Action::Await(
                Condition::Event(Trigger::Ack),
                Some(director::wait_limit(target)),
            ),
            optional: true,
        },
    ]
}

/// The step, cut short if it would wait longer than `left`.
fn shortened(mut step: Step, left: Duration) -> Step {
    if let Action::Sleep(time) | Action::Await(_, Some(time)) = &mut step.action {
        *time = (*time).min(Duration::from_millis(left.as_millis() as u64 + 1));
    }
    step
}

fn note(began: Duration, effect: &Effect) -> String {
    let (Effect::Done(text) | Effect::Refused(text)) = effect;
    format!("{:.3}s {text}", began.as_secs_f64()).trim_end().to_owned()
}
