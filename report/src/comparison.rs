//! The page above a set of runs: a table of verdicts, each held against what was expected.

use askama::Template;
use floodmark_checker::Verdict;

use crate::{Error, text};

/// The headline lists this many unexpected runs. The table marks them all.
const LISTED_SURPRISES: &usize = &8;

/// The same tests, run under several strategies, settings or builds.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// A command line that makes the same comparison again.
    pub command: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

/// One of the things compared.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub about: String,
}

/// One test, with a cell for each column.
#[derive(Clone, Debug)]
pub struct Row {
    pub name: String,
    pub title: String,
    pub cells: Vec<Cell>,
}

/// One run.
#[derive(Clone, Debug)]
pub struct Cell {
    /// `None` if floodmark itself failed.
    pub verdict: Option<Verdict>,
    /// A few words, such as the kinds of anomaly found.
    pub detail: String,
    pub as_expected: bool,
    /// The path of the run's report, relative to the page and not yet encoded. Empty if it has none.
    pub link: String,
}

/// Draws a comparison as one HTML page that needs no network.
///
/// # Errors
///
/// If a row does not have one cell for each column.
pub fn comparison_page(comparison: &Comparison) -> Result<String, Error> {
    let mut rows = Vec::new();
    for row in &comparison.rows {
        let (cells, columns) = (row.cells.len(), comparison.columns.len());
        if cells != columns {
            let cells = text::counted(cells as u64, "cell", "cells");
            let columns = text::counted(columns as u64, "column", "columns");
            return Err(Error::new(format!("row {} has {cells} for {columns}", row.name)));
        }
        let cells = row.cells.iter().zip(&comparison.columns);
        rows.push((
            row,
            cells.map(|(cell, column)| Entry::new(row, column, cell)).collect::<Vec<_>>(),
        ));
    }

    let entries = || rows.iter().flat_map(|(_, entries)| entries);
    let runs = entries().count() as u64;
    let surprises: Vec<_> = entries().filter(|entry| !entry.as_expected).collect();
    let headline = match (runs, surprises.len()) {
        (0, _) => "Nothing was run".to_owned(),
        (1, 0) => "The run came out as expected".to_owned(),
        (_, 0) => format!("All {} runs came out as expected", text::grouped(runs)),
        (_, count) => format!(
            "{count} of {} did not come out as expected",
            text::counted(runs, "run", "runs")
        ),
    };
    let cells = comparison.rows.iter().flat_map(|row| &row.cells);
    let foreseen = cells
        .filter(|cell| cell.as_expected && cell.verdict == Some(Verdict::Invalid))
        .count() as u64;
    Page { comparison, headline, runs, foreseen, surprises, rows: &rows }
        .render()
        .map_err(Error::new)
}

#[derive(Template)]
#[template(path = "comparison.html", whitespace = "minimize")]
struct Page<'a> {
    comparison: &'a Comparison,
    headline: String,
    runs: u64,
    /// How many runs were invalid, as expected.
    foreseen: u64,
    surprises: Vec<&'a Entry<'a>>,
    rows: &'a [(&'a Row, Vec<Entry<'a>>)],
}

/// A cell as it is shown.
struct Entry<'a> {
    row: &'a str,
    column: &'a str,
    class: &'static str,
    sign: char,
    word: &'static str,
    detail: &'a str,
    as_expected: bool,
    href: String,
}

impl<'a> Entry<'a> {
    fn new(row: &'a Row, column: &'a Column, cell: &'a Cell) -> Self {
        let (class, sign, word) = match cell.verdict {
            Some(Verdict::Valid) => ("kept", '✓', "valid"),
            Some(Verdict::Invalid) => ("foreseen", '✕', "invalid"),
            Some(Verdict::Unknown) => ("foreseen", '?', "unknown"),
            None => ("foreseen", '–', "floodmark failed"),
        };
        let (class, sign) = if cell.as_expected { (class, sign) } else { ("surprise", '▲') };
        Entry {
            row: &row.name,
            column: &column.name,
            class,
            sign,
            word,
            detail: &cell.detail,
            as_expected: cell.as_expected,
            href: text::relative_url(&cell.link),
        }
    }
}
