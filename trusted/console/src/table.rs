//! Lays text out in aligned columns for a terminal, with control characters escaped.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::inert::escape_for_terminal;

/// The greatest width to which a column is padded. A wider cell juts out of its column, rather than
/// making every row that wide.
const MAX_PADDED_WIDTH: usize = 120;

/// A table of text for a terminal. `Display` prints the headings, a line of dashes and the rows.
pub struct TextTable {
    /// The heading of each column, already escaped.
    headings: Vec<String>,
    /// The rows that `take_lines` has not returned yet, with their cells already escaped.
    pending_rows: Vec<Vec<String>>,
    /// Whether each column is aligned to the right.
    is_right_aligned: Vec<bool>,
    /// The width of each column in the lines that `take_lines` has returned. The list is empty
    /// until the headings have been returned.
    printed_widths: Vec<usize>,
}

impl TextTable {
    /// Makes a table with these column headings and no rows.
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let headings = escape_cells(headings);
        Self {
            is_right_aligned: vec![false; headings.len()],
            headings,
            pending_rows: Vec::new(),
            printed_widths: Vec::new(),
        }
    }

    /// Adds a row at the end of the table, and escapes the control characters in its cells.
    pub fn add_row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        self.pending_rows.push(escape_cells(cells));
    }

    /// Aligns the column with this index to the right, as suits numbers.
    pub fn align_right(&mut self, column: usize) {
        self.is_right_aligned[column] = true;
    }

    /// Returns the table's lines that no earlier call has returned, and forgets their rows. A table
    /// that is too long to hold is printed in parts this way. A column never narrows between parts.
    pub fn take_lines(&mut self) -> String {
        let lines = self.to_string();
        self.printed_widths = self.column_widths();
        self.pending_rows.clear();
        lines
    }

    /// Returns the width to which each column is padded: that of its widest cell so far.
    fn column_widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for (column, heading) in self.headings.iter().enumerate() {
            let printed_width = self.printed_widths.get(column).copied().unwrap_or(0);
            let mut width = heading.width().max(printed_width);
            for row in &self.pending_rows {
                if let Some(cell) = row.get(column) {
                    width = width.max(cell.width());
                }
            }
            widths.push(width.min(MAX_PADDED_WIDTH));
        }
        widths
    }

    /// Writes one line of the table, with each cell padded to its column's width.
    fn write_line(
        &self,
        out: &mut fmt::Formatter,
        cells: &[String],
        widths: &[usize],
    ) -> fmt::Result {
        let mut padded_cells = Vec::new();
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if self.is_right_aligned[column] {
                padded_cells.push(format!("{padding}{cell}"));
            } else {
                padded_cells.push(format!("{cell}{padding}"));
            }
        }
        writeln!(out, "{}", padded_cells.join("  ").trim_end())
    }
}

impl fmt::Display for TextTable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths = self.column_widths();
        let has_printed_headings = !self.printed_widths.is_empty();
        if !has_printed_headings {
            let dashes: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
            self.write_line(out, &self.headings, &widths)?;
            self.write_line(out, &dashes, &widths)?;
        }
        for row in &self.pending_rows {
            self.write_line(out, row, &widths)?;
        }
        Ok(())
    }
}

/// Escapes the control characters and invisible characters in each cell of a row.
fn escape_cells(cells: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    cells.into_iter().map(|cell| escape_for_terminal(cell.as_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_and_numbers_line_up() {
        let mut table = TextTable::new(["name", "n"]);
        table.add_row(["魚魚魚", "5"]);
        table.add_row(["e\u{301}\n", "100"]);
        table.align_right(1);
        assert_eq!(
            table.to_string(),
            "name      n\n------  ---\n魚魚魚    5\ne\u{301}\\n     100\n"
        );
    }
}
