//! The `list` command, which shows the scenarios, settings, faults and so on that floodmark has.

use std::path::Path;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_node::Strategy;
use floodmark_system::{Builder, Description, Point, Setting, refuse};

use super::flags::setting;
use crate::campaign::nightly::Campaign;
use crate::exit::Exit;
use crate::run::Choices;
use crate::scenario::library;
use crate::system::Choice;
use crate::terminal;
use crate::terminal::PLAIN;

/// Show the scenarios, campaigns, strategies, settings, faults and anomalies on offer
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark list
  floodmark list scenarios
  floodmark list settings --target kafka
  floodmark list points --target kafka --set version=3.9")]
pub(super) struct List {
    /// Only this part
    part: Option<Part>,

    /// Only the settings, or the points, of builtin, kafka, nats or a target file
    #[arg(long, value_parser = |name: &str| Choice::parse(name, Path::new("")))]
    target: Option<Choice>,

    /// A setting of the target whose points are listed, such as version=3.9
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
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
    /// The methods at which `stall-at` and `crash-at` can wait; listed only on request
    Points,
}

impl List {
    pub(super) fn execute(self) -> Result<Exit> {
        if self.part != Some(Part::Points) {
            if self.target.is_some() && self.part.is_some_and(|part| part != Part::Settings) {
                refuse!("only settings and points are listed by target; drop --target");
            } else if !self.settings.is_empty() {
                refuse!("only points depend on a setting; drop --set");
            }
        }
        let only = self.part.or(self.target.as_ref().map(|_| Part::Settings));
        let parts = <Part as clap::ValueEnum>::value_variants().iter();
        let parts = parts.filter(|&&part| only.map_or(part != Part::Points, |only| only == part));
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
            Part::Points => return self.points(),
        };
        Ok(section(part, "", entries))
    }

    fn points(&self) -> Result<String> {
        let target = self.target.clone();
        let choices = Choices { target, settings: self.settings.clone(), ..Choices::default() };
        let system = choices.target(None)?;
        let Description { name, version, .. } = system.describe();
        let Some(points) = system.clone().parts().points else {
            refuse!("{name} has no points inside its nodes; give --target kafka");
        };
        let row = |point: &Point| {
            let note = if point.touches_shared_state { "touches shared state" } else { "" };
            [point.name.clone(), note.into()]
        };
        let rows = points.list()?.iter().map(row).collect();
        Ok(section(Part::Points, &format!(" of {name} {version}"), rows))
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
