//! `floodmark list`.

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_node::{Settings, Strategy};

use crate::campaign::nightly::Campaign;
use crate::exit::Exit;
use crate::scenario::library;
use crate::terminal::{self, PLAIN};

/// Show the scenarios, campaigns, strategies, settings, faults and anomalies on offer
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark list
  floodmark list scenarios")]
pub(super) struct List {
    /// Only this part
    part: Option<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Part {
    Scenarios,
    Campaigns,
    Strategies,
    Settings,
    Faults,
    Anomalies,
}

impl Part {
    /// Each name, and a line about it.
    fn entries(self) -> Result<Vec<(String, String)>> {
        Ok(match self {
            Part::Scenarios => {
                library::all()?.iter().map(|one| (one.name.clone(), one.title.clone())).collect()
            }
            Part::Campaigns => {
                let entry = |name: &str| Ok((name.into(), Campaign::title_of(name)?));
                Campaign::names().map(entry).collect::<Result<_>>()?
            }
            Part::Strategies => {
                Strategy::all().map(|one| (one.to_string(), one.summary().into())).collect()
            }
            Part::Settings => Settings::default()
                .entries()
                .into_iter()
                .map(|(key, value)| (key.into(), format!("default {value}")))
                .collect(),
            Part::Faults => {
                crate::fault::ALL.iter().map(|kind| (kind.to_string(), kind.about.into())).collect()
            }
            Part::Anomalies => {
                Kind::ALL.iter().map(|kind| (kind.to_string(), kind.describe().into())).collect()
            }
        })
    }
}

impl List {
    pub(super) fn execute(self) -> Result<Exit> {
        let mut text = String::new();
        for &part in <Part as clap::ValueEnum>::value_variants() {
            if self.part.is_none_or(|only| only == part) {
                let row = |(name, about)| vec![(PLAIN, format!("  {name}")), (PLAIN, about)];
                let rows: Vec<_> = part.entries()?.into_iter().map(row).collect();
                let heading = PLAIN.bold();
                let scope = match part {
                    Part::Settings => " of the built-in log; other targets have their own",
                    _ => "",
                };
                text +=
                    &format!("{heading}{part:?}{heading:#}{scope}\n{}\n", terminal::table(&rows));
            }
        }
        terminal::print(&text)?;
        Ok(Exit::Pass)
    }
}
