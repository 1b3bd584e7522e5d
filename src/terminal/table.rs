//! Lays out text in columns.

use clap::builder::styling::Style;

use super::harmless;

/// Rows of styled cells, aligned on the left.
pub(crate) fn table(rows: &[Vec<(Style, String)>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let mut lines = String::new();
    for row in rows {
        for (column, (style, text)) in row.iter().enumerate() {
            let padding =
                if column + 1 == row.len() { 0 } else { widths[column] + 2 - text.chars().count() };
            lines += &format!("{style}{}{style:#}{:padding$}", harmless(text), "");
        }
        lines.push('\n');
    }
    lines
}
