//! The `list` command, which shows the scenarios, settings, faults and so on that floodmark has.

use std::path::Path;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_node::Strategy;
use floodmark_system::{Builder, Setting, refuse};

use crate::campaign::nightly::Campaign;
use crate::exit::Exit;
use crate::scenario::library;
use crate::system::Choice;
use crate::terminal;
use crate::terminal::PLAIN;

/// Show the scenarios, campaigns, strategies, settings, faults and anomalies on offer
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark list
  floodmark list scenarios
  floodmark list settings --target kafka")]
pub(super) struct List {
    /// Only this part
    part: Option<Part>,

    /// Only the settings of builtin, kafka, nats or a target file
    #[arg(long, value_parser = |name: &str| Choice::parse(name, Path::new("")))]
    target: Option<Choice>,
}

/// A section of what `list` prints.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Part {
    Scenarios,
    Campaigns,
    Strategies,
    Settings,
    Faults,
    Anomalies,
}

impl List {
    pub(super) fn execute(self) -> Result<Exit> {
        if self.target.is_some() && self.part.is_some_and(|part| part != Part::Settings) {
            refuse!("only settings are listed by target; drop --target");
        }
        let only = self.part.or(self.target.as_ref().map(|_| Part::Settings));
        let parts = <Part as clap::ValueEnum>::value_variants().iter();
        let parts = parts.filter(|&&part| only.is_none_or(|only| only == part));
        terminal::print(&parts.map(|&part| self.show(part)).collect::<Result<String>>()?)?;
        Ok(Exit::Pass)
    }

    fn show(&self, part: Part) -> Result<String> {
        let entries: Vec<[String; 2]> = match part {
            Part::Scenarios => {
                library::all()?.iter().map(|one| [one.name.clone(), one.title.clone()]).collect()
            }
            Part::Campaigns => {
                let entry = |name: &str| Ok([name.into(), Campaign::title_of(name)?]);
                Campaign::names().map(entry).collect::<Result<_>>()?
            }
            Part::Strategies => {
                Strategy::all().map(|one| [one.to_string(), one.summary().into()]).collect()
            }
            Part::Settings => {
                let if_built = |target: &Choice| Some(settings(target, &*target.builder().ok()?));
                return Ok(match &self.target {
                    Some(target) => settings(target, &*target.builder()?),
                    None => Choice::NAMED.iter().filter_map(if_built).collect(),
                });
            }
            Part::Faults => {
                crate::fault::ALL.iter().map(|kind| [kind.to_string(), kind.about.into()]).collect()
            }
            Part::Anomalies => {
                Kind::ALL.iter().map(|kind| [kind.to_string(), kind.describe().into()]).collect()
            }
        };
        Ok(section(part, "", entries))
    }
}

fn settings(target: &Choice, builder: &dyn Builder) -> String {
    let row = |Setting { name, default, meaning }| [name, default, meaning.into()];
    let rows: Vec<_> = builder.settings().into_iter().map(row).collect();
    let rest = if rows.is_empty() { ": none" } else { ", with their defaults" };
    section(Part::Settings, &terminal::harmless(&format!(" of {target}{rest}")), rows)
}

fn section<const N: usize>(part: Part, scope: &str, rows: Vec<[String; N]>) -> String {
    let row = |mut cells: [String; N]| {
        cells[0].insert_str(0, "  ");
        cells.map(|cell| (PLAIN, cell)).into()
    };
    let (heading, rows): (_, Vec<_>) = (PLAIN.bold(), rows.into_iter().map(row).collect());
    format!("{heading}{part:?}{heading:#}{scope}\n{}\n", terminal::table(&rows))
}
