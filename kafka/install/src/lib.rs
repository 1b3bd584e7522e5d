//! Gets Apache Kafka's releases, and finds a Java for each.
//!
//! A release's jars are in floodmark's cache, or in a distribution that the user unpacked. This is
//! apart from `floodmark-kafka` so that `floodmark setup` works in a build without librdkafka.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any release.

mod archive;
mod definitions;
mod draft;
mod format;
mod java;
mod maven;
mod probes;
mod release;
mod runtime;
mod simulation;
mod strategy;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

pub use definitions::Definitions;
pub use draft::Draft;
pub use format::{FormatOptions, Formatted};
pub use java::find_java;
pub use maven::download;
pub use probes::ProbedClasses;
pub use release::Release;
pub use runtime::Runtime;
pub use simulation::prepare_simulator;
pub use strategy::TruncationStrategy;

use floodmark_system::bad_input;

const LIBS: &str = "libs";

/// A Kafka release on this machine: a folder whose `libs/` has its jars.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub release: Release,
    pub home: PathBuf,
}

impl Distribution {
    /// The distribution in `home`. Its release is read from the name of the broker's jar.
    pub fn at(home: &Path) -> Result<Distribution, String> {
        let home = std::path::absolute(home).map_err(|error| error.to_string())?;
        if home.to_string_lossy().contains(':') {
            return Err(format!("Java cannot load jars from {}, for its colon", home.display()));
        }
        let version = |name: &str| {
            let (_scala, rest) = name.strip_prefix("kafka_")?.split_once('-')?;
            Some(rest.strip_suffix(".jar")?.split('-').next()?.to_owned())
        };
        let mut jars = fs::read_dir(home.join(LIBS)).into_iter().flatten().flatten();
        let version = (jars.find_map(|jar| version(jar.file_name().to_str()?)))
            .ok_or_else(|| format!("{} has no {LIBS}/kafka_*.jar", home.display()))?;
        Ok(Distribution { release: Release::exact(&version)?, home })
    }

    pub fn cached(release: &Release) -> Result<Distribution> {
        Distribution::at(&cache(release)?).map_err(|_| {
            bad_input(format!(
                "Kafka {release} is not set up; run `floodmark setup kafka {release}`, or give --set home=DIR"
            ))
        })
    }

    /// The folder that keeps what floodmark has worked out from these jars. A user's own jars may
    /// change, so they have no such folder.
    fn derived(&self) -> Option<PathBuf> {
        let cache = std::path::absolute(cache(&self.release).ok()?).ok()?;
        (cache == self.home).then(|| cache.join("derived"))
    }

    fn class_path(&self) -> PathBuf {
        self.home.join(LIBS).join("*")
    }
}

fn cache(release: &Release) -> Result<PathBuf> {
    Ok(releases_folder()?.join(release.to_string()))
}

/// The part of floodmark's cache that has a folder for each release.
fn releases_folder() -> Result<PathBuf> {
    Ok(cache_root()?.join("kafka"))
}

fn cache_root() -> Result<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("FLOODMARK_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("floodmark")))
        .or_else(|| Some(folder("HOME")?.join(".cache/floodmark")))
        .ok_or_else(|| bad_input("there is no folder for Kafka's jars; set FLOODMARK_CACHE"))
}
