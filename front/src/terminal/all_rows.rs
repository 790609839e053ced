//! `query --all`: prints a worker's rows as they come. The worker has put them in their format, but
//! is not trusted to have kept them harmless to a terminal.

use std::{future::pending, io, mem, sync::Mutex};

use serde_json::Value;
use shop_sql_config::Tool;
use shop_sql_flags::{Format, PageFlags};
use shop_sql_messages::{
    replies::Cell,
    streaming::{Part, RowFormat, Streamed},
};

use super::{asking::reply, values, wording::for_a_person};
use crate::{
    calls::{Calls, Streaming, read_reply},
    output::{
        Printed, SUCCESS,
        inert::{inert_json, inert_lines},
        screen::Screen,
        table::Table,
    },
};

/// A table's row is held until it is whole.
const MAX_TABLE_ROW_BYTES: usize = 256 << 20;

pub async fn run(
    calls: &Calls,
    arguments: Value,
    flags: &PageFlags,
    screen: &Screen,
) -> Result<Printed, String> {
    let table = Mutex::new(LongTable::default());
    let write = |Part { bytes, rows }: &Part| {
        let text = match flags.format {
            Format::Table => {
                table.lock().expect("nothing panics while it is held").lines_for(bytes)?
            }
            _ if !screen.stdout_is_terminal => return screen.write_rows(bytes, *rows),
            Format::Json | Format::Jsonl => inert_json(&String::from_utf8_lossy(bytes)),
            Format::Csv => inert_lines(&String::from_utf8_lossy(bytes)),
        };
        screen.write_rows(text.as_bytes(), *rows)
    };
    let format = match flags.format {
        Format::Json => RowFormat::Json,
        Format::Jsonl | Format::Table => RowFormat::JsonLines,
        Format::Csv => RowFormat::Csv { raw: flags.raw },
    };
    let (tool, streaming) = (Tool::QueryDatabase, Streaming::new(format, &write));
    let outcome = calls.call_into(tool.name(), arguments, pending(), Some(&streaming)).await;
    let mut remarks = Vec::new();
    if !streaming.reader_left() {
        let json = reply(tool, outcome).await.map_err(|cause| match streaming.sent() {
            (_, 0) => cause,
            (rows, _) => {
                format!("{cause}\nThe output is not complete: it ends after at most {rows} rows.")
            }
        })?;
        remarks.extend(
            read_reply::<Streamed>(&json)?.warnings.iter().map(|warning| for_a_person(warning)),
        );
    }
    Ok(Printed { text: String::new(), remarks, status: SUCCESS })
}

/// Turns lines of JSON into a table, a part at a time.
#[derive(Default)]
struct LongTable {
    table: Option<Table>,
    unfinished: Vec<u8>,
}

impl LongTable {
    fn lines_for(&mut self, bytes: &[u8]) -> io::Result<String> {
        if self.unfinished.len() > MAX_TABLE_ROW_BYTES {
            return Err(io::Error::other("a row is too long for a table. Use another --format"));
        }
        let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') else {
            self.unfinished.extend_from_slice(bytes);
            return Ok(String::new());
        };
        let mut whole = mem::replace(&mut self.unfinished, bytes[last + 1..].into());
        whole.extend_from_slice(&bytes[..last]);
        let mut lines = whole.split(|&byte| byte == b'\n');
        let columns = if self.table.is_none() { lines.next() } else { None };
        let columns: Vec<String> =
            columns.map(serde_json::from_slice).transpose()?.unwrap_or_default();
        let rows: Vec<Vec<Cell>> = lines.map(serde_json::from_slice).collect::<Result<_, _>>()?;
        if let Some(table) = &mut self.table {
            values::add_rows(table, &rows);
        }
        Ok(self.table.get_or_insert_with(|| values::table(&columns, &rows)).take_lines())
    }
}
