//! The scenarios that are built into the binary, from `scenarios/`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use floodmark_words::unknown_word;

use super::{Origin, Scenario, Source};
use crate::exit::bad_input;
use crate::system::System;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

fn parse(&(name, text): &(&str, &str)) -> Result<Scenario> {
    Scenario::parse(name, Source::new(format!("scenarios/{name}.toml"), text), Origin::Library)
}

pub(crate) fn all() -> Result<Vec<Scenario>> {
    FILES.iter().map(parse).collect()
}

/// The scenarios that `name` stands for: `all` that suit the `chosen` target, one that is built in,
/// or a file relative to `folder`.
pub(crate) fn select(
    name: &Path,
    folder: &Path,
    chosen: impl FnOnce() -> Result<Arc<dyn System>>,
) -> Result<Vec<Scenario>> {
    match name.to_str() {
        Some("all") => {
            let target = chosen()?;
            let mut scenarios = all()?;
            scenarios.retain(|scenario| scenario.suits(target.describe()));
            if scenarios.is_empty() {
                return Err(bad_input(format!(
                    "no built-in scenario is for {}; name scenario files in place of `all`",
                    target.describe().name
                )));
            }
            Ok(scenarios)
        }
        _ if name.extension().is_some() || name.components().count() > 1 => {
            Ok(vec![read(&folder.join(name))?])
        }
        _ => Ok(vec![find(name)?]),
    }
}

fn read(path: &Path) -> Result<Scenario> {
    refuse_misnamed("scenario", path, FILES)?;
    Scenario::read(path)
}

/// Refuses a file that is missing, where the name of one of the built-in `files` may be meant.
pub(crate) fn refuse_misnamed(what: &str, path: &Path, files: &[(&str, &str)]) -> Result<()> {
    match files.iter().find(|(name, _)| path.file_stem().is_some_and(|stem| stem == *name)) {
        Some((name, _)) if matches!(path.try_exists(), Ok(false)) => Err(bad_input(format!(
            "there is no file {}; did you mean the built-in {what} `{name}`?",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// The built-in scenario of that name, or else the file at that path.
pub(crate) fn find(name: &Path) -> Result<Scenario> {
    if let Some(file) = FILES.iter().find(|(known, _)| name == Path::new(known)) {
        return parse(file);
    }
    if Source::is_path(name) {
        return read(name);
    }
    Err(bad_input(unknown_word(
        "scenario",
        &name.to_string_lossy(),
        FILES.iter().map(|(known, _)| *known),
    )))
}
