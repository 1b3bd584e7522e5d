//! floodmark's HTML pages: [`run_page`] for one history and its verdict, [`comparison_page`] for
//! a table of runs, [`night`] for a campaign, and [`audit`] for a list of failures.
//!
//! A page is one file that needs neither the network nor JavaScript. Its markup is in `templates/`,
//! which escape every text, and its styles and script are in `assets/`.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any release.

pub mod audit;
mod comparison;
pub mod night;
mod run;
mod text;

pub use comparison::{
    Column, Comparison, Measured, Row, Run, Smallest, Statistics, comparison_page,
};
pub use run::run_page;

/// A page could not be drawn.
#[derive(Debug, thiserror::Error)]
#[error("cannot draw the report: {0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Error(cause.to_string())
    }
}

mod assets {
    pub(crate) const ADDRESS_JS: &str = include_str!("../assets/address.js");
    pub(crate) const TIMELINE_JS: &str = include_str!("../assets/timeline.js");
    pub(crate) const STORY_CSS: &str = include_str!("../assets/story.css");
    pub(crate) const ANOMALIES_CSS: &str = include_str!("../assets/anomalies.css");
    pub(crate) const ANOMALIES_JS: &str = include_str!("../assets/anomalies.js");
    pub(crate) const AUDIT_CSS: &str = include_str!("../assets/audit.css");
    pub(crate) const BASE_CSS: &str = include_str!("../assets/base.css");
    pub(crate) const COMPARISON_CSS: &str = include_str!("../assets/comparison.css");
    pub(crate) const NIGHT_CSS: &str = include_str!("../assets/night.css");
    pub(crate) const RUN_CSS: &str = include_str!("../assets/run.css");
    pub(crate) const TIMELINE_CSS: &str = include_str!("../assets/timeline.css");
    pub(crate) const PAGE_JS: &str = include_str!("../assets/page.js");
}
