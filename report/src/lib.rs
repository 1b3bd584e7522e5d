//! This crate draws floodmark's HTML pages. [`run_page`] shows one history and its verdict,
//! [`comparison_page`] shows a table of runs, [`night`] shows a nightly campaign, and [`audit`]
//! shows what each failure of an audit did to a cluster.
//!
//! A page is one file that needs neither the network nor JavaScript. Rust code prepares the data,
//! and a template in `templates/` escapes it and lays it out. Styles and scripts are in `assets/`.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any
//! release.

pub mod audit;
mod comparison;
pub mod night;
mod run;
mod text;

pub use comparison::{
    Column, Comparison, Measured, Row, Run, Smallest, Statistics, comparison_page,
};
pub use run::run_page;

/// The error that is returned when a page cannot be drawn.
#[derive(Debug, thiserror::Error)]
#[error("cannot draw the report: {0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Error(cause.to_string())
    }
}

/// This module embeds the style sheets and scripts that the templates copy into each page.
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
