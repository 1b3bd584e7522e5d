//! Where a release's jars are: in floodmark's cache, or in a distribution that the user unpacked.

#[cfg(feature = "kafka")]
mod archive;
#[cfg(feature = "kafka")]
mod definitions;
mod draft;
#[cfg(feature = "kafka")]
mod format;
mod java;
mod maven;
mod release;
#[cfg(feature = "kafka")]
mod runtime;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

#[cfg(feature = "kafka")]
pub(crate) use definitions::Definitions;
pub(crate) use draft::Draft;
#[cfg(feature = "kafka")]
pub(crate) use format::Formatted;
pub(crate) use java::find_java;
pub(crate) use maven::download;
pub(crate) use release::Release;
#[cfg(feature = "kafka")]
pub(crate) use runtime::Runtime;

use crate::exit::bad_input;

const LIBS: &str = "libs";

#[derive(Clone, Debug)]
pub(crate) struct Distribution {
    pub(crate) release: Release,
    pub(crate) home: PathBuf,
}

impl Distribution {
    /// The release is read from the name of the broker's jar.
    pub(crate) fn at(home: &Path) -> Result<Distribution, String> {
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

    pub(crate) fn cached(release: &Release) -> Result<Distribution> {
        Distribution::at(&cache(release)?).map_err(|_| {
            bad_input(format!(
                "Kafka {release} is not set up; run `floodmark setup kafka {release}`, or give --set home=DIR"
            ))
        })
    }

    /// Where what was worked out from its jars is kept. A user's own jars may change, so they have none.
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
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = folder("FLOODMARK_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("floodmark")))
        .or_else(|| Some(folder("HOME")?.join(".cache/floodmark")))
        .ok_or_else(|| bad_input("there is no folder for Kafka's jars; set FLOODMARK_CACHE"))?;
    Ok(root.join("kafka"))
}
