//! Finds a Java that can run a Kafka release.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use anyhow::Result;
use floodmark_nemesis::sim::Simulator;
use floodmark_system::bad_input;

use super::Release;

/// Where Linux distributions put each Java.
const SYSTEM_FOLDER: &str = "/usr/lib/jvm";

/// Returns `chosen` if it can run the release. With none chosen, this takes the first Java that can
/// in `JAVA_HOME`, on PATH or in the system's folder.
pub fn find_java(release: &Release, chosen: Option<&Path>) -> Result<PathBuf> {
    find(&format!("Kafka {release}"), release.java(), chosen)
}

/// Finds the JDK that a simulation needs, as [`find_java`] does.
pub(super) fn find_for_simulation(chosen: Option<&Path>) -> Result<PathBuf> {
    find("the simulation", Simulator::JAVA_VERSION..=Simulator::JAVA_VERSION, chosen)
}

pub(super) fn find_for_probes(chosen: Option<&Path>) -> Result<PathBuf> {
    find("a fault at a point", Simulator::JAVA_VERSION..=Simulator::JAVA_VERSION, chosen)
}

/// Finds a Java of a `wanted` version. `user` is what the error says needs it.
fn find(user: &str, wanted: RangeInclusive<u32>, chosen: Option<&Path>) -> Result<PathBuf> {
    let mut seen = Vec::new();
    for java in chosen.map_or_else(candidates, |path| vec![path.into()]) {
        match version(&java) {
            Some(version) if wanted.contains(&version) => return Ok(java),
            Some(version) if !seen.contains(&version.to_string()) => seen.push(version.to_string()),
            _ => {}
        }
    }
    let needed = match wanted.into_inner() {
        (least, u32::MAX) => format!("{least} or later"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    let found = match (chosen, seen.as_slice()) {
        (Some(path), []) => format!("{} is no Java that runs", path.display()),
        (Some(path), [version, ..]) => format!("{} is Java {version}", path.display()),
        (None, []) => "there is no Java here".into(),
        (None, versions) => format!("there is only Java {} here", versions.join(" and ")),
    };
    Err(bad_input(format!(
        "{user} needs Java {needed}, and {found}; put one anywhere on PATH, or give --set java=PATH"
    )))
}

fn candidates() -> Vec<PathBuf> {
    let home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let system = fs::read_dir(SYSTEM_FOLDER).into_iter().flatten().flatten();
    let mut system: Vec<_> = system.map(|entry| entry.path().join("bin")).collect();
    system.sort();
    let folders = home.into_iter().chain(env::split_paths(&path)).chain(system);
    let programs = folders.filter_map(|folder| std::path::absolute(folder.join("java")).ok());
    programs.filter(|java| java.is_file()).collect()
}

/// The major version of a Java. Each Java is asked only once, since a campaign plans thousands of
/// runs.
fn version(java: &Path) -> Option<u32> {
    static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Option<u32>>>> = LazyLock::new(Mutex::default);
    *KNOWN.lock().ok()?.entry(java.into()).or_insert_with(|| {
        let output = Command::new(java).arg("-version").stdin(Stdio::null()).output().ok()?;
        read_version(&String::from_utf8_lossy(&output.stderr))
    })
}

fn read_version(printed: &str) -> Option<u32> {
    let (_, version) = printed.split_once(" version \"")?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_numbering_are_read() {
        assert_eq!(read_version("openjdk version \"1.8.0_412\"\nOpenJDK"), Some(8));
        assert_eq!(read_version("Picked up X\nopenjdk version \"17.0.15\" 2025-04-15"), Some(17));
        assert_eq!(read_version("java version \"25\""), Some(25));
        assert_eq!(read_version("usage: java"), None);
    }

    #[test]
    fn a_java_that_does_not_run_is_named_with_the_one_that_is_needed() {
        let error = find_java(&"0.10".parse().unwrap(), Some(Path::new("/no/java"))).unwrap_err();
        let wanted = "Kafka 0.10.2.2 needs Java 8, and /no/java is no Java that runs";
        assert!(error.to_string().starts_with(wanted), "{error}");
    }
}
