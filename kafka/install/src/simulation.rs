//! Runs a release's jars in a simulation.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use floodmark_nemesis::sim::Simulator;

use super::java::find_for_simulation;
use super::{Distribution, Runtime, cache_root};

/// The calls that simulated brokers leave out. Yammer's meters are kept going by static threads,
/// which would belong to the first broker in a JVM. No broker reads a meter or a histogram back.
const OMITTED_CALLS: [&str; 4] = [
    "com.yammer.metrics.core.Meter:scheduleAtFixedRate",
    "com.yammer.metrics.core.Meter:cancel",
    "com.yammer.metrics.core.Meter:update",
    "com.yammer.metrics.core.Histogram:update",
];

/// Finds a JDK 25, unless one is `chosen`, and prepares it to simulate Kafka.
pub fn prepare_simulator(chosen: Option<&Path>) -> Result<Simulator> {
    let java = find_for_simulation(chosen)?;
    let simulator = Simulator::prepare(&java, &std::path::absolute(cache_root()?.join("sim"))?)?;
    Ok(simulator.with_flag(format!("-Dfloodmark.sim.omit={}", OMITTED_CALLS.join(","))))
}

impl Runtime {
    /// A runtime for the simulation, whose JDK runs every release.
    pub fn simulated(distribution: Distribution, java: Option<&Path>) -> Result<Runtime> {
        Ok(Runtime { java: find_for_simulation(java)?, distribution })
    }

    /// The flags that a simulated node is given before its own.
    pub fn simulated_flags(&self) -> Vec<OsString> {
        vec!["-cp".into(), self.distribution.class_path().into()]
    }

    /// Compiles a client program for `simulator`, and returns the flags that it is run with.
    pub fn simulated_client_flags(
        &self,
        simulator: &Simulator,
        (file, source): (&str, &str),
    ) -> Result<Vec<OsString>> {
        let mut class_path: Vec<PathBuf> = self.client_jars()?;
        class_path.push(simulator.compile(file, source, &std::env::join_paths(&class_path)?)?);
        Ok(vec!["-cp".into(), std::env::join_paths(class_path)?])
    }
}
