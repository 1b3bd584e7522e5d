//! The scenarios that are built into the binary, from `scenarios/`.

use std::path::Path;

use anyhow::Result;
use floodmark_nemesis::schedule::unknown_word;

use super::{Origin, Scenario, Source};
use crate::exit::bad_input;
use crate::run::Choices;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

fn parse(&(name, text): &(&str, &str)) -> Result<Scenario> {
    Scenario::parse(name, Source::new(format!("scenarios/{name}.toml"), text), Origin::Library)
}

pub(crate) fn all() -> Result<Vec<Scenario>> {
    FILES.iter().map(parse).collect()
}

/// The scenarios that `name` stands for: `all` that suit the chosen target, one that is built in, or a file relative to `folder`.
pub(crate) fn select(name: &Path, folder: &Path, choices: &Choices) -> Result<Vec<Scenario>> {
    match name.to_str() {
        Some("all") => {
            let target = choices.target(None)?;
            Ok(all()?.into_iter().filter(|scenario| scenario.suits(target.describe())).collect())
        }
        _ if name.extension().is_some() || name.components().count() > 1 => {
            Ok(vec![Scenario::read(&folder.join(name))?])
        }
        _ => Ok(vec![find(name)?]),
    }
}

/// The built-in scenario of that name, or else the file at that path.
pub(crate) fn find(name: &Path) -> Result<Scenario> {
    if let Some(file) = FILES.iter().find(|(known, _)| name == Path::new(known)) {
        return parse(file);
    }
    if Source::is_path(name) {
        return Scenario::read(name);
    }
    Err(bad_input(unknown_word(
        "scenario",
        &name.to_string_lossy(),
        FILES.iter().map(|(known, _)| *known),
    )))
}
