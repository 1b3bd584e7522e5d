//! Makes copies of a release's classes that have a probe at the start of each method.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use floodmark_system::Point;

use super::java::find_for_probes;
use super::{LIBS, Runtime, simulation};

const WRITER: (&str, &str) = ("ProbeWriter.java", include_str!("../java/ProbeWriter.java"));
/// The classes that run inside the broker, on whatever Java that has.
const PROBE_SOURCES: [(&str, &str); 3] = [
    ("Probe.java", include_str!("../java/floodmark/probe/Probe.java")),
    ("Trap.java", include_str!("../java/floodmark/probe/Trap.java")),
    ("Traps.java", include_str!("../java/floodmark/probe/Traps.java")),
];
/// The class that 3.1 renamed, under its old name and its new one.
const RENAMED: [&str; 2] = ["Log.", "UnifiedLog."];

/// A release's classes with probes. They go before its jars on the class path.
pub struct ProbedClasses {
    pub folder: PathBuf,
    pub points: Arc<[Point]>,
}

impl ProbedClasses {
    /// The class that starts a node with probes. Its arguments are the folder of the node's traps,
    /// and then the node's own main class.
    pub const LAUNCHER: &str = "floodmark.probe.Probe";
}

impl Runtime {
    /// Makes the classes with probes, unless the cache has them. That takes some seconds.
    pub fn probed_classes(&self) -> Result<ProbedClasses> {
        let jdk = find_for_probes(Some(&self.java)).or_else(|_| find_for_probes(None))?;
        let jars = self.jars()?;
        let versions: Vec<_> = jars.iter().map(|jar| fs::metadata(jar).ok()).collect();
        let versions = versions.iter().flatten().map(|file| (file.len(), file.modified().ok()));
        let made_from = (WRITER, PROBE_SOURCES, &jars, Vec::from_iter(versions));
        let folder =
            simulation::prepare_simulator(Some(&jdk))?.make("probes", made_from, |tools| {
                tools.compile(&PROBE_SOURCES, ["--release", "8", "-nowarn"])?;
                tools.run(WRITER, &jars)
            })?;
        let points = read_points(&folder.join("points"))?;
        Ok(ProbedClasses { folder, points })
    }

    fn jars(&self) -> Result<Vec<PathBuf>> {
        let files = fs::read_dir(self.distribution.home.join(LIBS))?.flatten().map(|it| it.path());
        let mut jars: Vec<_> = files.filter(|it| it.extension() == Some("jar".as_ref())).collect();
        jars.sort();
        Ok(jars)
    }
}

fn read_points(file: &Path) -> Result<Arc<[Point]>> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let point = |line: &str| {
        let (name, is_shared) = line.split_once(' ')?;
        let [old, new] = RENAMED;
        let renamed = |from: &str, to: &str| Some(format!("{to}{}", name.strip_prefix(from)?));
        Some(Point {
            name: name.into(),
            other_name: renamed(old, new).or_else(|| renamed(new, old)),
            touches_shared_state: is_shared == "true",
        })
    };
    Ok(text.lines().filter_map(point).collect())
}
