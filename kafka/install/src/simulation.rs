//! Runs a release's jars in a simulation.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use floodmark_nemesis::sim::Simulator;

use super::java::find_for_simulation;
use super::{Distribution, ProbedClasses, Runtime, cache_root};

/// The calls that simulated processes leave out. Each only keeps a metric that nothing reads back.
const OMITTED_CALLS: [&str; 9] = [
    // Yammer's meters are kept going by static threads, which would belong to a JVM's first broker.
    "com.yammer.metrics.core.Meter:scheduleAtFixedRate",
    "com.yammer.metrics.core.Meter:cancel",
    "com.yammer.metrics.core.Meter:update",
    "com.yammer.metrics.core.Histogram:update",
    // These only cost time.
    "kafka.network.RequestChannel$Request:update",
    "org.apache.kafka.clients.consumer.internals.FetchMetricsManager:record",
    "org.apache.kafka.clients.producer.internals.Sender$SenderMetrics:record",
    "org.apache.kafka.common.network.Selector:record",
    "org.apache.kafka.common.network.Selector$SelectorMetrics:record",
];

/// The file and the source of a class that releases before 1.0 need, and that JDK 25 lacks.
const DATATYPE_CONVERTER: (&str, &str) =
    ("DatatypeConverter.java", include_str!("../java/DatatypeConverter.java"));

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
    pub fn simulated_flags(
        &self,
        simulator: &Simulator,
        probed: Option<&ProbedClasses>,
    ) -> Result<Vec<OsString>> {
        let mut class_path = self.class_path(probed);
        if !self.release().is_at_least(1, 0) {
            let (file, source) = DATATYPE_CONVERTER;
            class_path.push(simulator.compile(file, source, ".".as_ref())?);
        }
        Ok(vec!["-cp".into(), std::env::join_paths(class_path)?])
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
