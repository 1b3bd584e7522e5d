//! Lockstep scenarios: real processes in which nothing happens except by a step.

mod step;

pub(crate) use step::Step;

use crate::run::{Cluster, Halt};

/// Runs the steps and the closing ones on a launched cluster, up to the replicas' final logs.
pub(crate) async fn drive(_cluster: &Cluster, _steps: &[Step]) -> Result<(), Halt> {
    Err(anyhow::anyhow!("lockstep mode is not built yet").into())
}
