//! Lockstep scenarios: real processes in which nothing happens except by a step.
//!
//! A step is a few calls to the nodes' lockstep controls, each answered only when its work is done.
//! So there are no sleeps, and a scenario ends the same way every time.

mod controls;
mod interpreter;
mod readings;
mod sends;
mod step;

use floodmark_history::Observation;
use floodmark_system::TopicPartition;

pub(crate) use step::Step;

use crate::cluster::{Cluster, Halt};
use interpreter::LockstepInterpreter;
use step::Action;

/// The one partition of a lockstep run.
const PARTITION: TopicPartition = TopicPartition::numbered(0);

/// Runs the steps and the closing ones on a launched cluster, up to the replicas' final logs.
pub(crate) async fn drive(cluster: &Cluster, steps: &[Step]) -> Result<(), Halt> {
    let mut interpreter = LockstepInterpreter::open(cluster).await?;
    for (step, number) in steps.iter().zip(1..) {
        if let Some(why) = play(cluster, &mut interpreter, step, number, false).await? {
            return Err(Halt::Refused(format!("step {number} (`{step}`) was refused: {why}")));
        }
    }

    let starts = interpreter.dead().into_iter().map(Action::Start);
    let probe = [Action::ElectAny, Action::Settle(None), Action::Produce(1), Action::Settle(None)];
    for (action, number) in starts.chain(probe).zip(steps.len() as u64 + 1..) {
        let step = Step { action, optional: false };
        if let Some(why) = play(cluster, &mut interpreter, &step, number, true).await? {
            return Err(Halt::Unrecovered(format!("the closing step `{step}` was refused: {why}")));
        }
    }
    interpreter.close().await
}

/// Plays one step, and records all that came of it. Returns why it was refused, if that matters.
async fn play(
    cluster: &Cluster,
    interpreter: &mut LockstepInterpreter<'_>,
    step: &Step,
    number: u64,
    closing: bool,
) -> Result<Option<String>, Halt> {
    cluster.recorder.observe(None, Observation::Step { number, text: step.to_string(), closing });
    let refusal = match interpreter.perform(step).await {
        Ok(()) => None,
        Err(Halt::Refused(why)) => Some(why),
        Err(halt) => return Err(halt),
    };
    interpreter.come_to_rest().await?;
    interpreter.take_readings().await?;
    Ok(refusal.filter(|_| !step.optional))
}
