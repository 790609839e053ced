//! Rows with whole cells as JSON or CSV, in the spelling that a page has at the terminal.

use rusqlite::{Row, types::ValueRef};
use shop_sql_messages::{csv, json::write_json, replies::Cell, streaming::RowFormat};

use super::cells::{Losses, cell};

pub struct RowText {
    format: RowFormat,
    width: usize,
    /// What has been written since the caller last cleared it.
    pub bytes: Vec<u8>,
    pub rows: u64,
    pub losses: Losses,
    pub has_escaped_formulas: bool,
    /// Whether some row of CSV has one column, which is NULL.
    pub has_empty_lines: bool,
}

impl RowText {
    pub fn new(format: RowFormat, columns: &[&str]) -> Self {
        let mut text = Self {
            format,
            width: columns.len(),
            bytes: Vec::new(),
            rows: 0,
            losses: Losses::default(),
            has_escaped_formulas: false,
            has_empty_lines: false,
        };
        text.in_json_only(r#"{"columns":"#);
        text.record(columns.iter().map(|name| ValueRef::Text(name.as_bytes())));
        text.in_json_only(r#","rows":["#);
        text
    }

    pub fn add(&mut self, row: &Row) {
        self.in_json_only(if self.rows == 0 { "\n" } else { ",\n" });
        self.rows += 1;
        self.record((0..self.width).map(|column| row.get_ref_unwrap(column)));
    }

    pub fn end(&mut self) {
        let rows = self.rows;
        self.in_json_only(&format!(
            "\n],\"returnedRows\":{rows},\"hasMore\":false,\"totalRows\":{rows}}}\n"
        ));
    }

    fn in_json_only(&mut self, text: &str) {
        if self.format == RowFormat::Json {
            self.bytes.extend_from_slice(text.as_bytes());
        }
    }

    fn record<'a>(&mut self, values: impl Iterator<Item = ValueRef<'a>>) {
        let Self { format, width, bytes, losses, has_escaped_formulas, has_empty_lines, .. } = self;
        let RowFormat::Csv { raw } = *format else {
            for (column, value) in values.enumerate() {
                bytes.push(if column == 0 { b'[' } else { b',' });
                write_json(bytes, &cell(value, usize::MAX, losses));
            }
            return bytes.extend_from_slice(if *format == RowFormat::Json { b"]" } else { b"]\n" });
        };
        csv::write_record(bytes, values, |out, value| match value {
            ValueRef::Null if *width == 1 => *has_empty_lines = true,
            ValueRef::Null => {}
            ValueRef::Integer(integer) => write_json(out, &integer),
            ValueRef::Text(text) if raw => csv::write_text(out, text),
            _ => match cell(value, usize::MAX, losses) {
                Cell::Text(text) if !raw && csv::looks_like_a_formula(&text) => {
                    *has_escaped_formulas = true;
                    csv::write_text(out, format!("'{text}").as_bytes());
                }
                Cell::Text(text) => csv::write_text(out, text.as_bytes()),
                Cell::Blob { blob, .. } => {
                    out.extend(b"x'".iter().chain(blob.as_bytes()).chain(b"'"))
                }
                number => write_json(out, &number),
            },
        });
    }
}
