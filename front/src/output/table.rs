//! Aligned columns of text that cannot act on the terminal.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::inert::inert;

/// A wider cell juts out, rather than making every row that wide.
const MAX_PADDED_WIDTH: usize = 120;

pub struct Table {
    /// The headings come first.
    rows: Vec<Vec<String>>,
    right_aligned: Vec<bool>,
    /// The widths of the lines that have been taken. It is empty until the headings have been.
    widths_so_far: Vec<usize>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut table =
            Self { rows: Vec::new(), right_aligned: Vec::new(), widths_so_far: Vec::new() };
        table.row(headings);
        table.right_aligned = vec![false; table.rows[0].len()];
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| inert(cell.as_ref())).collect());
    }

    pub fn align_right(&mut self, column: usize) {
        self.right_aligned[column] = true;
    }

    /// For a table too long to hold: the lines that have not been taken yet. A column never narrows.
    pub fn take_lines(&mut self) -> String {
        let lines = self.to_string();
        self.widths_so_far = self.widths();
        self.rows.truncate(1);
        lines
    }

    fn widths(&self) -> Vec<usize> {
        let width_of = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| Some(row.get(column)?.width()));
            cells.chain(self.widths_so_far.get(column).copied()).max()
        };
        (0..self.right_aligned.len())
            .map(|at| width_of(at).unwrap_or(0).min(MAX_PADDED_WIDTH))
            .collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths = self.widths();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        let headings = [&self.rows[0], &rule].into_iter().filter(|_| self.widths_so_far.is_empty());
        for row in headings.chain(&self.rows[1..]) {
            let cells =
                row.iter().zip(&widths).zip(&self.right_aligned).map(|((cell, width), &right)| {
                    let padding = " ".repeat(width.saturating_sub(cell.width()));
                    if right { padding + cell } else { format!("{cell}{padding}") }
                });
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_and_numbers_line_up() {
        let mut table = Table::new(["name", "n"]);
        table.row(["魚魚魚", "5"]);
        table.row(["e\u{301}\n", "100"]);
        table.align_right(1);
        assert_eq!(
            table.to_string(),
            "name      n\n------  ---\n魚魚魚    5\ne\u{301}\\n     100\n"
        );
    }
}
