//! Rows with whole cells as JSON or CSV, in the spelling that a page has at the terminal.

use rusqlite::{Row, types::ValueRef};
use shop_sql_wire::{
    json::write_json,
    replies::Cell,
    streaming::{RowFormat, looks_like_a_formula},
};

use super::cells::{Losses, cell};

pub struct RowText {
    format: RowFormat,
    width: usize,
    /// What has been written since the caller last cleared it.
    pub bytes: Vec<u8>,
    pub rows: u64,
    pub losses: Losses,
    pub has_escaped_formulas: bool,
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
        };
        text.in_json_only(r#"{"columns":"#);
        let names = columns.iter().map(|name| Ok(ValueRef::Text(name.as_bytes())));
        text.record(names).expect("no name is an error");
        text.in_json_only(r#","rows":["#);
        text
    }

    pub fn add(&mut self, row: &Row) -> rusqlite::Result<()> {
        self.in_json_only(if self.rows == 0 { "\n" } else { ",\n" });
        self.rows += 1;
        self.record((0..self.width).map(|column| row.get_ref(column)))
    }

    pub fn end(&mut self) {
        let rows = self.rows;
        self.in_json_only(&format!("\n],\"returnedRows\":{rows},\"hasMore\":false,\"totalRows\":{rows}}}\n"));
    }

    fn in_json_only(&mut self, text: &str) {
        if self.format == RowFormat::Json {
            self.bytes.extend_from_slice(text.as_bytes());
        }
    }

    fn record<'a>(
        &mut self,
        values: impl Iterator<Item = rusqlite::Result<ValueRef<'a>>>,
    ) -> rusqlite::Result<()> {
        let (open, close): (&[u8], &[u8]) = match self.format {
            RowFormat::Json => (b"[", b"]"),
            RowFormat::JsonLines => (b"[", b"]\n"),
            RowFormat::Csv { .. } => (b"", b"\n"),
        };
        let start = self.bytes.len();
        self.bytes.extend_from_slice(open);
        for (column, value) in values.enumerate() {
            if column > 0 {
                self.bytes.push(b',');
            }
            match self.format {
                RowFormat::Csv { raw } => self.csv_field(value?, raw),
                _ => write_json(&mut self.bytes, &cell(value?, usize::MAX, &mut self.losses)),
            }
        }
        // Readers of CSV skip an empty line.
        if self.bytes.len() == start {
            self.bytes.extend_from_slice(b"\"\"");
        }
        self.bytes.extend_from_slice(close);
        Ok(())
    }

    fn csv_field(&mut self, value: ValueRef, raw: bool) {
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(integer) => write_json(&mut self.bytes, &integer),
            ValueRef::Text(text) if raw => self.csv_text(b"", text),
            _ => match cell(value, usize::MAX, &mut self.losses) {
                Cell::Text(text) if !raw && looks_like_a_formula(&text) => {
                    self.has_escaped_formulas = true;
                    self.csv_text(b"'", text.as_bytes());
                }
                Cell::Text(text) => self.csv_text(b"", text.as_bytes()),
                Cell::Blob { blob, .. } => self.bytes.extend(b"x'".iter().chain(blob.as_bytes()).chain(b"'")),
                number => write_json(&mut self.bytes, &number),
            },
        }
    }

    fn csv_text(&mut self, prefix: &[u8], text: &[u8]) {
        // Without an early exit, this compiles to vector instructions.
        let needs_quotes =
            text.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r'));
        if !needs_quotes {
            self.bytes.extend_from_slice(prefix);
            return self.bytes.extend_from_slice(text);
        }
        self.bytes.push(b'"');
        self.bytes.extend_from_slice(prefix);
        for piece in text.split_inclusive(|&byte| byte == b'"') {
            self.bytes.extend_from_slice(piece);
            self.bytes.extend(piece.last().filter(|&&last| last == b'"'));
        }
        self.bytes.push(b'"');
    }
}
