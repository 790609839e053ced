//! Writes result rows as JSON, JSON Lines or CSV for the command `query --all`. No value is
//! truncated, and each is spelt as in a page that is printed at the terminal.

use rusqlite::{Row, types::ValueRef};
use shop_sql_messages::{csv, json::write_json, replies::ResultCell, streaming::RowFormat};

use super::cells::{CellWarnings, value_to_cell};

/// Writes a query's rows, one by one, into a buffer of JSON, JSON Lines or CSV text.
pub struct RowTextWriter {
    /// The output format of the rows.
    format: RowFormat,
    /// The number of columns in each row.
    column_count: usize,
    /// The text that has been written since the caller last cleared this buffer.
    pub buffer: Vec<u8>,
    /// The number of rows that have been written in all.
    pub row_count: u64,
    /// What the user must be warned of about the values that have been written.
    pub cell_warnings: CellWarnings,
    /// Whether a CSV field got a leading `'`, lest a spreadsheet run it as a formula.
    pub has_escaped_formulas: bool,
    /// Whether a CSV row is an empty line, because its only column is NULL.
    pub has_empty_lines: bool,
}

impl RowTextWriter {
    /// Makes a writer of rows, and writes the header with the columns' names.
    pub fn new(format: RowFormat, column_names: &[&str]) -> Self {
        let mut writer = Self {
            format,
            column_count: column_names.len(),
            buffer: Vec::new(),
            row_count: 0,
            cell_warnings: CellWarnings::default(),
            has_escaped_formulas: false,
            has_empty_lines: false,
        };
        writer.write_if_json(r#"{"columns":"#);
        writer.write_record(column_names.iter().map(|name| ValueRef::Text(name.as_bytes())));
        writer.write_if_json(r#","rows":["#);
        writer
    }

    /// Writes one result row to the buffer.
    pub fn write_row(&mut self, row: &Row) {
        self.write_if_json(if self.row_count == 0 { "\n" } else { ",\n" });
        self.row_count += 1;
        self.write_record((0..self.column_count).map(|column| row.get_ref_unwrap(column)));
    }

    /// Writes what follows the last row: in JSON the row counts, and in other formats nothing.
    pub fn write_footer(&mut self) {
        let rows = self.row_count;
        self.write_if_json(&format!(
            "\n],\"returnedRows\":{rows},\"hasMore\":false,\"totalRows\":{rows}}}\n"
        ));
    }

    /// Writes `text` to the buffer only if the output is one JSON document.
    fn write_if_json(&mut self, text: &str) {
        if self.format == RowFormat::Json {
            self.buffer.extend_from_slice(text.as_bytes());
        }
    }

    /// Writes the values of one row, or the columns' names, in the output format.
    fn write_record<'a>(&mut self, values: impl Iterator<Item = ValueRef<'a>>) {
        match self.format {
            RowFormat::Csv { keeps_formulas: raw } => self.write_csv_record(values, raw),
            _ => self.write_json_array(values),
        }
    }

    /// Writes values as one JSON array, which in JSON Lines also ends its line.
    fn write_json_array<'a>(&mut self, values: impl Iterator<Item = ValueRef<'a>>) {
        for (column, value) in values.enumerate() {
            self.buffer.push(if column == 0 { b'[' } else { b',' });
            let cell = value_to_cell(value, usize::MAX, &mut self.cell_warnings);
            write_json(&mut self.buffer, &cell);
        }
        self.buffer.push(b']');
        if self.format != RowFormat::Json {
            self.buffer.push(b'\n');
        }
    }

    /// Writes values as one line of CSV. With `is_raw`, a text keeps its exact bytes, even if it is
    /// not UTF-8 or looks like a spreadsheet formula.
    fn write_csv_record<'a>(&mut self, values: impl Iterator<Item = ValueRef<'a>>, is_raw: bool) {
        csv::write_csv_record(&mut self.buffer, values, |out, value| match value {
            ValueRef::Null if self.column_count == 1 => self.has_empty_lines = true,
            ValueRef::Null => {}
            ValueRef::Integer(integer) => write_json(out, &integer),
            ValueRef::Text(text) if is_raw => csv::write_csv_text_field(out, text),
            _ => match value_to_cell(value, usize::MAX, &mut self.cell_warnings) {
                ResultCell::Text(text) if !is_raw && csv::looks_like_a_formula(&text) => {
                    self.has_escaped_formulas = true;
                    csv::write_csv_text_field(out, format!("'{text}").as_bytes());
                }
                ResultCell::Text(text) => csv::write_csv_text_field(out, text.as_bytes()),
                ResultCell::Blob { blob, .. } => {
                    out.extend_from_slice(b"x'");
                    out.extend_from_slice(blob.as_bytes());
                    out.push(b'\'');
                }
                number => write_json(out, &number),
            },
        });
    }
}
