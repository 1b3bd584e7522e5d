//! This module draws `report.html`, the page of one run.
//!
//! The page opens with a summary of the verdict. Below that come the replicas' logs, the anomalies,
//! a timeline, and the lists of steps and faults. Each section has a module here that prepares its
//! data from the history and the checker's outcome, and a template that shows it.

mod anomalies;
mod axis;
mod coverage;
mod event_row;
mod event_table;
mod faults;
mod logs;
mod promise;
mod summary;
mod timeline;
mod trace;

use askama::Template;
use floodmark_checker::{History, Outcome};

use crate::Error;
use anomalies::AnomalyGroup;
use summary::RunSummary;
use timeline::Timeline;
use trace::Trace;

/// Draws a history and its verdict as one HTML page that needs no network.
///
/// `name` is the file or folder that was judged. The page's size does not grow with the number of
/// calls or samples: it grows only by a line for each fault and for each step of a scenario.
pub fn run_page(history: &History, outcome: &Outcome, name: &str) -> Result<String, Error> {
    let trace = Trace::new(history);
    let faults = faults::all(&trace);
    let page = RunPage {
        summary: RunSummary::new(&trace, outcome, &faults, name),
        logs: logs::section(&trace, outcome)?,
        groups: anomalies::groups(&trace, outcome),
        timeline: Timeline::new(&trace, outcome, &faults)?,
        faults: faults.iter().map(|fault| fault.entry(trace.axis, faults.len())).collect(),
        steps: trace.steps().collect(),
    };
    page.render().map_err(Error::new)
}

/// The data of the template that draws a run's page, with a field for each section.
#[derive(Template)]
#[template(path = "run/page.html", whitespace = "minimize")]
struct RunPage<'a> {
    summary: RunSummary<'a>,
    logs: Option<String>,
    groups: Vec<AnomalyGroup<'a>>,
    /// The timeline, or `None` if the history's events have no times to tell them apart.
    timeline: Option<Timeline>,
    faults: Vec<faults::Entry>,
    steps: Vec<trace::ScenarioStep<'a>>,
}
